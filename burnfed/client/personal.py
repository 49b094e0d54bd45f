"""A site's own version of the global model: its BatchNorm, and some rounds alone. It never leaves."""

from burnfed.client.examples import Examples
from burnfed.client.holdings import Holdings
from burnfed.client.local_batchnorm import restore_batchnorm
from burnfed.client.training import train
from burnfed.shared.bundle.building import build_network
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.model import Model
from burnfed.shared.models.weights import get_weights
from burnfed.shared.seeds import derive_seed
from burnfed.shared.study.schedule import learning_rate
from burnfed.shared.tasks import NETWORK_TASKS

_GENTLENESS = 0.3
"""The share of the study's learning rate, so that fine-tuning does not undo the federation's work."""


def personal_bundle(holdings: Holdings, bundle: Bundle) -> Bundle:
    study = holdings.study
    for task in NETWORK_TASKS:
        settings = study.training(task)
        trained_here = task in study.tasks and task in bundle.weights and holdings.labelled(task, "train")
        if not (trained_here and settings.strategy.personalises):
            continue
        origin = bundle.card.trained_on[task]
        network = build_network(settings, study.classes, bundle.weights[task])
        if settings.strategy.local_batchnorm:
            restore_batchnorm(network, holdings.folder / task, origin.round)
        examples = Examples(holdings, task, network, Model(bundle.only("burn")) if task == "depth" else None)
        alone = settings.model_copy(update={"rounds": settings.strategy.fine_tune_rounds})
        for finished in range(alone.rounds):
            seed = derive_seed("fine-tuning", study.seed, task, finished)
            with network.at_work(seed):
                train(examples, alone, _GENTLENESS * learning_rate(alone, finished), seed)
        bundle = bundle.with_network(task, settings, get_weights(network), origin)
    return bundle
