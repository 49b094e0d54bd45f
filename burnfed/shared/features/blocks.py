"""The features that a forest chooses among, in named blocks."""

from collections.abc import Sequence

import numpy as np

from burnfed.shared.features import encoder
from burnfed.shared.features.colour import COLOUR_NAMES, colour_histograms
from burnfed.shared.features.gabor import GABOR_NAMES, gabor_responses
from burnfed.shared.features.lbp import LBP_NAMES, lbp_histogram
from burnfed.shared.features.photo import Photo

_HANDCRAFTED = {
    "colour": (COLOUR_NAMES, colour_histograms),
    "gabor": (GABOR_NAMES, gabor_responses),
    "lbp": (LBP_NAMES, lbp_histogram),
}
_ENCODER_NAMES = [
    f"deep {token} {channel}" for token in ("class", "patch") for channel in range(encoder.WIDTH)
]


def feature_names(blocks: Sequence[str], network_features: int) -> tuple[str, ...]:
    names = {block: known for block, (known, _) in _HANDCRAFTED.items()} | {
        "encoder": _ENCODER_NAMES,
        "network": [f"deep network {index}" for index in range(network_features)],
    }
    return tuple(name for block in blocks for name in names[block])


def photo_features(photo: Photo, block: str) -> np.ndarray:
    """Any block but "network", which only a trained model can give."""
    if block == "encoder":
        return photo.encoded["embedding"]
    compute = _HANDCRAFTED[block][1]
    return photo.cached((block, photo.encoder_size), lambda: {"values": compute(photo.square)})["values"]
