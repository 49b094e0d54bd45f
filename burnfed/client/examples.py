"""One task's photos as a network's inputs and targets."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from burnfed.client.holdings import Holdings
from burnfed.shared.bundle.model import Model
from burnfed.shared.classes import class_index
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.photo import WOUND_SIZE
from burnfed.shared.models.network import Batch, Classifier, Network, Segmenter, collate
from burnfed.shared.tasks import NetworkTask

_KEPT_BELOW_BYTES = 16_384
"""Smaller examples stay in memory. The rest are read from the cache each time, so memory stays flat."""


class Examples:
    def __init__(self, holdings: Holdings, task: NetworkTask, network: Network, model: Model | None) -> None:
        """`model` outlines the wound for a classifier that looks at it."""
        self.holdings = holdings
        self.task = task
        self.network = network
        self._model = model
        self._kept: dict[Sample, Batch] = {}
        self._training = set(holdings.parts["train"])

    def batches(
        self, samples: Sequence[Sample], size: int, rng: np.random.Generator | None = None
    ) -> Iterator[Batch]:
        """Augmented if there is an `rng`. Sizes are evened out, so that no last batch is a lone photo."""
        for indices in np.array_split(np.arange(len(samples)), -(-len(samples) // size)) if samples else []:
            examples = (self.example(samples[index]) for index in indices)
            yield collate([self.network.augment(example, rng) if rng else example for example in examples])

    def example(self, sample: Sample) -> Batch:
        if sample in self._kept:
            return self._kept[sample]
        network = self.network
        if isinstance(network, Classifier):
            example = self._class_example(network, sample)
        else:
            assert isinstance(network, Segmenter)
            example = self._outline_example(network, sample)
        if sum(tensor.nbytes for tensor in example.values()) < _KEPT_BELOW_BYTES:
            self._kept[sample] = example
        return example

    def _outline_example(self, network: Segmenter, sample: Sample) -> Batch:
        photo = self.holdings.photo(sample)
        inputs = network.inputs(photo)
        size = network.target_size(inputs)
        mask = photo.mask(self.task, *size) if self.task in sample.masks else np.zeros(size, bool)
        return {**inputs, "target": torch.from_numpy(mask)[None]}

    def _class_example(self, network: Classifier, sample: Sample) -> Batch:
        inputs = network.inputs(
            self.holdings.photo(sample), self._wound(sample) if network.uses_wound else None
        )
        return {**inputs, "target": torch.tensor(class_index(self.holdings.study.classes, sample.depth))}

    def _wound(self, sample: Sample) -> np.ndarray | None:
        """The label where a training photo has one; otherwise what the model finds, as at the bedside."""
        model, photo = self._model, self.holdings.photo(sample)
        if model is None or "burn" not in model.tasks:
            return None
        if "burn" in sample.masks and sample in self._training:
            return photo.mask("burn", WOUND_SIZE, WOUND_SIZE)

        def predict() -> dict[str, np.ndarray]:
            outline = model.predict(sample, self.holdings.cache).outline("burn", (WOUND_SIZE, WOUND_SIZE))
            return {"bits": np.packbits(outline, 1)}

        return np.unpackbits(photo.cached(("wound", model.bundle.digest), predict)["bits"], 1) > 0
