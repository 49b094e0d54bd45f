"""A network's whole state as a few flat arrays, grouped by how each is averaged."""

from typing import Self

import numpy as np
import torch
from pydantic import model_validator
from torch import Tensor, nn

from burnfed.shared.records import Record

AVERAGED = ("trained", "statistics", "variances", "counters")


class Weights(Record):
    trained: np.ndarray
    statistics: np.ndarray
    variances: np.ndarray
    counters: np.ndarray
    """Integer buffers. No server optimiser touches them."""
    frozen: np.ndarray
    """Never uploaded."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        for group, values in self:
            if values.ndim != 1 or values.dtype != _dtype(group) or not np.isfinite(values).all():
                raise ValueError(f"the {group} weights are not a flat array of finite numbers")
        if (self.variances < 0).any():
            raise ValueError("a variance is negative")
        return self


def flatten(network: nn.Module) -> dict[str, np.ndarray]:
    return {
        group: torch.cat([torch.empty(0, dtype=torch.uint8), *(t.reshape(-1).cpu() for t in tensors)])
        .numpy()
        .astype(_dtype(group), copy=False)
        for group, tensors in _groups(network).items()
    }


def get_weights(network: nn.Module) -> Weights:
    return Weights(**flatten(network))


def set_weights(network: nn.Module, weights: Weights) -> None:
    for group, tensors in _groups(network).items():
        values, sizes = getattr(weights, group), [tensor.numel() for tensor in tensors]
        if len(values) != sum(sizes):
            raise ValueError(f"the {group} weights do not fit the network")
        for tensor, part in zip(tensors, np.split(values, np.cumsum(sizes, dtype=int)), strict=False):
            tensor.copy_(torch.tensor(part).reshape(tensor.shape))


def _groups(network: nn.Module) -> dict[str, list[Tensor]]:
    groups: dict[str, list[Tensor]] = {group: [] for group in Weights.model_fields}
    for name, tensor in network.state_dict(keep_vars=True).items():
        if isinstance(tensor, nn.Parameter):
            group = "trained" if tensor.requires_grad else "frozen"
        elif not tensor.is_floating_point():
            group = "counters"
        else:
            group = "variances" if name.endswith("running_var") else "statistics"
        groups[group].append(tensor.detach())
    return groups


def _dtype(group: str) -> type[np.generic]:
    return np.int64 if group == "counters" else np.float32


NO_WEIGHTS = Weights(**{group: np.zeros(0, _dtype(group)) for group in Weights.model_fields})
