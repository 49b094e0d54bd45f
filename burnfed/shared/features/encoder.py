"""The frozen DINOv2-S that every `fast` head reads."""

import hashlib
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from burnfed.shared import hardware
from burnfed.shared.errors import InputError
from burnfed.shared.hub import pretrained_file

TIMM_NAME = "vit_small_patch14_dinov2.lvd142m"
PATCH_PX = 14
WIDTH = 384
BLOCKS = (2, 7, 11)
MEAN = (0.485, 0.456, 0.406)
SD = (0.229, 0.224, 0.225)

_loading = threading.Lock()


def encoder_digest() -> str:
    return _digest(pretrained_file(TIMM_NAME))


def normalise(images: torch.Tensor) -> torch.Tensor:
    """uint8 photos × 3 × height × width, as ImageNet's networks expect them."""
    mean, sd = _pixel_moments(images.device)
    return (images - mean) / sd


def encode(square: np.ndarray) -> dict[str, np.ndarray]:
    """Photos go through one at a time, so that the result never depends on a batch's other photos."""
    with _loading:
        network = _network(pretrained_file(TIMM_NAME), len(square))
    image = torch.tensor(square, device=hardware.device()).permute(2, 0, 1)[None]
    with torch.inference_mode(), hardware.threads(1):
        blocks = network.forward_intermediates(  # type: ignore[operator]
            normalise(image).to(hardware.fast_dtype()),
            indices=list(BLOCKS),
            norm=True,
            return_prefix_tokens=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        patches, prefix = blocks[-1]
        side = len(square) // PATCH_PX
        tokens = torch.cat([block[0] for block, _ in blocks], 1).view(side, side, -1)
        embedding = torch.cat([prefix[0, 0].float(), patches[0].float().mean(0)])
        return {"tokens": tokens.half().cpu().numpy(), "embedding": embedding.cpu().numpy()}


class _HeadByHead(nn.Module):
    """timm's attention, twice as quick here: torch's fused CPU kernel gains nothing from bfloat16."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, tokens: torch.Tensor, **_: object) -> torch.Tensor:
        attention = self.attention
        heads = (
            attention.qkv(tokens[0])
            .unflatten(1, (3, attention.num_heads, -1))
            .permute(2, 1, 0, 3)
            .contiguous()
        )
        mixed = [(query * attention.scale @ key.T).softmax(1) @ value for query, key, value in heads]
        return attention.proj(torch.cat(mixed, 1))[None]


@cache
def _pixel_moments(device: torch.device) -> torch.Tensor:
    """Kept, since making a tensor on a GPU waits for its queue to drain."""
    with torch.inference_mode(False):
        return torch.tensor([MEAN, SD], device=device).view(2, 3, 1, 1) * 255


@cache
def _digest(file: Path) -> str:
    with file.open("rb") as weights:
        return hashlib.file_digest(weights, "sha256").hexdigest()


@cache
def _network(file: Path, size: int) -> nn.Module:
    import timm  # It takes seconds to import, and a warm cache never needs it.

    try:
        with hardware.seeded(0):
            network = timm.create_model(
                TIMM_NAME,
                pretrained=True,
                pretrained_cfg_overlay={"file": str(file)},
                img_size=size,
                weight_init="skip",
            )
    except Exception as error:
        raise InputError(f"{file} does not hold the weights of {TIMM_NAME}. Download it again.") from error
    if hardware.device().type == "cpu" and hardware.fast_dtype() == torch.bfloat16:
        for block in network.blocks:  # type: ignore[union-attr]
            block.attn = _HeadByHead(block.attn)
    return network.eval().requires_grad_(False).to(hardware.device(), hardware.fast_dtype())
