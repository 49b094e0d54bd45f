"""From an architecture, and perhaps weights, to a network that is ready to use."""

import torch

from burnfed.shared import hardware
from burnfed.shared.classes import ClassSet, class_names
from burnfed.shared.models.network import Classifier, Network
from burnfed.shared.models.registry import network_class
from burnfed.shared.models.weights import Weights, set_weights
from burnfed.shared.study.settings import Architecture


def build_network(
    architecture: Architecture, classes: ClassSet, weights: Weights | None = None, seed: int = 0
) -> Network:
    kind = network_class(architecture.model)
    with hardware.seeded(seed):
        network = kind(
            kind.Options(**architecture.options), len(class_names(classes)) if kind.classifies else 1
        )
    if isinstance(network, Classifier):
        network.classes = classes
    if weights is not None:
        set_weights(network, weights)
    return network.to(hardware.device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
