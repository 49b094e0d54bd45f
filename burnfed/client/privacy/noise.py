"""Randomness that protects patients. It comes from the operating system, so no seed can repeat it."""

import os

import numpy as np
from scipy.special import ndtri


def secret_uniform(count: int) -> np.ndarray:
    """Strictly between 0 and 1."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> 12) + 0.5) / 2**52


def secret_normal(count: int) -> np.ndarray:
    return ndtri(secret_uniform(count))
