"""SGD, Adam and AdamW by torch's functional forms. Its classes import the compiler, which takes a second."""

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from burnfed.shared.models.network import Network
from burnfed.shared.study.settings import Training


class Optimiser:
    def __init__(self, network: Network, settings: Training) -> None:
        self.trained: list[Tensor] = [weights for weights in network.parameters() if weights.requires_grad]
        self._settings = settings
        self._memory: dict[Tensor, list[Tensor]] = {}

    def step(self, learning_rate: float) -> None:
        """Move each weight that has a gradient, and clear the gradients."""
        gradients = {weights: weights.grad for weights in self.trained if weights.grad is not None}
        with torch.no_grad():
            (self._sgd if self._settings.optimiser == "sgd" else self._adam)(gradients, learning_rate)
        for weights in gradients:
            weights.grad = None

    def _sgd(self, gradients: dict[Tensor, Tensor], learning_rate: float) -> None:
        sgd(
            list(gradients),
            list(gradients.values()),
            [self._memory_of(weights)[0] for weights in gradients],
            lr=learning_rate,
            momentum=self._settings.momentum,
            weight_decay=self._settings.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
        )

    def _adam(self, gradients: dict[Tensor, Tensor], learning_rate: float) -> None:
        means, squares, steps = map(list, zip(*map(self._memory_of, gradients), strict=True))
        adam(
            list(gradients),
            list(gradients.values()),
            means,
            squares,
            [],
            steps,
            lr=learning_rate,
            weight_decay=self._settings.weight_decay,
            decoupled_weight_decay=self._settings.optimiser == "adamw",
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            fused=True,
        )

    def _memory_of(self, weights: Tensor) -> list[Tensor]:
        """The running mean of its gradients and, for Adam, of their squares, and the number of steps."""
        if weights not in self._memory:
            self._memory[weights] = [torch.zeros_like(weights)]
            if self._settings.optimiser != "sgd":
                self._memory[weights] += [torch.zeros_like(weights), weights.new_zeros(())]
        return self._memory[weights]
