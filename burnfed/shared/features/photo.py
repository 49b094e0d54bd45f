"""A photo as networks see it. Each view of it is computed once, and then read from the cache."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from burnfed.shared.data.pictures import file_digest
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.shared.features import encoder
from burnfed.shared.features.cache import Arrays, Cache
from burnfed.shared.features.kernels import precision
from burnfed.shared.lazy import cached_property

DETAIL_PX_PER_PATCH = 8
WOUND_SIZE = 224

_REVISION = 1
"""Raise it whenever anything below would compute other values."""


@dataclass(frozen=True)
class Photo:
    sample: Sample
    encoder_size: int
    cache: Cache | None = None

    @cached_property
    def encoded(self) -> Arrays:
        """`tokens` (rows × columns × channels), a small `image` for detail, and an `embedding`."""
        return self.cached(self._encoder_settings, self._encode)

    @property
    def is_encoded(self) -> bool:
        return self.cache is not None and self.cache.has(
            self.sample.content, (*self._encoder_settings, _REVISION)
        )

    @cached_property
    def square(self) -> np.ndarray:
        return self._squash(self.encoder_size, self.encoder_size)

    def resized(self, height: int, width: int) -> np.ndarray:
        return self.cached(("image", height, width), lambda: {"image": self._squash(height, width)})["image"]

    def mask(self, task: str, height: int, width: int) -> np.ndarray:
        def compute() -> Arrays:
            return {"mask": resize_mask(self.sample.masks[task], height, width)}

        return self.cached(("mask", self.sample.mask_digest(task), height, width), compute)["mask"]

    def cached(self, settings: tuple[object, ...], compute: Callable[[], Arrays]) -> Arrays:
        if self.cache is None:
            return compute()
        return self.cache.fetch(self.sample.content, (*settings, _REVISION), compute)

    @property
    def _encoder_settings(self) -> tuple[object, ...]:
        return ("encoded", encoder.encoder_digest(), self.encoder_size, precision())

    def _encode(self) -> Arrays:
        detail = self.encoder_size // encoder.PATCH_PX * DETAIL_PX_PER_PATCH
        image = cv2.resize(self.square, (detail, detail), interpolation=cv2.INTER_AREA)
        return {**encoder.encode(self.square), "image": image}

    def _squash(self, height: int, width: int) -> np.ndarray:
        image = Image.fromarray(self.sample.reduced(max(height, width)))
        # Otherwise a photo replaced during a run would be cached under its forerunner's content.
        if self.cache and file_digest(self.sample.path) != self.sample.content:
            raise InputError(f"{self.sample.path} has changed since the data was read. Start again.")
        return np.array(image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3))


def resize_mask(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Nearest neighbour about pixel centres: no new value appears, and the outline does not shift."""
    return cv2.resize(mask.astype(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST_EXACT) > 0
