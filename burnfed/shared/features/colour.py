"""Colour histograms of a photo in RGB, HSV and L*a*b*."""

import cv2
import numpy as np

_BINS = 100
_CHANNELS = ("rgb_r", "rgb_g", "rgb_b", "hsv_h", "hsv_s", "hsv_v", "lab_l", "lab_a", "lab_b")

COLOUR_NAMES = tuple(f"colour_{channel}_{index:02d}" for channel in _CHANNELS for index in range(_BINS))


def colour_histograms(image: np.ndarray) -> np.ndarray:
    """The percentage of pixels in each of 100 equal bins of nine channels, for H×W×3 uint8 RGB."""
    spaces = (image, cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL), cv2.cvtColor(image, cv2.COLOR_RGB2Lab))
    counts = [cv2.calcHist([space], [axis], None, [_BINS], [0, 256]) for space in spaces for axis in range(3)]
    return (np.ravel(counts) * (100 / (image.shape[0] * image.shape[1]))).astype(np.float32)
