"""Pydantic field types for arrays that come from a peer or a file."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator


def _finite(dtype: type, ndim: int) -> AfterValidator:
    def check(array: np.ndarray) -> np.ndarray:
        if array.dtype != dtype or array.ndim != ndim or not array.size or not np.isfinite(array).all():
            raise ValueError(f"must be a {ndim}-dimensional array of finite {dtype.__name__}, not empty")
        return array

    return AfterValidator(check)


IntVector = Annotated[np.ndarray, _finite(np.int32, 1)]
IntMatrix = Annotated[np.ndarray, _finite(np.int32, 2)]
FloatVector = Annotated[np.ndarray, _finite(np.float32, 1)]
FloatMatrix = Annotated[np.ndarray, _finite(np.float32, 2)]


def require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


def within(array: np.ndarray, start: int, stop: int) -> bool:
    return bool(start <= array.min() and array.max() < stop)
