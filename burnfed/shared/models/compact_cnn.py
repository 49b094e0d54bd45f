"""A few small convolutions, trained from scratch on some of a photo's colour channels."""

from itertools import pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from burnfed.shared.features.photo import Photo
from burnfed.shared.models.augmentation import Augmentation
from burnfed.shared.models.network import Batch, Classifier, image_of
from burnfed.shared.records import Record

_Units = Annotated[int, Field(ge=1, le=256)]


class CompactCnnOptions(Record):
    channels: Literal["r", "g", "b", "rg", "rb", "gb", "rgb"] = "g"
    width_px: int = Field(960, ge=16, le=2048)
    height_px: int = Field(540, ge=16, le=2048)
    filters: tuple[_Units, ...] = Field((32, 32, 64), min_length=1, max_length=5)
    kernel: Literal[3, 5] = 3
    stride: int = Field(2, ge=1, le=3)
    dense: tuple[_Units, ...] = Field((64,), min_length=1, max_length=3)
    dropout: float = Field(0.4, ge=0, lt=1)
    augmentation: Augmentation = Augmentation()


class CompactCnn(Classifier):
    Options = CompactCnnOptions

    def __init__(self, options: CompactCnnOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.blocks, self.head = nn.Sequential(), nn.Sequential()
        for before, after in pairwise((len(options.channels), *options.filters)):
            self.blocks += nn.Sequential(
                nn.Conv2d(before, after, options.kernel, options.stride, options.kernel // 2, bias=False),
                nn.BatchNorm2d(after),
                nn.ReLU(inplace=True),
                nn.MaxPool2d(2, ceil_mode=True),
            )
        for before, after in pairwise((options.filters[-1], *options.dense)):
            self.head += nn.Sequential(nn.Linear(before, after), nn.ReLU(), nn.Dropout(options.dropout))
        self.head.append(nn.Linear(options.dense[-1], outputs))

    @property
    def input_pixels(self) -> int:
        return self.options.height_px * self.options.width_px

    @property
    def deep_feature_count(self) -> int:
        return self.options.filters[-1]

    def inputs(self, photo: Photo, wound: np.ndarray | None) -> Batch:
        image = image_of(photo, self.options.height_px, self.options.width_px)
        return {"image": image[["rgb".index(channel) for channel in self.options.channels]]}

    def embed(self, batch: Batch) -> Tensor:
        return self.blocks(batch["image"] / 255).mean((2, 3))

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.embed(batch))
