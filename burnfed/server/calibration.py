"""The coordinator's half of calibration: two sums a task, from which the bedside gets its caution."""

import math

import numpy as np
from scipy.special import ndtr, stdtrit

from burnfed.server.federation import NoQuorum
from burnfed.shared.bundle.calibration import AreaError, Calibration, Temperature
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.likeness import Likeness, spread
from burnfed.shared.progress import log
from burnfed.shared.protocol.calibration import TEMPERATURES, DescriptorTotals, ValidationErrors
from burnfed.shared.protocol.question import Ask, Sum
from burnfed.shared.study.settings import EncoderSettings
from burnfed.shared.tasks import NetworkTask

MIN_PATIENTS = 5
MIN_PHOTOS = 10

_UNLIKE_SD = 3.3
_LOWEST_COSINE = 0.25
"""However varied the training photos, unrelated pictures reach about 0.2."""
_LOG_TEMPERATURE_SD = 0.7


def calibrate(ask: Ask, bundle: Bundle) -> Calibration:
    """Measure the tasks that have no calibration yet. `ask` must send `bundle` with each question."""
    found, borrows_encoder = bundle.card.calibration, bundle.card.encoder_sha256 is None
    # Networks that do not read the encoder borrow it for this: colours alone let a bus pass for a burn.
    encoder = EncoderSettings(size=224) if borrows_encoder else bundle.card.encoder
    try:
        for task in bundle.weights:
            if task not in found.likeness:
                found = _with_task(found, ask, task, encoder)
    except NoQuorum as error:
        if not borrows_encoder:
            raise
        log.warning(
            "The model is not calibrated, so its intervals will be wide. %s", str(error).splitlines()[0]
        )
    return found


def _with_task(known: Calibration, ask: Ask, task: NetworkTask, encoder: EncoderSettings) -> Calibration:
    moments = ask(DescriptorTotals(task=task, encoder=encoder))
    photos, total, squares = int(moments["photos"]), moments["total"], moments["squares"]
    if photos < MIN_PHOTOS:
        return known
    sums = ask(ValidationErrors(task=task, encoder=encoder, photos=photos, total=total, squares=squares))
    likeness, area_errors, depth = dict(known.likeness), dict(known.area_errors), known.depth
    if sums["photos"] >= MIN_PHOTOS:
        likeness[task] = Likeness.around(encoder, *spread(photos, total, squares), _limits(sums))
    patients = int(sums["patients"])
    if patients >= MIN_PATIENTS:
        if task == "depth":
            depth = Temperature(patients=patients, value=_best_temperature(sums["errors"]))
        else:
            area_errors[task] = AreaError(patients=patients, per_doubt=math.sqrt(sums["errors"] / patients))
    return Calibration(
        likeness=dict(sorted(likeness.items())), area_errors=dict(sorted(area_errors.items())), depth=depth
    )


def _limits(sums: Sum) -> np.ndarray:
    """Student's t raises the limits where few photos tell the spread."""
    photos = int(sums["photos"])
    mean, sd = spread(photos, sums["strangeness"], sums["squared_strangeness"])
    return np.minimum(mean + stdtrit(photos - 1, ndtr(_UNLIKE_SD)) * sd, [1 - _LOWEST_COSINE, np.inf])


def _best_temperature(losses: np.ndarray) -> float:
    """A prior around 1 stops a few patients, all classified rightly, from driving it to zero."""
    return float(TEMPERATURES[np.argmin(losses + 0.5 * (np.log(TEMPERATURES) / _LOG_TEMPERATURE_SD) ** 2)])
