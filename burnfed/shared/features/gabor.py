"""Texture of a photo, as its response to Gabor filters of five wavelengths and eight directions."""

from functools import cache

import cv2
import numpy as np
import scipy.fft

_SIDE_PX = 196
_KERNEL_PX = 39
_FADE_PX = 16
_PADDED = (scipy.fft.next_fast_len(_SIDE_PX + _KERNEL_PX - 1, real=True),) * 2
_FILTERS = [(2 ** (k / 2), 22.5 * turn) for k in range(1, 6) for turn in range(8)]

GABOR_NAMES = tuple(f"gabor_{wavelength:.1f}px_{degrees:g}deg" for wavelength, degrees in _FILTERS)


def gabor_responses(image: np.ndarray) -> np.ndarray:
    """Each filter's root-mean-square response in grey levels (under 128), for H×W×3 uint8 RGB."""
    # By Parseval's theorem, one transform of the photo gives the energy of all 40 filtered images.
    power = np.square(np.abs(scipy.fft.rfft2(_faded_grey(image), _PADDED)))
    return np.sqrt(np.einsum("fij,ij->fi", _power_gains(), power).sum(1)) / _SIDE_PX


def _faded_grey(image: np.ndarray) -> np.ndarray:
    """Grey levels about their mean, faded at the border so that the frame is not taken for an edge."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    small = cv2.resize(grey, (_SIDE_PX, _SIDE_PX), interpolation=cv2.INTER_AREA)
    position = np.arange(_SIDE_PX, dtype=np.float32) + 0.5
    fade = np.minimum(np.minimum(position, position[::-1]) / _FADE_PX, 1)
    return (small - small.mean()) * np.outer(fade, fade)


@cache
def _power_gains() -> np.ndarray:
    gains = np.square(np.abs(scipy.fft.rfft2([_kernel(*shape) for shape in _FILTERS], _PADDED)))
    # A real transform leaves out the mirror image of these columns.
    gains[..., 1 : (_PADDED[1] + 1) // 2] *= 2
    return (gains / np.prod(_PADDED)).astype(np.float32)


def _kernel(wavelength_px: float, degrees: float) -> np.ndarray:
    # A bandwidth of one octave and an aspect of 0.5: the longest filter then just fills the kernel.
    sigma = 0.56 * wavelength_px
    kernel = cv2.getGaborKernel((_KERNEL_PX, _KERNEL_PX), sigma, np.radians(degrees), wavelength_px, 0.5, 0)
    return kernel / np.abs(kernel).sum()
