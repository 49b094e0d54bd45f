"""Scores from summed counts, as metrics.json holds them. One that is undefined is None, never NaN."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from burnfed.shared.scoring.counts import CLASSIFIERS, ERROR_STEP, SIZE_BANDS, Counts
from burnfed.shared.study.settings import OUTLINE_TASKS

Scores = dict[str, Any]


def scores_of(counts: Counts, class_names: Sequence[str]) -> Scores:
    """A key for each task that had labels."""
    scores: Scores = {}
    false_rates = {}
    for task in OUTLINE_TASKS:
        negatives = counts[f"{task}.negatives"]
        if counts[f"{task}.photos"].any():
            scores[task] = _outline_scores(counts, task)
        if negatives.any():
            false_rates[task] = {
                "rate": _ratio(negatives[1], negatives.sum()),
                "photos": int(negatives.sum()),
            }
    for classifier in CLASSIFIERS:
        if counts[f"{classifier}.confusion"].any():
            scores[classifier] = {"classes": list(class_names), **_class_scores(counts, classifier)}
    if counts["stated.cases"].any() or counts["constructed.cases"].any():
        scores["tbsa"] = _tbsa_scores(counts)
    if false_rates:
        scores["false_rates"] = false_rates
    return scores


def roc_curve(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """False and true positive rates, from one class's two histograms."""
    if not odds.sum(1).all():
        return None
    false, true = np.pad(odds[:, ::-1].cumsum(1), ((0, 0), (1, 0))) / odds.sum(1, keepdims=True)
    return false, true


def _outline_scores(counts: Counts, task: str) -> Scores:
    photos, pixels, dice, errors = (
        counts[f"{task}.{n}"] for n in ("photos", "pixels", "dice", "area_errors")
    )

    def over(bands: slice) -> Scores:
        shared, found, true = (int(total) for total in pixels[bands].sum(0))
        return {
            "dice": 2 * shared / (found + true) if found + true else 1.0,
            "dice_mean": _ratio(dice[bands].sum(), photos[bands].sum()),
            "iou": shared / (found + true - shared) if found + true else 1.0,
            "precision": _ratio(shared, found),
            "recall": _ratio(shared, true),
            "median_area_error": _median_error(errors[bands].sum(0)),
            "area_bias": _ratio(found - true, true),
            "photos": int(photos[bands].sum()),
        }

    by_size = {name: over(slice(band, band + 1)) for band, name in enumerate(SIZE_BANDS) if photos[band]}
    return {**over(slice(None)), "empty_photos": int(photos[-1]), "by_size": by_size}


def _class_scores(counts: Counts, classifier: str) -> Scores:
    """Means are over the classes that the photos have. "No burn found" counts as a wrong answer."""
    answers = counts[f"{classifier}.confusion"]
    confusion, held = answers[:, :-1], answers.sum(1)
    right, named = confusion.diagonal(), confusion.sum(0)
    present = np.flatnonzero(held)
    recall = _mean(right[n] / held[n] for n in present)
    curves = [roc_curve(odds) for odds in counts[f"{classifier}.odds"]]
    return {
        "accuracy": _ratio(right.sum(), held.sum()),
        "balanced_accuracy": recall,
        "precision": _mean(right[n] / max(named[n], 1) for n in present),
        "recall": recall,
        "f1": _mean(2 * right[n] / (held[n] + named[n]) for n in present),
        "auc": _mean(np.trapezoid(curve[1], curve[0]) for curve in curves if curve),
        "confusion": confusion.astype(int).tolist(),
        "no_burn_found": answers[:, -1].astype(int).tolist(),
        "photos": int(held.sum()),
    }


def _tbsa_scores(counts: Counts) -> Scores:
    kind = "stated" if counts["stated.cases"].any() else "constructed"
    measured, refused = (int(cases) for cases in counts[f"{kind}.cases"])
    absolute, signed, squared = counts["stated.errors"]
    cases = measured if kind == "stated" else 0
    return {
        "mae": _ratio(absolute, cases),
        "bias": _ratio(signed, cases),
        "sd": math.sqrt(max(squared - signed**2 / cases, 0) / (cases - 1)) if cases > 1 else None,
        "median_relative_error": _median_error(counts[f"{kind}.relative_errors"]),
        "cases": measured,
        "cases_without_figure": refused,
        "constructed": kind == "constructed",
    }


def _median_error(histogram: np.ndarray) -> float | None:
    total = int(histogram.sum())
    middle = np.searchsorted(histogram.cumsum(), [(total + 1) // 2, total // 2 + 1])
    return round(float(middle.mean()) * ERROR_STEP, 6) if total else None


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return _ratio(sum(listed), len(listed))
