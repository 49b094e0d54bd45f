"""Segmentation by depth class. The photo's class is the one that covers most of the wound."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from burnfed.shared import hardware
from burnfed.shared.classes import class_index
from burnfed.shared.features.encoder import normalise
from burnfed.shared.features.photo import Photo, resize_mask
from burnfed.shared.models.backbones import load_imagenet
from burnfed.shared.models.network import Batch, Classifier, collate, image_of
from burnfed.shared.models.unet import EncoderDecoderOptions, encoder_decoder

UNBURNED = 0
UNKNOWN = -1


class DepthSegmenter(Classifier):
    """In its maps, class n is n + 1."""

    Options = EncoderDecoderOptions

    def __init__(self, options: EncoderDecoderOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.unet = encoder_decoder(options, 1 + outputs)

    def load_pretrained(self) -> None:
        if self.options.pretrained:
            load_imagenet(self.unet.encoder.model, self.options.backbone)

    def inputs(self, photo: Photo, wound: np.ndarray | None) -> Batch:
        """Only the training loss reads "labels"."""
        labels = torch.from_numpy(self.labelled_map(photo))[None]
        return {"image": image_of(photo, self.options.size), "labels": labels}

    def forward(self, batch: Batch) -> Tensor:
        return _log_areas(self._pixel_logits(batch))

    def training_loss(self, batch: Batch) -> Tensor:
        """A photo with a depth but no outline still teaches through its class."""
        pixels, labels = self._pixel_logits(batch), batch["labels"][:, 0].long()
        by_pixel = functional.cross_entropy(pixels, labels, ignore_index=UNKNOWN, reduction="none")
        return by_pixel.mean() + self.losses(_log_areas(pixels), batch["target"]).mean()

    def depth_map(self, photo: Photo) -> np.ndarray:
        """The likeliest label of each pixel, on a square over the whole photo."""
        with torch.inference_mode(), self.at_work():
            batch = collate([{"image": image_of(photo, self.options.size)}])
            return self._pixel_logits(batch)[0].argmax(0).cpu().numpy()

    def labelled_map(self, photo: Photo) -> np.ndarray:
        """What `depth_map` should be. Without regions, the whole burn has the photo's depth."""
        sample, size = photo.sample, self.options.size
        if "burn" not in sample.masks:
            return np.full((size, size), UNKNOWN, np.int8)

        def paint() -> dict[str, np.ndarray]:
            rest = UNKNOWN if sample.regions else self._label(sample.depth)
            labels = np.where(photo.mask("burn", size, size), rest, UNBURNED).astype(np.int8)
            # They come shallowest first, so the deeper wins where two overlap.
            for region in sample.regions:
                labels[resize_mask(region.mask, size, size)] = self._label(region.depth)
            return {"labels": labels}

        settings = ("depths", sample.mask_digest("burn"), sample.depth, self.classes, size)
        return photo.cached(settings, paint)["labels"]

    def _label(self, depth: str | None) -> int:
        index = class_index(self.classes, depth)
        return UNKNOWN if index is None else index + 1

    def _pixel_logits(self, batch: Batch) -> Tensor:
        with hardware.mixed_precision():
            return self.unet(normalise(batch["image"])).float()


def _log_areas(pixel_logits: Tensor) -> Tensor:
    return pixel_logits.log_softmax(1)[:, 1:].logsumexp((2, 3))
