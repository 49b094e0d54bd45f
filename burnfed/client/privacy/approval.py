"""Approval of studies by hand. It holds for one run with exactly the settings that were shown."""

import hashlib
from pathlib import Path

import tomli_w

from burnfed.client.home import Home
from burnfed.client.refusal import Refusal
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_atomically
from burnfed.shared.study.settings import Study


def require_approval(home: Home, study_id: str, study: Study) -> None:
    code = hashlib.sha256(f"{study_id} {study.model_dump_json()}".encode()).hexdigest()[:24]
    if _file(home, "approved", code).exists():
        return
    shown = _file(home, "waiting", code)
    write_atomically(shown, tomli_w.dumps(study.model_dump(mode="json", exclude_none=True)))
    raise Refusal("approve_studies", f"Read {shown}, then run `burnfed site approve {code[:8]}`.")


def waiting_studies(home: Home) -> list[Path]:
    return sorted((home.folder / "approvals" / "waiting").glob("*.toml"), key=lambda f: f.stat().st_mtime)


def approve(home: Home, code: str) -> Path:
    matches = [file for file in waiting_studies(home) if file.stem.startswith(code.strip().lower())]
    if len(matches) != 1:
        raise InputError(f"'{code}' is not the code of one waiting study. `burnfed site approve` lists them.")
    approved = _file(home, "approved", matches[0].stem)
    approved.parent.mkdir(exist_ok=True)
    return matches[0].replace(approved)


def _file(home: Home, state: str, code: str) -> Path:
    return home.folder / "approvals" / state / f"{code}.toml"
