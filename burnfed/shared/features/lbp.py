"""Texture of a photo, as a histogram of local binary patterns: which of its 8 neighbours outshine a pixel."""

import cv2
import numpy as np

_SIDE_PX = 196
_CLOCKWISE = ((0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0))
# The brighter neighbours of a uniform pattern form one arc: a spot, an edge or a corner.
_UNIFORM = [code for code in range(256) if (code ^ (code >> 1 | (code & 1) << 7)).bit_count() <= 2]

LBP_NAMES = (*(f"lbp_{code:08b}" for code in _UNIFORM), "lbp_other")


def lbp_histogram(image: np.ndarray) -> np.ndarray:
    """The percentage of pixels with each of the 58 uniform patterns, then any other, for H×W×3 uint8 RGB."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    grey = cv2.resize(grey, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_AREA)
    centre = grey[1:-1, 1:-1]
    codes = np.zeros(centre.shape, np.uint8)
    for bit, (top, left) in enumerate(_CLOCKWISE):
        codes |= (grey[top : top + len(centre), left : left + len(centre)] >= centre).astype(np.uint8) << bit
    counts = np.bincount(codes.ravel(), minlength=256)[_UNIFORM]
    return (np.append(counts, codes.size - counts.sum()) * (100 / codes.size)).astype(np.float32)
