"""What a network must offer to be trained, averaged, saved and used."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from burnfed.shared import hardware
from burnfed.shared.features.photo import Photo
from burnfed.shared.records import Record

Batch = dict[str, Tensor]


class Network(nn.Module):
    """Build with `(options, outputs)`. Subclass Segmenter or Classifier."""

    Options: ClassVar[type[Record]] = Record
    classifies: ClassVar[bool]
    on_encoder: ClassVar[bool] = False
    """A small head on the frozen encoder. It takes one thread, and never draws from the global generator."""
    mixed_precision: ClassVar[bool] = True

    def __init__(self, options: Any, outputs: int) -> None:
        super().__init__()
        self.options = options
        self.outputs = outputs

    def load_pretrained(self) -> None:
        """Fetch starting weights. Only the coordinator does; sites are sent them."""

    def augment(self, example: Batch, rng: np.random.Generator) -> Batch:
        """Vary one training example, with its "target", before it is put in a batch."""
        return example

    def augment_batch(self, batch: Batch, rng: np.random.Generator) -> Batch:
        """Vary a whole training batch, with its "target", on the device."""
        return batch

    def forward(self, batch: Batch) -> Tensor:
        """Logits: photos × classes, or photos × 1 × height × width."""
        raise NotImplementedError

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        """One loss per photo. Its mean over the validation photos chooses the best round."""
        raise NotImplementedError

    def training_loss(self, batch: Batch) -> Tensor:
        return self.losses(self.logits(batch), batch["target"]).mean()

    def logits(self, batch: Batch) -> Tensor:
        with hardware.mixed_precision(self.mixed_precision):
            return self(batch).float()

    @contextmanager
    def at_work(self, seed: int = 0) -> Iterator[None]:
        """Heads work side by side. A full network has the machine to itself."""
        if self.on_encoder:
            with hardware.threads(1):
                yield
        else:
            with hardware.seeded(seed), hardware.threads(hardware.CORES):
                yield

    def _predict(self, inputs: Batch) -> Tensor:
        with torch.inference_mode(), self.at_work():
            return self.logits(collate([inputs]))


class Segmenter(Network):
    classifies = False

    def inputs(self, photo: Photo) -> Batch:
        raise NotImplementedError

    def target_size(self, inputs: Batch) -> tuple[int, int]:
        """Height and width of the logits."""
        height, width = inputs["image"].shape[-2:]
        return height, width

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        return cross_entropy(logits, target) + soft_dice_loss(logits, target)

    def logit_map(self, photo: Photo) -> np.ndarray:
        return self._predict(self.inputs(photo))[0, 0].cpu().numpy()


class Classifier(Network):
    classifies = True
    uses_wound: ClassVar[bool] = False
    """It sees the burn's outline too, and stands behind the area gate."""

    def __init__(self, options: Any, outputs: int) -> None:
        super().__init__(options, outputs)
        self.class_weights = nn.Parameter(torch.ones(outputs), requires_grad=False)

    def inputs(self, photo: Photo, wound: np.ndarray | None) -> Batch:
        """`wound` is a square mask over the whole photo, or None where no model outlines burns."""
        raise NotImplementedError

    def losses(self, logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits, target, self.class_weights, reduction="none")

    def class_logits(self, photo: Photo, wound: np.ndarray | None) -> np.ndarray:
        return self._predict(self.inputs(photo, wound))[0].cpu().numpy()


class Standardiser(nn.Module):
    """A network with one of these, and an input named "features", is given their pooled mean and SD."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.mean = nn.Parameter(torch.zeros(features), requires_grad=False)
        self.sd = nn.Parameter(torch.ones(features), requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.sd


def collate(examples: Sequence[Batch]) -> Batch:
    return {
        name: torch.stack([example[name] for example in examples]).to(hardware.device(), non_blocking=True)
        for name in examples[0]
    }


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, target.float(), reduction="none").mean(
        (1, 2, 3)
    )


def soft_dice_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Per photo, so that a small wound weighs as much as a large one. Finite for an empty mask."""
    found, truth = logits.sigmoid().flatten(1), target.flatten(1).float()
    return 1 - (2 * (found * truth).sum(1) + 1) / (found.sum(1) + truth.sum(1) + 1)
