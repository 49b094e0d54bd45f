"""The coordinator's half of FedAvg: average the sites' changes, and keep the round that validates best."""

import math
from collections.abc import Callable

import numpy as np
import torch

from burnfed.server.federation import Federation
from burnfed.server.history import Averaging, Curve, RoundLog
from burnfed.server.strategies import next_weights, trusted_validation
from burnfed.server.survey import Totals
from burnfed.shared.bundle.building import build_network
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.errors import BurnfedError
from burnfed.shared.models.network import Classifier, Standardiser
from burnfed.shared.models.weights import Weights, get_weights
from burnfed.shared.progress import progress
from burnfed.shared.protocol.moments import mean_and_sd
from burnfed.shared.protocol.question import Sum, no_sum
from burnfed.shared.protocol.stages import InputMoments, Round
from burnfed.shared.seeds import derive_seed
from burnfed.shared.study.schedule import learning_rate
from burnfed.shared.study.settings import Training
from burnfed.shared.tasks import NetworkTask

_SMALLEST_SD = 1e-3


def first_weights(
    federation: Federation, task: NetworkTask, totals: Totals, outliner: Bundle | None
) -> Weights:
    study = federation.study
    network = build_network(study.training(task), study.classes, seed=derive_seed("start", study.seed, task))
    network.load_pretrained()
    if study.privacy:
        return get_weights(network)  # What follows would need sums without noise.
    if isinstance(network, Classifier):
        photos = torch.tensor([amount.photos["train"] for amount in totals.classes.values()])
        weights = photos.clamp(min=1) ** -study.training(task).class_balance
        network.class_weights.copy_(weights * photos.sum() / (weights * photos).sum())
    for module in network.modules():
        if isinstance(module, Standardiser):
            mean, sd = mean_and_sd(
                federation.sum(InputMoments(task=task, features=len(module.mean)), outliner)
            )
            module.mean.copy_(torch.from_numpy(mean))
            module.sd.copy_(torch.from_numpy(np.maximum(sd, _SMALLEST_SD)))
    return get_weights(network)


def average(
    federation: Federation,
    state: Averaging,
    pooled_photos: int,
    outliner: Bundle | None,
    save: Callable[[Averaging], None],
    noise: float = 0,
) -> tuple[Weights, Curve]:
    """Run the rounds that `state` still lacks. One more request validates the last of them."""
    settings = federation.study.training(state.task)
    strategy = settings.strategy
    with progress(f"Training {state.task}", settings.rounds, state.finished) as advance:
        while True:
            question = Round(
                task=state.task,
                finished=state.finished,
                weights=state.weights,
                train=state.finished < settings.rounds,
                learning_rate=learning_rate(
                    settings, state.finished, [entry.validation_loss for entry in state.curve.rounds[1:]]
                ),
                pooled_photos=pooled_photos,
                noise=noise,
            )
            if noise and not question.train:
                answer = no_sum(question)  # Validation cannot be noised, so the last round is kept.
            else:
                singly = strategy.needs_single_terms
                answer = federation.sum(question, outliner, singly=singly, share=strategy.site_share)
            state = _validated(state, trusted_validation(strategy, answer), federation.left_out)
            stalled = 0 < settings.early_stopping_rounds <= state.finished - state.curve.best_round
            if stalled or not question.train:
                return state.best or state.weights, state.curve
            state = _stepped(state, answer, settings, pooled_photos)
            del answer  # Or it would stay in memory through the next round.
            save(state)
            advance()


def _validated(state: Averaging, answer: Sum, left_out: dict[str, str]) -> Averaging:
    photos = int(answer["validation_photos"])
    entry = RoundLog(
        round=state.finished,
        training_loss=state.training_loss,
        trained_by=state.trained_by,
        validation_loss=float(answer["validation_loss"]) / photos if photos else None,
        validation_score=float(answer["validation_score"]) / photos if photos else None,
        validation_photos=photos,
        validated_by=answer.sites,
        left_out=left_out,
    )
    rounds = (*state.curve.rounds, entry)
    if _beats(state.task, entry, rounds[state.curve.best_round]):
        return state.model_copy(
            update={"best": state.weights, "curve": Curve(rounds=rounds, best_round=entry.round)}
        )
    return state.model_copy(update={"curve": Curve(rounds=rounds, best_round=state.curve.best_round)})


def _beats(task: NetworkTask, entry: RoundLog, best: RoundLog) -> bool:
    """Figures from different patients cannot be compared; then the later round wins. Round 0 never does."""
    if best.round == 0 or entry.validated_by != best.validated_by:
        return True
    # On a few photos accuracy moves in coarse steps, and an outline's loss favours timid early rounds.
    if task == "depth":
        return (entry.validation_loss or 0) <= (best.validation_loss or math.inf)
    return (entry.validation_score or 0) >= (best.validation_score or 0)


def _stepped(state: Averaging, answer: Sum, settings: Training, pooled_photos: int) -> Averaging:
    photos = int(answer["photos"])
    if not photos:
        raise BurnfedError(
            f"No site with training photos answered for '{state.task}'. The same command resumes."
        )
    try:
        weights, memory = next_weights(
            settings.strategy, state.weights, answer, pooled_photos, state.memory, state.finished + 1
        )
    except ValueError as error:
        raise BurnfedError(
            f"Round {state.finished + 1} of '{state.task}' gave weights that are not finite, or a negative "
            "variance. They were dropped, and the last good round is kept."
        ) from error
    return state.model_copy(
        update={
            "finished": state.finished + 1,
            "weights": weights,
            "training_loss": float(answer["training_loss"]) / photos or None,
            "trained_by": answer.sites,
            "memory": memory,
        }
    )
