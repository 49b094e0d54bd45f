"""GL-FusionNet: one backbone on the whole photo and one on the wound alone, their features added."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from burnfed.shared.features.photo import Photo, resize_mask
from burnfed.shared.models.backbones import Backbone, Trunk, TuningOptions
from burnfed.shared.models.network import Batch, Classifier, image_of


class GlFusionOptions(TuningOptions):
    whole_backbone: Backbone = "resnet101"
    wound_backbone: Backbone = "resnet50"
    wound_share: float = Field(0.6, ge=0, le=1)
    """At 0 or 1, the other branch is not built."""
    frozen_stages: int = Field(0, ge=0, le=5)


class GlFusion(Classifier):
    Options = GlFusionOptions
    uses_wound = True

    def __init__(self, options: GlFusionOptions, outputs: int) -> None:
        super().__init__(options, outputs)
        self.shares = {"whole": 1 - options.wound_share, "wound": options.wound_share}
        backbones = {"whole": options.whole_backbone, "wound": options.wound_backbone}
        trunks = {
            view: Trunk(name, options.frozen_stages) for view, name in backbones.items() if self.shares[view]
        }
        width = max(trunk.width for trunk in trunks.values())
        self.trunks = nn.ModuleDict(trunks)
        # Features can only be added where their numbers agree.
        self.widen = nn.ModuleDict(
            {
                view: nn.Linear(trunk.width, width) if trunk.width < width else nn.Identity()
                for view, trunk in trunks.items()
            }
        )
        self.head = nn.Linear(width, outputs)

    def load_pretrained(self) -> None:
        for trunk in self.trunks.values() if self.options.pretrained else ():
            trunk.load_pretrained()  # type: ignore[operator]

    def inputs(self, photo: Photo, wound: np.ndarray | None) -> Batch:
        """With no outline to go by, both branches see the whole photo."""
        size = self.options.size
        if wound is None or not wound.any():
            wound = np.ones((1, 1), bool)
        return {
            "image": image_of(photo, size),
            "wound": torch.from_numpy(resize_mask(wound, size, size))[None],
        }

    def forward(self, batch: Batch) -> Tensor:
        views = {"whole": batch["image"], "wound": batch["image"] * batch["wound"]}
        fused = sum(
            self.shares[view] * self.widen[view](trunk(views[view]).mean((2, 3)))
            for view, trunk in self.trunks.items()
        )
        return self.head(fused)
