"""BatchNorm layers that stay with the site, from round to round and in its own model."""

from pathlib import Path

import safetensors.torch
from torch import nn

from burnfed.shared.files import write_atomically


def restore_batchnorm(network: nn.Module, folder: Path, finished: int) -> None:
    """Use the latest layers from round `finished` or before, so that a repeated round repeats its result."""
    rounds = [int(file.stem) for file in folder.glob("*.safetensors") if int(file.stem) <= finished]
    if rounds:
        _layers(network).load_state_dict(safetensors.torch.load_file(folder / f"{max(rounds)}.safetensors"))


def keep_batchnorm(network: nn.Module, folder: Path, finished: int) -> None:
    """Every round's layers are kept, since any of them may turn out the best."""
    content = safetensors.torch.save(_layers(network).state_dict())
    write_atomically(folder / f"{finished}.safetensors", content, private=True)


def _layers(network: nn.Module) -> nn.ModuleList:
    return nn.ModuleList(m for m in network.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d))
