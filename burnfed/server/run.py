"""A run folder. It resumes while it has `progress/`, and is never written to again once that is gone."""

import json
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from burnfed.shared.bundle.contents import Bundle
from burnfed.shared.bundle.storage import save_bundle
from burnfed.shared.errors import InputError
from burnfed.shared.files import require_unused, write_atomically, write_json
from burnfed.shared.progress import log
from burnfed.shared.study.settings import Study

FORMAT_VERSION = 1
METRICS_FILE = "metrics.json"
REPORT_FILE = "report.html"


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
    """Start or resume. `inputs` stands for all else that the result depends on. `tables` join study.toml."""
    progress = folder / "progress"
    if (folder / METRICS_FILE).exists():
        raise InputError(f"{folder} holds a finished run, which is never overwritten. Choose another --out.")
    if not (progress / "lock").exists():
        require_unused(folder)
    try:
        progress.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(progress / "lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(
            f"Another burnfed is at work in {folder}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another --out.") from error
    with lock:
        run = Run(folder, _study_id(progress, {"study": study.model_dump(mode="json"), "inputs": inputs}))
        settings = study.model_dump(mode="json", exclude_none=True)
        write_atomically(folder / "study.toml", tomli_w.dumps({**settings, **(tables or {})}))
        try:
            yield run
        except InputError:
            if not _has_begun(progress):
                # The next try is a new study, so the sites read their corrected data afresh.
                (progress / "run.json").unlink(missing_ok=True)
            raise
    if (folder / METRICS_FILE).exists():
        shutil.rmtree(progress)


def _study_id(progress: Path, identity: dict[str, Any]) -> str:
    file = progress / "run.json"
    if file.exists():
        begun = json.loads(file.read_bytes())
        if all(begun[key] == identity[key] for key in identity):
            log.info("Resuming the run in %s.", progress.parent)
            return begun["id"]
        # A run that failed before it learnt anything has nothing to lose.
        if _has_begun(progress):
            other = (
                "settings (see its study.toml)" if begun["study"] != identity["study"] else "data or sites"
            )
            raise InputError(
                f"{progress.parent} holds an unfinished run with other {other}. "
                "Repeat its command to resume it, or choose another --out."
            )
    write_json(file, {"id": (study_id := secrets.token_hex(16)), **identity})
    return study_id


def _has_begun(progress: Path) -> bool:
    return any(progress.rglob("position"))
