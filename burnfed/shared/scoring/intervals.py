"""95% intervals by resampling patients. Counts add up, so a resample is a weighted sum of the patients'."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from burnfed.shared.scoring.cases import Case
from burnfed.shared.scoring.counts import ERROR_BINS, ODDS_BINS, Tally, count_layout, tallies
from burnfed.shared.scoring.formulas import Tree, apply_formulas
from burnfed.shared.scoring.outcomes import Outcome
from burnfed.shared.scoring.scores import Scores
from burnfed.shared.seeds import derive_seed
from burnfed.shared.terms import Field

RESAMPLES = 1000
MIN_PATIENTS = 5

_TAIL = 0.025


def intervals_of(
    outcomes: Sequence[Outcome], cases: Sequence[Case], class_names: Sequence[str], seed: int
) -> Scores:
    """[low, high] or None, at each score's place in `scores_of`. Empty where there are too few patients."""
    layout = count_layout(len(class_names))
    by_field = defaultdict(list)
    for tally in tallies(outcomes, cases, layout):
        by_field[tally.field].append(tally)
    names = sorted({tally.patient for entries in by_field.values() for tally in entries})
    patients = {name: index for index, name in enumerate(names)}
    if len(patients) < MIN_PATIENTS:
        return {}
    rng = np.random.default_rng(derive_seed("bootstrap", seed))
    drawn = rng.multinomial(len(patients), np.full(len(patients), 1 / len(patients)), RESAMPLES).T.copy()
    counts, bins = {}, {}
    for name, field in layout.items():
        counts[name], bins[name] = _resampled(by_field[name], field, patients, drawn)
    return _percentiles(apply_formulas(counts, class_names, bins))


def _resampled(
    entries: list[Tally], field: Field, patients: dict[str, int], drawn: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One field for every resample, and the bins that it keeps: a histogram drops its empty ones."""
    cells = np.array([entry.cell for entry in entries], np.int64).reshape(-1, len(field.shape))
    bins = np.arange(field.shape[-1])
    if len(bins) in (ERROR_BINS, ODDS_BINS):
        bins = np.union1d(cells[:, -1], [0])
        cells[:, -1] = np.searchsorted(bins, cells[:, -1])
    shape = (*field.shape[:-1], len(bins))
    amounts = np.array([entry.amount for entry in entries], np.int64 if field.step == 1 else np.float64)
    owners = np.array([patients[entry.patient] for entry in entries], np.int64)
    places = np.ravel_multi_index(tuple(cells.T), shape)
    by_patient = csr_array((amounts, (places, owners)), (np.prod(shape), len(patients)))
    return (by_patient @ drawn).T.reshape(RESAMPLES, *shape), bins


def _percentiles(tree: Tree) -> Scores:
    intervals: Scores = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            intervals[name] = _percentiles(value)
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            intervals[name] = _interval(value)
    return intervals


def _interval(resampled: np.ndarray) -> list[float] | None:
    defined = np.sort(resampled[np.isfinite(resampled)])
    # A score that rests on three patients or fewer is missing from more resamples than a tail holds.
    if len(defined) < (1 - _TAIL) * RESAMPLES:
        return None
    beyond = int(_TAIL * len(defined))
    low, high = float(defined[beyond]), float(defined[-1 - beyond])
    # Ten right answers out of ten do not prove that the accuracy lies between 1 and 1.
    return None if math.isclose(low, high) else [low, high]
