"""A site's half of calibration. Test patients take no part in it."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from burnfed.client.holdings import Holdings
from burnfed.shared.bundle.calibration import doubt, tempered, unsure_share
from burnfed.shared.bundle.likeness import describe, spread, strangeness
from burnfed.shared.bundle.model import Model
from burnfed.shared.classes import class_index
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.photo import WOUND_SIZE
from burnfed.shared.hardware import on_every_core
from burnfed.shared.protocol.calibration import (
    MAX_LOG_LOSS,
    MAX_SQUARED_ERROR,
    TEMPERATURES,
    CalibrationQuestion,
    ValidationErrors,
)
from burnfed.shared.study.settings import EncoderSettings
from burnfed.shared.tasks import NetworkTask
from burnfed.shared.terms import Values

_MAX_LOG_RATIO = math.log(10)


def answer_calibration(holdings: Holdings, model: Model, question: CalibrationQuestion) -> Values | None:
    """None where the site has no photo of the task."""
    layout = question.layout()

    def total(name: str, shares: ArrayLike) -> np.ndarray:
        return layout[name].snap(np.reshape(shares, (-1, *layout[name].shape))).sum(0)

    descriptors = _descriptors(holdings, question.task, question.encoder)
    if not len(descriptors):
        return None
    if not isinstance(question, ValidationErrors):
        return {
            "photos": len(descriptors),
            "total": total("total", descriptors),
            "squares": total("squares", descriptors**2),
        }
    # Each photo is compared with the others, as a new one will be.
    others = spread(question.photos - 1, question.total - descriptors, question.squares - descriptors**2)
    strange = strangeness(descriptors, *others)
    errors = _errors_by_patient(holdings, model, question.task)
    return {
        "photos": len(descriptors),
        "strangeness": total("strangeness", strange),
        "squared_strangeness": total("squared_strangeness", strange**2),
        "patients": len(errors),
        "errors": total("errors", errors),
    }


def _descriptors(holdings: Holdings, task: NetworkTask, encoder: EncoderSettings) -> np.ndarray:
    """A photo with an empty mask shows something other than the task's subject."""
    samples = [
        sample
        for sample in [*holdings.labelled(task, "train"), *holdings.labelled(task, "validation")]
        if task == "depth" or holdings.photo(sample).mask(task, WOUND_SIZE, WOUND_SIZE).any()
    ]
    rows = on_every_core(lambda sample: describe(holdings.photo(sample), encoder), samples)
    return np.array(list(rows))


def _errors_by_patient(holdings: Holdings, model: Model, task: NetworkTask) -> list[np.ndarray]:
    def error(sample: Sample) -> np.ndarray | float | None:
        """None where the model finds nothing, since the bedside then has no figure to qualify."""
        prediction = model.predict(sample, holdings.cache)
        if task == "depth":
            if prediction.depth is None:
                return None
            true = class_index(model.card.classes, sample.depth)
            chances = tempered(prediction.depth, TEMPERATURES[:, None])[:, true]
            return -np.log(chances.clip(math.exp(-MAX_LOG_LOSS)))
        found, labelled = prediction.outline(task).mean(), sample.masks[task].mean()
        if not found:
            return None
        log_ratio = min(abs(math.log(found / labelled)), _MAX_LOG_RATIO) if labelled else _MAX_LOG_RATIO
        unsure = unsure_share(prediction.margins(task))
        return min((log_ratio / doubt(unsure, found)) ** 2, MAX_SQUARED_ERROR)

    # An outline that began as a model's draft would flatter the model.
    samples = [sample for sample in holdings.labelled(task, "validation") if not sample.model_made]
    by_patient = defaultdict(list)
    for sample, value in zip(samples, on_every_core(error, samples), strict=True):
        if value is not None:
            by_patient[sample.group].append(value)
    return [np.array(errors).mean(0) for errors in by_patient.values()]
