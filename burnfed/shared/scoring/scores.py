"""Scores from summed counts, as metrics.json holds them. One that is undefined is None, never NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from burnfed.shared.scoring.counts import Counts
from burnfed.shared.scoring.formulas import apply_formulas

Scores = dict[str, Any]


def scores_of(counts: Counts, class_names: Sequence[str]) -> Scores:
    """A key for each task that had labels."""
    return _plain(apply_formulas(counts, class_names))


def roc_curve(odds: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """False and true positive rates, from one class's two histograms."""
    if not odds.sum(1).all():
        return None
    false, true = np.pad(odds[:, ::-1].cumsum(1), ((0, 0), (1, 0))) / odds.sum(1, keepdims=True)
    return false, true


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(entry) for name, entry in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return None if np.isnan(value).any() else value.tolist()
    return value
