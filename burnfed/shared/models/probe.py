"""A linear segmenter on the frozen encoder, for differential privacy: few weights gather little noise."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from burnfed.shared.features import encoder
from burnfed.shared.features.photo import Photo
from burnfed.shared.models.network import Batch, Segmenter
from burnfed.shared.records import Record

_BLOCK_SCALES = (0.6, 0.8, 1)
_COLOUR_SCALE = 1 / 8
_PRIOR_LOGIT = -5


class Probe(Segmenter):
    on_encoder = True
    mixed_precision = False

    def __init__(self, options: Record, outputs: int) -> None:
        super().__init__(options, outputs)
        self.patch = nn.Linear(len(encoder.BLOCKS) * encoder.WIDTH, 3, bias=False)
        self.colour = nn.Linear(3, 1, bias=False)
        for weights in self.parameters():
            nn.init.zeros_(weights)

    def inputs(self, photo: Photo) -> Batch:
        """Standardised within the photo, since pooled moments would cost privacy."""
        tokens = torch.from_numpy(photo.encoded["tokens"]).float()
        tokens -= tokens.mean((0, 1))
        sd = tokens.square().mean((0, 1)).sqrt()
        tokens *= torch.tensor(_BLOCK_SCALES).repeat_interleave(encoder.WIDTH) / (sd + 0.1)
        image = torch.from_numpy(photo.encoded["image"]).permute(2, 0, 1)
        return {"tokens": tokens, "image": functional.avg_pool2d(image.float(), 2)}

    def forward(self, batch: Batch) -> Tensor:
        image = batch["image"]

        def enlarged(coarse: Tensor) -> Tensor:
            return functional.interpolate(coarse, image.shape[-2:], mode="bilinear")

        # Each patch gives a level and two slopes, which place an edge within it.
        level, down, across = self.patch(batch["tokens"]).unbind(-1)
        corners = [level + (y * down + x * across) / 2 for y in (-1, 1) for x in (-1, 1)]
        contrast = (image - enlarged(functional.avg_pool2d(image, 8))) * _COLOUR_SCALE
        detail = self.colour(contrast.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        return enlarged(functional.pixel_shuffle(torch.stack(corners, 1), 2)) + detail + _PRIOR_LOGIT
