"""The folder of a process that runs for months, as a coordinator or a site does."""

import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from burnfed.shared.errors import InputError
from burnfed.shared.records import Kind


@contextmanager
def running_in(folder: Path) -> Iterator[None]:
    """Create the folder for its owner's eyes only, and let no second process run in it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "running.lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"burnfed is already running in {folder}. Stop that one first.") from error
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from error
    with lock:
        yield


def stop_on_signals() -> None:
    """Being told to stop is a clean end. Files are written atomically, so there is nothing to wait for."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(0))


def read_settings(kind: type[Kind], file: Path, format_version: int) -> Kind:
    try:
        stored = json.loads(file.read_bytes())
        if stored["format_version"] <= format_version:
            return kind.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{file} is damaged. Restore it from a backup.") from error
    raise InputError(f"{file} was written by a later burnfed. Upgrade burnfed to use it.")
