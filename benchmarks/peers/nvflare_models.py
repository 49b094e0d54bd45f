"""NVFLARE's server builds its first model from a class."""

import torch
from torch import nn

from peers import training


class Flat(nn.Module):
    def __init__(self, values):
        super().__init__()
        self.weights = nn.Parameter(torch.randn(values))


class Small(training.CompactCnn):
    def __init__(self, folder):
        super().__init__()
        self.load_state_dict(training.starting_network(training.load_job(folder)).state_dict())
