"""Encoder-decoder segmenters from segmentation-models-pytorch, with all their weights trained."""

from typing import Any, Literal, Self

import segmentation_models_pytorch as smp
from pydantic import Field, model_validator
from torch import Tensor, nn

from burnfed.shared.features.encoder import normalise
from burnfed.shared.features.photo import Photo
from burnfed.shared.models.backbones import TIMM_NAMES, Backbone, TuningOptions, load_imagenet
from burnfed.shared.models.network import Batch, Segmenter, image_of, soft_dice_loss


class EncoderDecoderOptions(TuningOptions):
    design: Literal["unet", "unet++", "deeplabv3+"] = "unet"
    backbone: Backbone = "resnet18"
    size: int = Field(384, ge=64, le=2048, multiple_of=32)
    stages: int = Field(5, ge=4, le=5)
    """Stages of the backbone that are used."""
    width: int = Field(256, ge=32, le=512, multiple_of=16)
    """Channels of the decoder's first block."""

    @model_validator(mode="after")
    def _backbone_suits_design(self) -> Self:
        if self.design == "deeplabv3+" and self.backbone.startswith("vgg"):
            raise ValueError("deeplabv3+ dilates its backbone, which a VGG does not allow; choose another")
        return self


class UNetOptions(EncoderDecoderOptions):
    loss: Literal["dice", "dice+cross-entropy"] = "dice+cross-entropy"


class UNet(Segmenter):
    Options = UNetOptions

    def __init__(self, options: UNetOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.unet = encoder_decoder(options, outputs)
        # Most pixels are background.
        nn.init.constant_(self.unet.segmentation_head[0].bias, -2)

    def load_pretrained(self) -> None:
        if self.options.pretrained:
            load_imagenet(self.unet.encoder.model, self.options.backbone)

    def inputs(self, photo: Photo) -> Batch:
        return {"image": image_of(photo, self.options.size)}

    def forward(self, batch: Batch) -> Tensor:
        return self.unet(normalise(batch["image"]))

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        if self.options.loss == "dice":
            return soft_dice_loss(logits, target)
        return super().losses(logits, target)

    def training_loss(self, batch: Batch) -> Tensor:
        if self.options.loss != "dice":
            return super().training_loss(batch)
        # Over the whole batch: an empty mask's own Dice has next to no gradient, however wrong the outline.
        return soft_dice_loss(self.logits(batch)[None], batch["target"][None])[0]


def encoder_decoder(options: EncoderDecoderOptions, outputs: int) -> Any:
    shared = {
        "encoder_name": f"tu-{TIMM_NAMES[options.backbone]}",
        "encoder_weights": None,
        "encoder_depth": options.stages,
        "classes": outputs,
    }
    if options.design == "deeplabv3+":
        return smp.DeepLabV3Plus(decoder_channels=options.width, **shared)
    design = smp.Unet if options.design == "unet" else smp.UnetPlusPlus
    return design(decoder_channels=[options.width >> stage for stage in range(options.stages)], **shared)
