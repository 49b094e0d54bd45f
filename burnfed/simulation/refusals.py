"""A run that is refused for its input leaves no folder behind."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from burnfed.server.checkpoint import Checkpoint
from burnfed.server.run import Run, open_run
from burnfed.shared.errors import InputError
from burnfed.shared.study.files import Table
from burnfed.shared.study.settings import Study

TRIALS_FOLDER = "trials"
"""In an experiment's progress folder, once a trial has finished."""


@contextmanager
def open_tidy_run(folder: Path, study: Study, inputs: str, tables: Table) -> Iterator[Run]:
    """As `open_run`. What this call began is removed again, unless it has trained something."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    fresh, run = not (folder / "progress").exists(), None
    try:
        with open_run(folder, study, inputs, tables) as run:
            yield run
    except InputError:
        if fresh and run and not _has_learnt(run):
            for entry in list(folder.iterdir()):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            for path in created:
                with suppress(OSError):  # Another run may have moved in beside this one.
                    path.rmdir()
        raise


def _has_learnt(run: Run) -> bool:
    checkpoints = (Checkpoint(file.parent) for file in run.progress.rglob("position"))
    return (run.progress / TRIALS_FOLDER).exists() or any(c.history.done or c.averaging for c in checkpoints)
