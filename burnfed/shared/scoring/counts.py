"""Outcomes as counts. Sites send their sum, and every score follows from it."""

import math
from collections.abc import Sequence

import numpy as np

from burnfed.shared.scoring.cases import Case
from burnfed.shared.scoring.outcomes import Outcome
from burnfed.shared.study.labels import is_negative
from burnfed.shared.study.settings import OUTLINE_TASKS, OutlineTask
from burnfed.shared.terms import MAX_PHOTOS, Field, Layout

Counts = dict[str, np.ndarray]

CLASSIFIERS = ("depth", "forest")
SIZE_BANDS = {"under 0.5%": 0.005, "0.5 to 2%": 0.02, "2 to 10%": 0.1, "over 10%": math.inf}
"""Wound sizes, by the share of the photo below which each band lies."""

ERROR_STEP = 0.002
ERROR_BINS = 1001
"""Relative errors are counted to the nearest step. The last bin takes all of 200% or more."""

ODDS_BINS = 401
_LOG_ODDS_RANGE = 10

_FRACTION_STEP = 2.0**-20


def count_layout(classes: int) -> Layout:
    bands = len(SIZE_BANDS)
    layout = {}
    for task in OUTLINE_TASKS:
        # A last band holds the photos whose label is empty.
        layout[f"{task}.photos"] = Field((bands + 1,), MAX_PHOTOS)
        layout[f"{task}.pixels"] = Field((bands + 1, 3), 2**50)
        layout[f"{task}.dice"] = Field((bands + 1,), MAX_PHOTOS, _FRACTION_STEP)
        layout[f"{task}.area_errors"] = Field((bands, ERROR_BINS), MAX_PHOTOS)
        layout[f"{task}.negatives"] = Field((2,), MAX_PHOTOS)
    for task_name in CLASSIFIERS:
        # A last column holds "no burn found".
        layout[f"{task_name}.confusion"] = Field((classes, classes + 1), MAX_PHOTOS)
        layout[f"{task_name}.odds"] = Field((classes, 2, ODDS_BINS), MAX_PHOTOS)
    for kind in ("stated", "constructed"):
        layout[f"{kind}.cases"] = Field((2,), MAX_PHOTOS)
        layout[f"{kind}.relative_errors"] = Field((ERROR_BINS,), MAX_PHOTOS)
    layout["stated.errors"] = Field((3,), MAX_PHOTOS * 100**2, 2**-18, signed=True)
    return layout


def count(outcomes: Sequence[Outcome], cases: Sequence[Case], classes: int) -> Counts:
    layout = count_layout(classes)
    counts = {name: np.zeros(f.shape, np.int64 if f.step == 1 else np.float64) for name, f in layout.items()}
    for outcome in outcomes:
        for task in outcome.outlines:
            _count_outline(counts, layout, outcome, task)
        for classifier, probabilities in outcome.probabilities.items():
            assert outcome.depth is not None
            _count_class(counts, classifier, outcome.depth, probabilities)
    for case in cases:
        _count_case(counts, layout, case)
    return counts


def size_band(outcome: Outcome, task: OutlineTask) -> int:
    share = (outcome.outlines[task].true or 0) / math.prod(outcome.sample.size)
    return sum(share >= limit for limit in SIZE_BANDS.values()) if share else len(SIZE_BANDS)


def _count_outline(counts: Counts, layout: Layout, outcome: Outcome, task: OutlineTask) -> None:
    outline = outcome.outlines[task]
    if outline.true == 0 or is_negative(outcome.sample, task):
        counts[f"{task}.negatives"][int(outline.found > 0)] += 1
    if outline.true is None:
        return
    band = size_band(outcome, task)
    counts[f"{task}.photos"][band] += 1
    counts[f"{task}.pixels"][band] += (outline.shared, outline.found, outline.true)
    counts[f"{task}.dice"][band] += layout[f"{task}.dice"].snap(outline.dice)
    if outline.true:
        counts[f"{task}.area_errors"][band, _error_bin(outline.found, outline.true)] += 1


def _count_class(counts: Counts, classifier: str, true: int, probabilities: np.ndarray | None) -> None:
    odds = counts[f"{classifier}.odds"]
    classes = np.arange(len(odds))
    counts[f"{classifier}.confusion"][true, -1 if probabilities is None else probabilities.argmax()] += 1
    # Even bins of log odds keep confident answers apart, where even bins of probability would tie them.
    chance = np.clip(np.zeros(len(odds)) if probabilities is None else probabilities, 1e-9, 1 - 1e-9)
    position = np.clip(np.log(chance / (1 - chance)) / _LOG_ODDS_RANGE, -1, 1)
    odds[classes, (classes == true).astype(int), np.rint((position + 1) * (ODDS_BINS // 2)).astype(int)] += 1


def _count_case(counts: Counts, layout: Layout, case: Case) -> None:
    kind = "constructed" if case.constructed else "stated"
    counts[f"{kind}.cases"][int(case.predicted is None)] += 1
    if case.predicted is None:
        return
    if case.true:
        counts[f"{kind}.relative_errors"][_error_bin(case.predicted, case.true)] += 1
    if not case.constructed:
        error = case.predicted - case.true
        counts["stated.errors"] += layout["stated.errors"].snap([abs(error), error, error**2])


def _error_bin(found: float, true: float) -> int:
    return min(round(abs(found / true - 1) / ERROR_STEP), ERROR_BINS - 1)
