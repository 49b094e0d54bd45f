"""Pictures that lie on a surface, and the few brushes that make them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from burnfed.simulation.phantoms.scene import Floats


@dataclass(frozen=True)
class Layer:
    """An RGBA picture with u along its rows. Beyond its border, its outermost texels go on for ever.

    `origin` is the texel (x, y) at u = v = 0. An outline is a field that is above 0 inside, so that its
    mask is exact at any magnification.
    """

    rgba: np.ndarray
    texel_cm: float
    origin: tuple[float, float]
    outlines: Mapping[str, Floats] = field(default_factory=dict)

    def edge_cm(self, outline: str) -> tuple[np.ndarray, np.ndarray]:
        """(u, v) of the points along an outline."""
        inside = (self.outlines[outline] > 0).view(np.uint8)
        contours, _ = cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        u_cm, v_cm = ((np.concatenate(contours)[:, 0] - self.origin) * self.texel_cm).T
        return u_cm, v_cm


def noise(rng: Generator, shape: tuple[int, ...], *grains: float) -> Floats:
    """Smooth noise of about unit spread. `grains` are feature sizes in texels; each counts half the last."""
    height, width = shape[:2]
    total = np.zeros((height, width), np.float32)
    for octave, grain in enumerate(grains):
        coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
        total += cv2.resize(coarse / 2**octave, (width, height), interpolation=cv2.INTER_CUBIC)
    return total


def ramp(values: np.ndarray, start: float, end: float) -> Floats:
    """0 at `start`, 1 at `end`, and level beyond them."""
    return np.clip((values - float(start)) / float(end - start), 0, 1)


def blur(values: np.ndarray, texels: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values.astype(np.float32, copy=False), (0, 0), texels))


def slope(height: Floats) -> Floats:
    """How much each texel of a relief leans towards a light at the top left."""
    return np.asarray(cv2.filter2D(height, -1, np.array([[-0.3, -0.2, 0], [-0.1, 0, 0.1], [0, 0.2, 0.3]])))


class Canvas:
    """Red, green and blue from 0 to 255. They are kept as planes, which NumPy blends fastest."""

    def __init__(self, shape: tuple[int, ...], colour: ArrayLike) -> None:
        self._planes = np.empty((3, *shape), np.float32)
        self._planes[:] = np.reshape(colour, (3, 1, 1))

    def cover(self, colour: ArrayLike, opacity: np.ndarray) -> None:
        for plane, value in zip(self._planes, np.asarray(colour, np.float32), strict=True):
            plane += (value - plane) * opacity

    def shade(self, brightness: np.ndarray) -> None:
        self._planes *= brightness

    def rgb(self) -> np.ndarray:
        return cv2.merge([_to_bytes(plane) for plane in self._planes])

    def rgba(self, opacity: np.ndarray) -> np.ndarray:
        return cv2.merge([_to_bytes(plane) for plane in (*self._planes, 255 * opacity)])


def _to_bytes(plane: np.ndarray) -> np.ndarray:
    return np.clip(plane, 0, 255).astype(np.uint8)
