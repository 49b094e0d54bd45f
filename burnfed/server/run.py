"""A run folder. It resumes while it has `progress/`, and is never written to again once that is gone."""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from burnfed.server.checkpoint import POSITION_FILE, Checkpoint
from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.storage import save_bundle
from burnfed.shared.errors import InputError
from burnfed.shared.files import require_unused, write_atomically, write_json
from burnfed.shared.progress import log
from burnfed.shared.study.settings import Study

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"
TRIALS_FOLDER = "trials"
"""In an experiment's progress folder, once a trial has finished."""

_LOCK_FILE = "lock"


@dataclass(frozen=True)
class Run:
    folder: Path
    study_id: str

    @property
    def progress(self) -> Path:
        return self.folder / "progress"

    def save_model(self, bundle: Bundle) -> None:
        if not (self.folder / "model").exists():
            save_bundle(bundle, self.folder / "model")


@contextmanager
def open_run(
    folder: Path, study: Study, inputs: str = "", tables: dict[str, Any] | None = None
) -> Iterator[Run]:
    """Start or resume. `inputs` stands for all else that the result depends on. `tables` join study.toml.

    A run that is refused before it has learnt anything leaves nothing behind. The next try is then a new
    study, so the sites read their corrected data afresh.
    """
    progress = folder / "progress"
    if (folder / METRICS_FILE).exists():
        raise InputError(f"{folder} holds a finished run, which is never overwritten. Choose another --out.")
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    if fresh := not (progress / _LOCK_FILE).exists():
        require_unused(folder)
    run = None
    try:
        with _lock(progress):
            run = Run(folder, _study_id(progress, {"study": study.model_dump(mode="json"), "inputs": inputs}))
            settings = study.model_dump(mode="json", exclude_none=True)
            write_atomically(folder / "study.toml", tomli_w.dumps({**settings, **(tables or {})}))
            yield run
    except InputError:
        if run and not _has_learnt(progress):
            _remove(folder.iterdir() if fresh else _work_in(progress))
            for path in created:
                with suppress(OSError):  # Another run may have moved in beside this one.
                    path.rmdir()
        raise
    if (folder / METRICS_FILE).exists():
        shutil.rmtree(progress)


def _lock(progress: Path) -> AbstractContextManager[object]:
    try:
        progress.mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(progress / _LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another burnfed is at work in {progress.parent}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(
            f"Cannot write in {progress.parent}: {error.strerror}. Choose another --out."
        ) from error


def _study_id(progress: Path, identity: dict[str, Any]) -> str:
    file = progress / "run.json"
    if file.exists():
        begun = json.loads(file.read_bytes())
        if all(begun[key] == identity[key] for key in identity):
            log.info("Resuming the run in %s.", progress.parent)
            return begun["id"]
        if _has_learnt(progress):
            other = (
                "settings (see its study.toml)" if begun["study"] != identity["study"] else "data or sites"
            )
            raise InputError(
                f"{progress.parent} holds an unfinished run with other {other}. "
                "Repeat its command to resume it, or choose another --out."
            )
        _remove(_work_in(progress))
    write_json(file, {"id": (study_id := secrets.token_hex(16)), **identity})
    return study_id


def _has_learnt(progress: Path) -> bool:
    checkpoints = (Checkpoint(file.parent) for file in progress.rglob(POSITION_FILE))
    return (progress / TRIALS_FOLDER).exists() or any(c.history.done or c.averaging for c in checkpoints)


def _work_in(progress: Path) -> Iterator[Path]:
    return (entry for entry in progress.iterdir() if entry.name != _LOCK_FILE)


def _remove(entries: Iterable[Path]) -> None:
    for entry in list(entries):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
