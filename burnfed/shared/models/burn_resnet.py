"""Burn-ResNet51: a ResNet with one more convolution, whose pooled channels are the forest's deep features."""

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from burnfed.shared.features.photo import Photo
from burnfed.shared.models.backbones import Backbone, Trunk, TuningOptions
from burnfed.shared.models.network import Batch, Classifier, image_of


class BurnResNetOptions(TuningOptions):
    backbone: Backbone = "resnet50"
    filters: int = Field(300, ge=1, le=2048)
    epsilon: float = Field(1e-3, ge=1e-8, le=0.1)
    """Of the added BatchNorm."""
    frozen_stages: int = Field(0, ge=0, le=5)


class BurnResNet(Classifier):
    Options = BurnResNetOptions

    def __init__(self, options: BurnResNetOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.trunk = Trunk(options.backbone, options.frozen_stages)
        self.added = nn.Sequential(
            nn.Conv2d(self.trunk.width, options.filters, 3, padding=1, bias=False),
            nn.BatchNorm2d(options.filters, options.epsilon),
            nn.ReLU(inplace=True),
        )
        self.head = nn.Linear(options.filters, outputs)

    @property
    def deep_feature_count(self) -> int:
        return self.options.filters

    def load_pretrained(self) -> None:
        if self.options.pretrained:
            self.trunk.load_pretrained()

    def inputs(self, photo: Photo, wound: np.ndarray | None) -> Batch:
        return {"image": image_of(photo, self.options.size)}

    def embed(self, batch: Batch) -> Tensor:
        return self.added(self.trunk(batch["image"])).mean((2, 3))

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.embed(batch))
