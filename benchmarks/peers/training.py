"""Plain PyTorch training for the peers. Each process decodes a photo once. Tensors are channels-last."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

_MEAN = torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) * 255
_SD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1) * 255


@dataclass
class Job:
    model: str
    """`unet`, whose labels are mask files, or `compact-cnn`, whose labels are class numbers."""
    sites: list
    """Each site's training photos, as pairs of file and label."""
    test: list
    size: int
    rounds: int
    batch_size: int
    learning_rate: float
    bfloat16: bool
    seed: int
    start_file: str
    """The tensors that burnfed starts this network from, in order."""
    race: dict | None = None
    """The `curve` file, and the `dice` or `cpu_s` that ends it."""


@cache
def load_job(folder):
    return Job(**json.loads(Path(folder, "job.json").read_bytes()))


class CompactCnn(nn.Sequential):
    def __init__(self):
        layers = []
        for before, after in ((3, 16), (16, 32)):
            layers += [nn.Conv2d(before, after, 3, 2, 1, bias=False), nn.BatchNorm2d(after)]
            layers += [nn.ReLU(), nn.MaxPool2d(2)]
        head = [nn.Linear(32, 32), nn.ReLU(), nn.Dropout(0.4), nn.Linear(32, 3)]
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), *head)


def build(job):
    if job.model == "compact-cnn":
        return CompactCnn().to(memory_format=torch.channels_last)
    import segmentation_models_pytorch as smp

    return smp.Unet("tu-resnet18", encoder_weights=None).to(memory_format=torch.channels_last)


def starting_network(job):
    network = build(job)
    tensors = torch.load(job.start_file, weights_only=True)
    network.load_state_dict(dict(zip(network.state_dict(), tensors, strict=True)))
    return network


def train(network, job, site, round_number):
    """One epoch. It gives the number of photos."""
    photos = job.sites[site]
    torch.manual_seed(hash((job.seed, site, round_number)))
    optimiser = torch.optim.AdamW(network.train().parameters(), job.learning_rate, fused=True)
    for batch in torch.randperm(len(photos)).split(job.batch_size) if photos else []:
        examples = [_example(*photos[index], job.size) for index in batch]
        if job.model == "unet":
            examples = [(x.flip(-1), y.flip(-1)) if torch.rand(()) < 0.5 else (x, y) for x, y in examples]
        images, targets = map(torch.stack, zip(*examples, strict=True))
        loss = (_outline_loss if job.model == "unet" else functional.cross_entropy)(
            _logits(network, images, job), targets
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return len(photos)


@torch.no_grad()
def predictions(network, job):
    """For each test photo: an outline of its own size, or a class."""
    network.eval()
    for file, label in job.test:
        logits = _logits(network, _example(file, label, job.size)[0][None], job)
        if job.model == "unet":
            logits = functional.interpolate(logits, Image.open(file).size[::-1], mode="bilinear")
        yield logits[0, 0].numpy() > 0 if job.model == "unet" else int(logits.argmax())


@cache
def _example(file, label, size):
    photo = Image.open(file)
    photo.draft("RGB", (size, size))
    image = torch.from_numpy(np.array(photo.convert("RGB").resize((size, size)))).permute(2, 0, 1)
    if isinstance(label, int):
        return image, torch.tensor(label)
    mask = Image.open(label).convert("L").resize((size, size), Image.Resampling.NEAREST)
    return image, torch.from_numpy(np.array(mask) > 127)[None]


def _logits(network, images, job):
    with torch.autocast("cpu", torch.bfloat16, job.bfloat16):
        return network(((images - _MEAN) / _SD).contiguous(memory_format=torch.channels_last)).float()


def _outline_loss(logits, masks):
    found, truth = logits.sigmoid().flatten(1), masks.flatten(1).float()
    dice = (2 * (found * truth).sum(1) + 1) / (found.sum(1) + truth.sum(1) + 1)
    return functional.binary_cross_entropy_with_logits(logits, masks.float()) + 1 - dice.mean()
