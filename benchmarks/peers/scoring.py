"""The one Dice that both sides are scored by, and the one clock that they are charged by."""

import json
from contextlib import suppress

import numpy as np
import psutil
from PIL import Image


def dice(outlines, mask_files):
    """Over all pixels, at each mask's own size."""
    both = marked = 0
    for outline, file in zip(outlines, mask_files, strict=True):
        truth = np.array(Image.open(file).convert("L")) > 127
        assert outline.shape == truth.shape
        both += np.count_nonzero(outline & truth)
        marked += np.count_nonzero(outline) + np.count_nonzero(truth)
    return float(2 * both / marked)


class Curve:
    """A line for each round, with the CPU time of this process and its descendants, less that of scoring."""

    def __init__(self, file):
        self._file = file
        self._scoring_s = 0

    def add(self, number, bytes_up, score):
        before = _cpu_s()
        point = {"round": number, "cpu_s": before - self._scoring_s, "bytes_up": bytes_up, "dice": score()}
        with self._file.open("a") as curve:
            print(json.dumps(point), file=curve)
        self._scoring_s += _cpu_s() - before
        return point


def _cpu_s():
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def read_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()]
