"""Two small networks that read a photo's selected features, best first, as a sequence."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from burnfed.shared import hardware

_EPOCHS, _BATCH = 40, 32
_FEATURES_A_STEP, _HIDDEN = 20, 64
_FILTERS, _POOLED_LENGTH = (16, 32), 16
_DROPOUT = 0.3


class _Lstm(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(_FEATURES_A_STEP, _HIDDEN, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_HIDDEN, classes))

    def forward(self, rows: Tensor) -> Tensor:
        # Backwards, so that the best features are the freshest in its memory.
        padded = functional.pad(rows, (0, -rows.shape[1] % _FEATURES_A_STEP)).flip(1)
        return self.head(self.lstm(padded.unflatten(1, (-1, _FEATURES_A_STEP)))[0][:, -1])


def _convolutions(classes: int) -> nn.Module:
    first, second = _FILTERS
    return nn.Sequential(
        nn.Unflatten(1, (1, -1)),
        nn.Conv1d(1, first, 5, padding=2),
        nn.ReLU(),
        nn.Conv1d(first, second, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.AdaptiveMaxPool1d(_POOLED_LENGTH),
        nn.Flatten(),
        nn.Dropout(_DROPOUT),
        nn.Linear(second * _POOLED_LENGTH, classes),
    )


def network_probabilities(
    kind: Literal["lstm", "1d-cnn"], rows: np.ndarray, labels: np.ndarray, asked: np.ndarray, seed: int
) -> np.ndarray:
    inputs, targets = torch.tensor(rows, dtype=torch.float32), torch.tensor(labels)
    with hardware.seeded(seed), hardware.threads(1):
        network = (_Lstm if kind == "lstm" else _convolutions)(int(labels.max()) + 1)
        optimiser = torch.optim.AdamW(network.parameters(), 3e-3, weight_decay=0.05, fused=True)
        for _ in range(_EPOCHS):
            for batch in torch.randperm(len(inputs)).split(_BATCH):
                optimiser.zero_grad()
                functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
                optimiser.step()
        with torch.no_grad():
            return network.eval()(torch.tensor(asked, dtype=torch.float32)).softmax(1).numpy()
