"""A site's half of FedAvg: validate the global weights, train on, and give the change."""

import numpy as np

from burnfed.client.examples import Examples
from burnfed.client.local_batchnorm import keep_batchnorm, restore_batchnorm
from burnfed.client.training import train, validate
from burnfed.shared.models.weights import AVERAGED, flatten, set_weights
from burnfed.shared.protocol.moments import moments_of
from burnfed.shared.protocol.stages import Round
from burnfed.shared.seeds import derive_seed
from burnfed.shared.terms import Values


def answer_round(examples: Examples, question: Round) -> Values:
    holdings, network, task = examples.holdings, examples.network, question.task
    settings, labelled = holdings.study.training(task), holdings.labelled(task, "train")
    held_back = holdings.labelled(task, "validation")
    # The seed follows the data and not the site's name, so a real site repeats its simulation.
    seed = derive_seed(
        "round", holdings.study.seed, task, question.finished, *(s.content for s in labelled[:1])
    )
    with network.at_work(seed):
        set_weights(network, question.weights)
        if settings.strategy.local_batchnorm:
            restore_batchnorm(network, holdings.folder / task, question.finished)
        validation = validate(examples, held_back, settings.threshold)
        values = {
            "validation_photos": len(held_back),
            "validation_loss": validation.loss,
            "validation_score": validation.score,
        }
        if not question.train:
            return values
        loss = train(examples, settings, question.learning_rate, seed) if labelled else 0
        if settings.strategy.local_batchnorm:
            keep_batchnorm(network, holdings.folder / task, question.finished + 1)
        after = flatten(network)
    # A site that joined after the survey may hold more than was pooled then.
    photos = min(len(labelled), question.pooled_photos)
    share = np.float32(photos / question.pooled_photos)
    changes = {group: (after[group] - getattr(question.weights, group)) * share for group in AVERAGED}
    return {**values, "photos": photos, "training_loss": loss * photos, **changes}


def answer_moments(examples: Examples, features: int) -> Values:
    labelled = examples.holdings.labelled(examples.task, "train")
    with examples.network.at_work():
        rows = [examples.example(sample)["features"].numpy() for sample in labelled]
    return moments_of(np.array(rows).reshape(-1, features))
