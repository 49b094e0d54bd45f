"""The coordinator's half of calibration: two sums, from which the bedside gets its caution."""

import math

import numpy as np
from scipy.special import ndtr, stdtrit

from burnfed.shared.bundle.calibration import AreaError, Calibration, Likeness, Temperature
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.protocol.calibration import TEMPERATURES, DescriptorTotals, ValidationErrors
from burnfed.shared.protocol.question import Ask
from burnfed.shared.study.settings import EncoderSettings

MIN_PATIENTS = 5
MIN_PHOTOS = 10

_UNLIKE_SD = 3
_LOWEST_COSINE = 0.25
"""However varied the training photos, unrelated pictures reach about 0.2."""
_LOG_TEMPERATURE_SD = 0.7


def calibrate(ask: Ask, bundle: Bundle) -> Calibration:
    """Measure the tasks that have no calibration yet. `ask` must send `bundle` with each question."""
    known = bundle.card.calibration
    tasks = tuple(task for task in bundle.weights if task not in known.likeness)
    if not tasks:
        return known
    # Networks that do not read the encoder borrow it for this: colours alone let a bus pass for a burn.
    encoder = bundle.card.encoder if bundle.card.encoder_sha256 else EncoderSettings(size=224)
    totals = ask(DescriptorTotals(tasks=tasks, encoder=encoder))["totals"]
    sums = ask(ValidationErrors(tasks=tasks, encoder=encoder, totals=totals))
    likeness, area_errors, depth = dict(known.likeness), dict(known.area_errors), known.depth
    for row, task in enumerate(tasks):
        photos, patients = int(sums["photos"][row]), int(sums["patients"][row])
        if photos >= MIN_PHOTOS and totals[row].any():
            lowest = _lowest_cosine(photos, sums["cosines"][row], sums["squared_cosines"][row])
            likeness[task] = Likeness.around(encoder, totals[row], lowest)
        if patients < MIN_PATIENTS:
            continue
        if task == "depth":
            depth = Temperature(patients=patients, value=_best_temperature(sums["depth_losses"]))
        else:
            per_doubt = math.sqrt(sums["squared_area_errors"][row] / patients)
            area_errors[task] = AreaError(patients=patients, per_doubt=per_doubt)
    return Calibration(
        likeness=dict(sorted(likeness.items())), area_errors=dict(sorted(area_errors.items())), depth=depth
    )


def _lowest_cosine(photos: int, total: float, squares: float) -> float:
    """Student's t lowers the limit where few photos tell the spread."""
    mean = total / photos
    sd = math.sqrt(max(squares - photos * mean**2, 0) / (photos - 1))
    return float(np.clip(mean - stdtrit(photos - 1, ndtr(_UNLIKE_SD)) * sd, _LOWEST_COSINE, 1))


def _best_temperature(losses: np.ndarray) -> float:
    """A prior around 1 stops a few patients, all classified rightly, from driving it to zero."""
    return float(TEMPERATURES[np.argmin(losses + 0.5 * (np.log(TEMPERATURES) / _LOG_TEMPERATURE_SD) ** 2)])
