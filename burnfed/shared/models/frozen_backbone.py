"""The transfer-learning baseline: dropout and one linear layer on a frozen backbone's pooled features."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from burnfed.shared import hardware
from burnfed.shared.features.photo import Photo
from burnfed.shared.models.backbones import Backbone, Trunk
from burnfed.shared.models.network import Batch, Classifier, collate, image_of
from burnfed.shared.records import Record


class FrozenBackboneOptions(Record):
    backbone: Backbone = "mobilenetv2"
    size: int = Field(224, ge=32, le=2048)
    pretrained: bool = True
    dropout: float = Field(0.4, ge=0, lt=1)


class FrozenBackbone(Classifier):
    Options = FrozenBackboneOptions
    mixed_precision = False

    def __init__(self, options: FrozenBackboneOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.trunk = Trunk(options.backbone).requires_grad_(False)
        self.head = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(self.trunk.width, outputs))

    @property
    def deep_feature_count(self) -> int:
        return self.trunk.width

    def load_pretrained(self) -> None:
        if self.options.pretrained:
            self.trunk.load_pretrained()

    def inputs(self, photo: Photo, wound: np.ndarray | None) -> Batch:
        """The backbone runs here, so that a site keeps its few features and pays for them once."""
        images = collate([{"image": image_of(photo, self.options.size)}])["image"]
        with torch.no_grad(), hardware.mixed_precision():
            return {"pooled": self.trunk(images)[0].float().mean((1, 2)).cpu()}

    def embed(self, batch: Batch) -> Tensor:
        return batch["pooled"]

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.embed(batch))
