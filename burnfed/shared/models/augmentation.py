"""The one augmentation path: a whole batch at once, on its device, with one resampling for all geometry."""

from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import functional

from burnfed.shared.records import Record


class Augmentation(Record):
    """Each photo draws its own amounts, evenly within these limits. The defaults change nothing."""

    flip: bool = False
    rotation_degrees: float = Field(0, ge=0, le=180)
    shift: float = Field(0, ge=0, le=0.5)
    """As a share of the photo's side."""
    min_zoom: float = Field(1, ge=0.25, le=10)
    max_zoom: float = Field(1, ge=0.25, le=10)
    """Above 1, a zoom crops."""
    blur_px: float = Field(0, ge=0, le=8)
    """The Gaussian's standard deviation."""
    contrast: float = Field(0, ge=0, le=0.9)
    """Contrast is multiplied by 1 ± this."""

    @model_validator(mode="after")
    def _zooms_are_in_order(self) -> Self:
        if self.min_zoom > self.max_zoom:
            raise ValueError("min_zoom is above max_zoom")
        return self


def augment(batch: dict[str, Tensor], limits: Augmentation, rng: np.random.Generator) -> dict[str, Tensor]:
    """Vary "image" (0 to 255). Every other photos × channels × height × width entry is a map of labels."""
    if limits == Augmentation():
        return batch
    image = batch["image"].float()
    count, _, height, width = image.shape
    transforms = _beside(image, _transforms(limits, count, width / height, rng))
    grid = functional.affine_grid(transforms, list(image.shape), align_corners=False)

    def warp(maps: Tensor, mode: str) -> Tensor:
        return functional.grid_sample(maps.float(), grid, mode, "reflection", align_corners=False)

    image = warp(image, "bilinear")
    if limits.blur_px:
        image = _blurred(image, rng.uniform(0, limits.blur_px, count), round(3 * limits.blur_px))
    if limits.contrast:
        gain = _beside(image, 1 + rng.uniform(-limits.contrast, limits.contrast, (count, 1, 1, 1)))
        image = torch.lerp(image.mean((1, 2, 3), keepdim=True), image, gain).clamp_(0, 255)
    maps = {name: labels for name, labels in batch.items() if labels.ndim == 4 and name != "image"}
    return {
        **batch,
        **{name: warp(labels, "nearest").to(labels.dtype) for name, labels in maps.items()},
        "image": image.contiguous(memory_format=torch.channels_last),
    }


def _transforms(limits: Augmentation, count: int, aspect: float, rng: np.random.Generator) -> np.ndarray:
    """From each output pixel to its source, in coordinates that run from -1 to 1 along both sides."""
    angle = np.radians(rng.uniform(-limits.rotation_degrees, limits.rotation_degrees, count))
    zoom = np.exp(rng.uniform(np.log(limits.min_zoom), np.log(limits.max_zoom), count))
    mirror = rng.choice([-1, 1] if limits.flip else [1], count)
    across, down = rng.uniform(-2 * limits.shift, 2 * limits.shift, (2, count))
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    rows = [[mirror * cos, -sin / aspect, across], [mirror * sin * aspect, cos, down]]
    return np.moveaxis(np.array(rows), -1, 0)


def _blurred(image: Tensor, sigma_px: np.ndarray, radius: int) -> Tensor:
    count, channels, height, width = image.shape
    bells = np.exp(-0.5 * (np.arange(-radius, radius + 1) / np.maximum(sigma_px, 1e-3)[:, None]) ** 2)
    kernels = _beside(image, np.repeat(bells / bells.sum(1, keepdims=True), channels, 0))
    # With photos laid out as channels, each has its own kernel in one grouped convolution.
    planes = functional.pad(image.reshape(1, -1, height, width), [radius] * 4, "replicate")
    planes = functional.conv2d(planes, kernels[:, None, None, :], groups=count * channels)
    return functional.conv2d(planes, kernels[:, None, :, None], groups=count * channels).reshape(image.shape)


def _beside(image: Tensor, values: np.ndarray) -> Tensor:
    """A blocking copy would make the CPU wait for the device's last step."""
    return torch.from_numpy(values.astype(np.float32, order="C")).to(image.device, non_blocking=True)
