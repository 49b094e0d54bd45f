"""Writing that a crash or a full disk cannot leave half done."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from burnfed.shared.errors import BurnfedError, InputError


def write_atomically(
    path: Path, content: bytes | str | list[bytes | memoryview], *, private: bool = False
) -> None:
    """Readers see the old file or the new one. A `private` file is for its owner's eyes only."""
    draft = _draft_beside(path)
    content = content.encode() if isinstance(content, str) else content
    mode = 0o600 if private else 0o666
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.writelines(content if isinstance(content, list) else [content])
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BurnfedError(f"Cannot write {path}: {error.strerror}. Fix that and run again.") from error


def write_json(path: Path, value: object, *, private: bool = False) -> None:
    write_atomically(path, json.dumps(value, indent=2, allow_nan=False) + "\n", private=private)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a draft folder that becomes `path` once it is whole. Nothing is ever overwritten."""
    require_unused(path)
    draft = _draft_beside(path)
    draft.mkdir(parents=True)
    try:
        yield draft
        if path.exists():
            # The folder itself stays, since it may be a mount or a shell's working directory.
            for entry in draft.iterdir():
                shutil.move(entry, path / entry.name)
        else:
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def require_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists and is not an empty folder. Choose another --out.")


def _draft_beside(path: Path) -> Path:
    path = path.absolute()
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
