"""A burn of a given depth and exact area."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from burnfed.simulation.phantoms.paint import Canvas, Layer, blur, noise, ramp, slope
from burnfed.simulation.phantoms.scene import Floats
from burnfed.simulation.phantoms.skin import Skin

_TEXELS = (272, 384)


def paint_burn(rng: Generator, skin: Skin, depth: str, area_cm2: float, pieces: int = 1) -> Layer:
    """The outline `burn` encloses `area_cm2`, in about `pieces` wounds, and is centred on u = v = 0."""
    outline = _outline(rng, pieces)
    texel_cm = math.sqrt(area_cm2 / np.count_nonzero(outline > 0))
    inward = blur(cv2.distanceTransform((outline > 0).view(np.uint8), cv2.DIST_L2, 5), 1)
    canvas = Canvas(_TEXELS, skin.rgb * _flush(skin))
    canvas.cover(skin.rgb * _flush(skin) ** 1.55, ramp(noise(rng, _TEXELS, 45, 14, 5), -1, 2.5))
    rim = min(7, inward.max() / 5)
    if depth == "first":
        canvas.cover(skin.rgb, 0.3 * ramp(inward, 2 * rim, 0))
    elif depth == "second":
        _open_wound(rng, canvas, inward / rim)
        _blisters(rng, canvas, skin, inward)
    else:
        _eschar(rng, canvas, inward / rim)
    opacity = blur(outline > 0, 1.8 if depth == "first" else 1)
    centre_y, centre_x = np.mean(np.nonzero(outline > 0), axis=1).tolist()
    return Layer(canvas.rgba(opacity), texel_cm, (centre_x, centre_y), {"burn": outline})


def _outline(rng: Generator, pieces: int) -> Floats:
    """One ellipse with bays of spared skin, or several small ones, seen through a ragged warp."""
    height, width = _TEXELS
    warp = 11 if pieces == 1 else 6
    x = np.arange(width, dtype=np.float32) - width / 2 + warp * noise(rng, _TEXELS, 70, 28, 11)
    y = np.arange(height, dtype=np.float32)[:, None] - height / 2 + warp * noise(rng, _TEXELS, 70, 28, 11)
    if pieces == 1:
        outline = 1 - np.sqrt((x / rng.uniform(125, 160)) ** 2 + (y / rng.uniform(80, 108)) ** 2)
        for angle in rng.uniform(0, 2 * math.pi, rng.integers(4)).tolist():
            spared = np.sqrt((x - 140 * math.cos(angle)) ** 2 + (y - 100 * math.sin(angle)) ** 2)
            outline = np.minimum(outline, (spared - rng.uniform(35, 70)) / 100)
    else:
        outline = np.full(_TEXELS, -1, np.float32)
        for piece, centre_x in enumerate(rng.permutation(np.linspace(-115, 115, pieces)).tolist()):
            radius = rng.uniform(42, 58) if piece == 0 else rng.uniform(15, 36)
            across = (y - rng.uniform(-1, 1) * (112 - radius)) * rng.uniform(1, 1.5)
            outline = np.maximum(outline, 1 - np.sqrt((x - centre_x) ** 2 + across**2) / radius)
    # The border goes on for ever, so it has to be clear.
    outline[:8] = outline[-8:] = outline[:, :8] = outline[:, -8:] = -1
    return outline


def _flush(skin: Skin) -> np.ndarray:
    """Erythema is bright red on light skin, and a dusky red-violet on dark skin."""
    share = np.interp(skin.ita_deg, [-45, 45], [0, 1])
    return share * np.array([0.99, 0.77, 0.79]) + (1 - share) * np.array([1.04, 0.75, 0.88])


def _open_wound(rng: Generator, canvas: Canvas, rims_in: Floats) -> None:
    """Where the epidermis has gone, so has the pigment: the dermis is wet and pink on every skin."""
    loss = np.minimum(rims_in - 1, 1.2) + 0.8 * noise(rng, _TEXELS, 50, 16, 6) - rng.uniform(0.1, 0.9)
    loss = np.minimum(loss, rims_in - 0.5)
    bare = ramp(loss, 0, 0.15)
    canvas.shade(1 - 0.25 * ramp(np.abs(loss), 0.2, 0))
    canvas.cover(np.array([214, 122, 116]) + rng.normal(0, 6), bare)
    mottle = noise(rng, _TEXELS, 26, 8, 3)
    canvas.cover((178, 62, 64), 0.8 * bare * ramp(mottle, -0.3, 1.8))
    canvas.cover((240, 178, 165), 0.8 * bare * ramp(mottle, -0.2, -2.2))
    gloss = ramp(noise(rng, _TEXELS, 4, 2) + noise(rng, _TEXELS, 40), 2.2, 3.6)
    canvas.cover((255, 240, 238), 0.8 * bare * gloss)


def _blisters(rng: Generator, canvas: Canvas, skin: Skin, inward: Floats) -> None:
    drawn = np.zeros(_TEXELS, np.uint8)
    room = np.argwhere(inward > min(7, inward.max() / 2))
    for y, x in room[rng.integers(len(room), size=rng.integers(6, 15))].tolist():
        radius = min(0.8 * inward[y, x], 5 + rng.exponential(8), 30)
        axes = (round(radius), round(radius * rng.uniform(0.65, 0.95)))
        cv2.ellipse(drawn, (x, y), axes, rng.uniform(0, 180), 0, 360, (1,), cv2.FILLED)
    blister = ramp(blur(drawn, 2) + 0.06 * noise(rng, _TEXELS, 9), 0.4, 0.65)
    dome = blur(np.sqrt(cv2.distanceTransform((blister > 0.5).view(np.uint8), cv2.DIST_L2, 5)), 2)
    lit = slope(dome)
    canvas.cover(
        0.55 * skin.rgb + 0.45 * np.array([232, 192, 140]), blister * (0.5 + 0.25 * ramp(dome, 0, 3))
    )
    canvas.shade(1 + 0.75 * lit)
    canvas.cover((255, 250, 240), 0.6 * ramp(lit, 0.1, 0.22) * ramp(dome, 1.5, 2.2))


def _eschar(rng: Generator, canvas: Canvas, rims_in: Floats) -> None:
    """Dry and dead: waxy white through leather to char, inside a raw margin."""
    reach = rims_in + 0.25 * noise(rng, _TEXELS, 18, 6)
    canvas.cover((138, 58, 54), 0.7 * ramp(reach, 0.3, 0.9) * ramp(rims_in, 0, 0.3))
    dead = ramp(reach, 0.9, 1.5)
    heat = noise(rng, _TEXELS, 70, 24, 8, 3) + rng.uniform(-0.9, 0.9) + 0.8 * ramp(rims_in, 2.5, 1)
    canvas.cover((226, 214, 190), dead)
    canvas.cover((184, 146, 96), dead * ramp(heat, -1.2, 0.3))
    canvas.cover((104, 68, 44), dead * ramp(heat, 0.1, 1))
    canvas.cover((36, 30, 29), dead * ramp(heat, 0.8, 1.5))
    clotted_veins = ramp(np.abs(noise(rng, _TEXELS, 30, 11)), 0.08, 0) * ramp(noise(rng, _TEXELS, 50), 0, 1)
    canvas.cover((84, 44, 40), 0.6 * dead * clotted_veins)
    canvas.shade(1 + slope(0.09 * dead * noise(rng, _TEXELS, 6, 3) - 0.3 * dead))
