"""Pooled mean and standard deviation of features, from sums."""

import numpy as np

from burnfed.shared.protocol.question import Sum
from burnfed.shared.terms import MAX_FEATURE, MAX_PHOTOS, Field, Layout, Values

_STEP = 2.0**-10


def moments_layout(features: int) -> Layout:
    return {
        "photos": Field((), MAX_PHOTOS),
        "total": Field((features,), MAX_PHOTOS * MAX_FEATURE, _STEP, signed=True),
        "squares": Field((features,), MAX_PHOTOS * MAX_FEATURE**2 / 8, _STEP**2),
    }


def moments_of(rows: np.ndarray) -> Values:
    """One site's share, for photos × features. It is exact, so the sum is the same however photos spread."""
    snapped = moments_layout(rows.shape[1])["total"].snap(rows)
    return {"photos": len(rows), "total": snapped.sum(0), "squares": np.square(snapped).sum(0)}


def mean_and_sd(moments: Sum) -> tuple[np.ndarray, np.ndarray]:
    photos = max(int(moments["photos"]), 1)
    mean = moments["total"] / photos
    return mean, np.sqrt(np.maximum(moments["squares"] / photos - mean**2, 0))
