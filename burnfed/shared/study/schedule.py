"""The learning rate of each round."""

import math
from collections.abc import Sequence

from burnfed.shared.study.settings import MIN_LEARNING_RATE, Training


def learning_rate(settings: Training, finished: int, validation_losses: Sequence[float | None] = ()) -> float:
    """For the round that follows `finished` ones, given the losses of those validated so far."""
    first, last = settings.learning_rate, settings.final_learning_rate
    match settings.schedule:
        case "constant":
            rate = first
        case "cosine":
            left = (1 + math.cos(math.pi * min(finished, settings.rounds - 1) / settings.rounds)) / 2
            rate = last + (first - last) * left
        case "plateau":
            rate = max(last, first * settings.plateau_factor ** _plateaus(validation_losses, settings))
    return max(rate, MIN_LEARNING_RATE)


def _plateaus(losses: Sequence[float | None], settings: Training) -> int:
    best, waited, plateaus = math.inf, 0, 0
    for loss in losses:
        if loss is not None:
            best, waited = min(best, loss), 0 if loss < best else waited + 1
        if waited == settings.plateau_rounds:
            waited, plateaus = 0, plateaus + 1
    return plateaus
