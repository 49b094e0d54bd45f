"""Figures, whether they meet their targets, and the table that shows them."""

import json
import os
import re
import statistics
import sys
import time
from importlib.metadata import version
from pathlib import Path

import psutil
from pydantic import BaseModel

from rows.environments import CORES


class Figure(BaseModel):
    values: list[float]
    stopped: bool = False
    """It never finished, so the true figure is larger."""

    @property
    def median(self):
        return statistics.median(self.values)

    def text(self, unit):
        spread = f" ({_digits(min(self.values))}–{_digits(max(self.values))}, n={len(self.values)})"
        return f"{'over ' * self.stopped}{_digits(self.median)} {unit}".strip() + spread * (
            len(self.values) > 1
        )


class Line(BaseModel):
    work: str
    unit: str
    ours: Figure
    peers: dict[str, Figure] = {}
    times_better: float | None = None
    """The target, against the best of the peers."""
    under: float | None = None
    """A target that needs no peer."""
    higher_is_better: bool = False
    note: str = ""

    def cells(self):
        peers = "; ".join(f"{name}: {figure.text(self.unit)}" for name, figure in self.peers.items())
        ratio, target, verdict = "", "", ""
        if self.under:
            target = f"under {self.under:g} {self.unit}"
            verdict = "met" if self.ours.median < self.under else "missed"
        if self.peers:
            best = (max if self.higher_is_better else min)(self.peers.values(), key=lambda peer: peer.median)
            times = (best.median / self.ours.median) ** (-1 if self.higher_is_better else 1)
            ratio = "" if self.ours.stopped else f"{'over ' * best.stopped}{_digits(times)}×"
            if self.times_better:
                target = f"{self.times_better:g}×"
                verdict = "met" if times >= self.times_better else "undecided" if best.stopped else "missed"
        if self.ours.stopped:
            verdict = "missed"
        return [self.work, self.ours.text(self.unit), peers, ratio, target, verdict]


def record(lines, file):
    """Save each line as it comes, so that a later failure loses nothing."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)
    saved, started = {"hardware": _hardware(), "load_at_start": os.getloadavg()[0], "lines": []}, time.time()
    for line in lines:
        print(" | ".join(line.cells()), file=sys.stderr, flush=True)
        saved["lines"].append(line.model_dump())
        file.write_text(json.dumps(saved | {"row_took_s": round(time.time() - started)}, indent=1))


def markdown(files):
    saved = {file.stem: json.loads(file.read_bytes()) for file in files}
    lines = [Line(**line) for row in saved.values() for line in row["lines"]]
    cells = [["Work", "burnfed", "Beside", "Ratio", "Target", "Result"], ["---"] * 6]
    machines = {}
    for name, row in saved.items():
        machines.setdefault(row["hardware"], []).append(name)
    return "\n".join(
        [
            *(f"| {' | '.join(row)} |" for row in cells + [line.cells() for line in lines]),
            "\nMedians, with the range. A ratio is to the best peer; above 1, burnfed is ahead.\n",
            *(f"- {line.work}: {line.note}" for line in lines if line.note),
            *(f"- Hardware ({', '.join(rows)}): {machine}" for machine, rows in machines.items()),
        ]
    )


def _hardware():
    cpu = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", cpu)
    return (
        f"{name[1] if name else os.uname().machine}, {CORES} core(s), "
        f"{'with' if 'avx512_bf16' in cpu else 'no'} bfloat16, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, torch {version('torch')}."
    )


def _digits(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
