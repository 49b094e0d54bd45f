"""An open hand, palm side, with its forearm. It is drawn in the cm of a typical adult and then scaled."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from burnfed.shared.clinical.tbsa import HAND_PERCENT, PALM_PERCENT
from burnfed.simulation.phantoms.paint import Canvas, Layer, blur, noise, ramp, slope
from burnfed.simulation.phantoms.scene import Floats
from burnfed.simulation.phantoms.skin import Skin

_TEXELS = (320, 432)
_PER_CM = 14
_WRIST = np.array([140, 176])
"""Positions below are cm from this texel: towards the fingertips, then away from the thumb."""

_FINGERS = (  # root, length, radius, degrees of splay
    ((9.9, -3.1), 7.2, 1.0, -10),
    ((10.3, -0.95), 8.0, 1.02, -1),
    ((10.0, 1.15), 7.4, 0.96, 8),
    ((9.1, 3.15), 6.0, 0.87, 21),
)
_PALM = (
    *((-11, -3.7), (-5, -3.2), (-1.2, -2.85), (0.3, -3.0), (2.2, -4.3), (5, -5.3), (6.4, -4.4), (8, -4.2)),
    *((10.1, -4.0), (10.6, -1), (10.3, 1.3), (9.2, 4.0), (7, 4.35), (4, 4.3), (1.7, 3.8), (0, 3.0)),
    *((-1.2, 2.85), (-5, 3.2), (-11, 3.7)),
)
_CREASES = (  # start, bend and end of each
    ((7.3, 4.2), (6.9, 0.3), (9.3, -1.9)),
    ((7.3, -4.1), (6.8, -0.8), (4.6, 2.8)),
    ((7.1, -4.1), (5.2, 0.3), (0.6, -0.3)),
    ((0.1, -2.8), (0.7, 0), (0.1, 2.8)),
    ((-0.8, -2.3), (-0.4, 0), (-0.8, 2.4)),
)
_MOUNDS = (((3, -2.6), 2.0), ((3.4, 2.6), 1.5), ((8.8, -2.8), 0.9), ((9.2, 0), 0.8), ((8.4, 2.6), 0.9))


@dataclass(frozen=True)
class _Digit:
    root: np.ndarray
    length: float
    radius: float
    splay_deg: float
    bend_deg: float
    joints: tuple[float, ...]

    def at(self, share: float, aside: float = 0) -> np.ndarray:
        """The point `share` of the way to the tip and `aside` radii from the midline."""
        angle = math.radians(self.splay_deg + self.bend_deg * share)
        ahead, across = share * (self.length - 0.8 * self.radius), aside * self.radius_at(share)
        cos, sin = math.cos(angle), math.sin(angle)
        return self.root + np.array([ahead * cos - across * sin, ahead * sin + across * cos])

    def radius_at(self, share: float) -> float:
        return self.radius * (1.04 - 0.26 * share)


def paint_hand(rng: Generator, skin: Skin, area_cm2: float) -> Layer:
    """The outline `hand` encloses `area_cm2`, and `palm` five eighths of that."""
    digits = _digits(rng)
    silhouette = _silhouette(digits)
    along = (np.arange(_TEXELS[1], dtype=np.float32) - float(_WRIST[0])) / _PER_CM
    across = (np.arange(_TEXELS[0], dtype=np.float32)[:, None] - float(_WRIST[1])) / _PER_CM
    hand = np.minimum(silhouette, along - 0.4 + 0.04 * across**2)
    palm = _palm(hand, along, across, digits[-1])
    rgba = _colour(rng, skin, silhouette, ramp(along, -1.5, 1.2), digits)
    if rng.random() < 0.5:
        rgba, hand, palm = (np.flipud(picture).copy() for picture in (rgba, hand, palm))
    left, top, width, height = cv2.boundingRect((hand > 0).view(np.uint8))
    texel_cm = math.sqrt(area_cm2 / np.count_nonzero(hand > 0))
    return Layer(rgba, texel_cm, (left + width / 2, top + height / 2), {"hand": hand, "palm": palm})


def _digits(rng: Generator) -> list[_Digit]:
    spread, long, thick = rng.uniform(0.5, 1.35), rng.uniform(0.9, 1.0), rng.uniform(0.92, 1.0)
    fingers = [
        _Digit(
            np.array(root),
            length * long + rng.normal(0, 0.12),
            radius * thick,
            splay_deg * spread + rng.normal(0, 1),
            -0.12 * splay_deg,
            (0.07, 0.42, 0.75),
        )
        for root, length, radius, splay_deg in _FINGERS
    ]
    thumb = _Digit(np.array([3.2, -3.5]), 7.8 * long, 1.33 * thick, rng.uniform(-46, -30), -9, (0.33, 0.7))
    return [*fingers, thumb]


def _texels(cm: object) -> np.ndarray:
    return np.rint(np.asarray(cm) * _PER_CM + _WRIST).astype(np.int32)


def _silhouette(digits: list[_Digit]) -> Floats:
    """Above 0 inside the skin."""
    drawn = np.zeros(_TEXELS, np.uint8)
    cv2.fillPoly(drawn, [_texels(_PALM)], (1,))
    drawn = (blur(drawn, 4) > 0.5).view(np.uint8)
    for digit in digits:
        for share in np.linspace(-0.1, 1, 28).tolist():
            centre = np.rint((digit.at(share) * _PER_CM + _WRIST) * 16).astype(int).tolist()
            cv2.circle(drawn, centre, round(digit.radius_at(share) * _PER_CM * 16), (1,), cv2.FILLED, shift=4)
    return blur(drawn, 1.8) - 0.5


def _palm(hand: Floats, along: np.ndarray, across: np.ndarray, thumb: _Digit) -> Floats:
    """The hand short of its digits, cut just where the palm has its share of the hand."""
    past_knuckles = along - 10.6 + 0.055 * (across + 0.9) ** 2
    (x, y), (dx, dy) = thumb.at(0.33).tolist(), ((thumb.at(1) - thumb.root) / thumb.length).tolist()
    past_thumb = np.minimum((along - x) * dx + (across - y) * dy, -across - 4.6)
    beyond = np.maximum(past_knuckles, past_thumb)
    return np.minimum(hand, np.quantile(beyond[hand > 0], PALM_PERCENT / HAND_PERCENT) - beyond)


def _colour(
    rng: Generator, skin: Skin, silhouette: Floats, palmar: Floats, digits: list[_Digit]
) -> np.ndarray:
    inward_cm = blur(cv2.distanceTransform((silhouette > 0).view(np.uint8), cv2.DIST_L2, 5), 1.5) / _PER_CM
    rounding = 1 - (1 - ramp(inward_cm, 0, 1.1)) ** 2
    pads, creases = _pads(digits), _creases(rng, digits)
    canvas = Canvas(_TEXELS, skin.rgb)
    canvas.cover(skin.palm_rgb, palmar * ramp(inward_cm, 0, 0.45))
    blush = ramp(pads + 0.18 * noise(rng, _TEXELS, 24, 6), 0, 1.6)
    canvas.cover(skin.palm_rgb * (1.03, 0.86, 0.87), palmar * blush)
    canvas.cover(skin.rgb * (0.72, 0.56, 0.54), 0.75 * blur(creases, 0.7))
    relief = 1.5 * rounding + 2.2 * blur(ramp(inward_cm, 0, 3), 4) + 1.5 * pads - 1.4 * blur(creases, 3)
    canvas.shade(0.74 + 0.26 * rounding + 0.9 * slope(relief))
    return canvas.rgba(ramp(silhouette, -0.13, 0.13))


def _pads(digits: list[_Digit]) -> Floats:
    drawn = np.zeros(_TEXELS, np.uint8)
    for centre, radius in (*_MOUNDS, *((digit.at(0.95), 0.7) for digit in digits)):
        cv2.circle(drawn, _texels(centre).tolist(), round(radius * _PER_CM), (1,), cv2.FILLED)
    return blur(drawn, 8)


def _creases(rng: Generator, digits: list[_Digit]) -> Floats:
    curves = [np.array(crease) + rng.normal(0, 0.13, (3, 2)) for crease in _CREASES]
    for digit in digits:
        for share in (*digit.joints, digit.joints[1] + 0.03):
            curves.append(np.array([digit.at(share, -0.8), digit.at(share - 0.02), digit.at(share, 0.8)]))
    t = np.linspace(0, 1, 9)[:, None]
    bezier = np.hstack([(1 - t) ** 2, 2 * t * (1 - t), t**2])
    drawn = np.zeros(_TEXELS, np.uint8)
    cv2.polylines(drawn, [_texels(bezier @ curve) for curve in curves], False, (255,), 1, cv2.LINE_AA)
    return drawn * ramp(noise(rng, _TEXELS, 14), -3, 1.5) / 255
