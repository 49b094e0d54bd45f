"""Keeping labels as they were, whatever the user does to their files afterwards."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from burnfed.shared.data.problems import unreadable
from burnfed.shared.data.sample import Sample
from burnfed.shared.files import write_atomically


def copy_labels(samples: Sequence[Sample], folder: Path) -> list[Sample]:
    """The same samples, with their mask pictures copied into `folder`. Drawn shapes depend on no file."""
    frozen = []
    for sample in samples:
        paths = {task: _copy(path, folder.absolute()) for task, path in sample.masks.paths.items()}
        frozen.append(replace(sample, masks=replace(sample.masks, paths=paths)))
    return frozen


def _copy(path: Path, folder: Path) -> Path:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise unreadable(path, error) from error
    copy = folder / f"{hashlib.sha256(content).hexdigest()}{path.suffix.lower()}"
    if not copy.exists():
        write_atomically(copy, content, private=True)
    return copy
