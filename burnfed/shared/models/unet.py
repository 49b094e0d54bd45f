"""An end-to-end U-Net, with all weights trained and BatchNorm's statistics averaged."""

from typing import Literal

import segmentation_models_pytorch as smp
import timm
import torch
from pydantic import Field
from torch import Tensor

from burnfed.shared.features.encoder import normalise
from burnfed.shared.features.photo import Photo
from burnfed.shared.models.hub import pretrained_file
from burnfed.shared.models.network import Batch, Segmenter
from burnfed.shared.records import Record

_WEIGHTS = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}


class UNetOptions(Record):
    backbone: Literal["resnet18", "resnet50"] = "resnet18"
    size: int = Field(384, ge=64, le=2048, multiple_of=32)


class UNet(Segmenter):
    Options = UNetOptions

    def __init__(self, options: UNetOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.unet = smp.Unet(f"tu-{options.backbone}", encoder_weights=None, classes=outputs)

    def load_pretrained(self) -> None:
        name = _WEIGHTS[self.options.backbone]
        overlay = {"file": str(pretrained_file(name))}
        source = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, features_only=True)
        self.unet.encoder.model.load_state_dict(source.state_dict())

    def inputs(self, photo: Photo) -> Batch:
        return {
            "image": torch.from_numpy(photo.resized(self.options.size, self.options.size)).permute(2, 0, 1)
        }

    def forward(self, batch: Batch) -> Tensor:
        return self.unet(normalise(batch["image"]))
