"""Random draws keyed by photo content, tree and feature, so that it does not matter who holds a photo."""

import math
from collections.abc import Sequence

import numpy as np

MAX_WEIGHT = 8
IN_BAG_SHARE = 1 - math.exp(-1)

# A Poisson(1) weight is the bootstrap that needs no knowledge of the other photos.
_POISSON_STEPS = np.cumsum([int(2**32 / math.e / math.factorial(weight)) for weight in range(MAX_WEIGHT)])


def photo_keys(contents: Sequence[str], seed: int) -> np.ndarray:
    """One key for each SHA-256 in hex."""
    return _mix(np.array([int(content[:16], 16) for content in contents], np.uint64), np.array([seed]))


def bootstrap_weights(keys: np.ndarray, tree: np.ndarray) -> np.ndarray:
    """How often each tree drew each photo. Zero is out of bag."""
    return np.searchsorted(_POISSON_STEPS, _top_half(_mix(keys, tree)), side="right")


def permuted_ranks(keys: np.ndarray, tree: np.ndarray, feature: np.ndarray, photos: np.ndarray) -> np.ndarray:
    """The rank, among the pooled `photos`, of the one whose feature stands in for each photo's own."""
    return _top_half(_mix(_mix(keys, tree), feature)) % photos


def _mix(keys: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Output number `index` of the SplitMix64 generator that starts from each key."""
    state = keys + (index.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    return state ^ (state >> 31)


def _top_half(bits: np.ndarray) -> np.ndarray:
    return (bits >> 32).astype(np.int64)
