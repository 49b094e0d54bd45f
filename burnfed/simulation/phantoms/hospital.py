"""How hospitals differ: their patients, cameras, light, linen and habits."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from burnfed.shared.seeds import derive_seed
from burnfed.simulation.phantoms.render import Look
from burnfed.simulation.phantoms.scene import Camera
from burnfed.simulation.phantoms.skin import Skin

DEPTHS = ("first", "second", "third")

_CAMERAS = (  # long side in pixels, focal length, sensor aspect
    (640, 26, 4 / 3),
    (512, 28, 4 / 3),
    (720, 35, 3 / 2),
    (576, 24, 4 / 3),
    (768, 27, 4 / 3),
)
_LINEN = (
    (88, 142, 182),
    (214, 216, 218),
    (66, 132, 116),
    (164, 192, 206),
    (124, 128, 136),
    (46, 70, 116),
    (204, 200, 186),
)
_ITA_DEG = (-55, -30, 10, 28, 41, 55, 68)
"""The limits of the six tones."""


@dataclass(frozen=True)
class Hospital:
    """Its number alone decides a hospital, so folders of different seeds come from the same ones."""

    number: int

    @property
    def name(self) -> str:
        return f"site-{self.number + 1}"

    def draw_skin(self, rng: Generator) -> Skin:
        usual_tone = 5 * self._trait(0.95)
        weights = 0.04 + np.exp(-0.5 * ((np.arange(6) - usual_tone) / 1.1) ** 2)
        tone = rng.choice(6, p=weights / weights.sum())
        return Skin(rng.uniform(_ITA_DEG[tone], _ITA_DEG[tone + 1]), rng.uniform(9, 13))

    def draw_depth(self, rng: Generator, admission: int) -> str:
        """The first three admissions cover every depth; later ones follow the hospital's own mix."""
        if admission < len(DEPTHS):
            return DEPTHS[(admission + self.number) % len(DEPTHS)]
        mix = np.random.default_rng(derive_seed("depth mix", self.number)).dirichlet([2] * len(DEPTHS))
        return str(rng.choice(DEPTHS, p=0.15 + 0.55 * mix))

    def draw_camera(self, rng: Generator) -> Camera:
        long_side, focal_35mm, sensor_aspect = _CAMERAS[(self.number + (rng.random() < 0.2)) % len(_CAMERAS)]
        is_cropped = sensor_aspect == 4 / 3 and rng.random() < 0.4 * self._trait(0.1)
        size = (long_side, round(long_side / (16 / 9 if is_cropped else sensor_aspect)))
        width, height = size[::-1] if rng.random() < 0.35 else size
        zoom = rng.uniform(1.2, 1.6) if rng.random() < 0.15 else 1
        return Camera(width, height, round(focal_35mm * zoom), sensor_aspect)

    def draw_distance_cm(self, rng: Generator) -> float:
        return (25 + 12 * self._trait(0.3)) * rng.uniform(0.85, 1.15)

    def draw_look(self, rng: Generator) -> Look:
        linen = _LINEN[(2 * self.number + rng.choice(3, p=[0.6, 0.3, 0.1])) % len(_LINEN)]
        red, green, blue = np.array(linen) * rng.uniform(0.9, 1.05) + rng.normal(0, 3, 3)
        return Look(
            background=(red, green, blue),
            exposure=0.94 + 0.16 * self._trait(0.5) + rng.normal(0, 0.04),
            warmth=0.11 * self._trait(0.2) - 0.05 + rng.normal(0, 0.015),
            light_deg=rng.uniform(0, 360),
            noise_levels=(1 + 3 * self._trait(0.7)) * rng.uniform(0.7, 1.3),
            blur_px=rng.uniform(0.3, 0.8),
        )

    def _trait(self, first: float) -> float:
        """From 0 to 1. Golden-ratio steps keep any number of hospitals well apart."""
        return (first + 0.382 * self.number) % 1
