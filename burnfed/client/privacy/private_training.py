"""DP-SGD by patient: a step samples patients, clips the gradient of one photo of each, and adds noise."""

import secrets
import warnings
from collections import defaultdict

import numpy as np
import torch

from burnfed.client.examples import Examples
from burnfed.client.optimiser import Optimiser
from burnfed.client.privacy.noise import secret_normal, secret_uniform
from burnfed.shared.data.sample import Sample
from burnfed.shared.models.network import Batch, Network

_PHOTOS_AT_ONCE = 8
_BEARABLE_NOISE = 0.036
"""Per drawn patient. With more, steps shrink in proportion, or the noise would swamp the weights."""

# Opacus hooks the first layer too, whose input needs no gradient.
warnings.filterwarnings("ignore", "Full backward hook is firing")


def train_privately(examples: Examples, learning_rate: float, noise: float, noised_patients: int) -> None:
    """Nothing but the noised gradients, and the already noised number of patients, reaches the weights."""
    from opacus import GradSampleModule

    network, study = examples.network.train(), examples.holdings.study
    privacy, settings = study.privacy, study.training(examples.task)
    assert privacy
    caution = min(1, _BEARABLE_NOISE * privacy.sample_rate * noised_patients / noise)
    optimiser = Optimiser(network, settings)
    trained = optimiser.trained
    patients, rates = _patients(examples, privacy.sample_rate, min(settings.negatives, 1))
    rng = np.random.default_rng(secrets.randbits(128))
    hooks = GradSampleModule(network, loss_reduction="sum")
    try:
        for _ in range(privacy.local_steps):
            drawn = [secrets.choice(patients[n]) for n in np.flatnonzero(secret_uniform(len(rates)) < rates)]
            total = torch.from_numpy(
                secret_normal(sum(p.numel() for p in trained)) * noise * privacy.clip_norm
            )
            for batch in examples.batches(drawn, _PHOTOS_AT_ONCE, rng):
                total += clipped_sum(network, batch, privacy.clip_norm).cpu()
                hooks.zero_grad(set_to_none=True)
            total /= privacy.sample_rate * noised_patients
            for weights, gradient in zip(trained, total.split([p.numel() for p in trained]), strict=True):
                weights.grad = torch.empty_like(weights).copy_(gradient.view(weights.shape))
            optimiser.step(learning_rate * caution)
            hooks.zero_grad(set_to_none=True)
    finally:
        hooks.to_standard_module()
        network.eval()


def clipped_sum(network: Network, batch: Batch, clip_norm: float) -> torch.Tensor:
    """`network` must carry Opacus's hooks."""
    network.losses(network(batch), batch["target"]).sum().backward()
    trained = [weights for weights in network.parameters() if weights.requires_grad]
    gradients = torch.cat([weights.grad_sample.flatten(1) for weights in trained], 1)  # type: ignore[attr-defined]
    # One patient's NaN would otherwise show through any noise.
    gradients = gradients.nan_to_num(0, 0, 0)
    return (clip_norm / gradients.norm(dim=1).clamp(min=clip_norm)) @ gradients


def _patients(examples: Examples, rate: float, negatives: float) -> tuple[list[list[Sample]], np.ndarray]:
    """Each patient's photos and chance of being drawn. It is lower for those who have only negatives."""
    holdings, photos = examples.holdings, defaultdict(list)
    labelled = holdings.labelled(examples.task, "train")
    for sample in [*labelled, *holdings.negatives(examples.task, "train")]:
        photos[sample.group].append(sample)
    with_label = {sample.group for sample in labelled}
    return list(photos.values()), np.array(
        [rate * (1 if group in with_label else negatives) for group in photos]
    )
