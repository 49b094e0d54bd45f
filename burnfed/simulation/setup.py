"""What a simulation needs besides its study: the `[simulation]` table of a study file. No site sees it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from burnfed.shared.protocol.messages import MAX_SITES
from burnfed.shared.records import Record
from burnfed.shared.study.files import read_table, validate


class Setup(Record):
    data: tuple[Path, ...] = ()
    """With none, phantoms are rendered."""
    test: tuple[Path, ...] = ()
    phantom_cases: int = Field(200, ge=1, le=100_000)
    sites: int | None = Field(None, ge=1, le=MAX_SITES)
    split: str | None = None
    engine: Literal["local"] = "local"
    compare: bool = False


def load_setup(file: Path | None, **given: Any) -> Setup:
    """What the caller gives overrides the file, whose paths count from its own folder."""
    stored = validate(Setup, read_table(file).get("simulation", {}), file) if file else Setup()
    table = stored.model_dump()
    for name in ("data", "test"):
        table[name] = [(file or Path()).parent / path for path in table[name]]
    if given.get("data"):
        table["test"] = []
    table |= {name: value for name, value in given.items() if value is not None and value != ()}
    for name in ("data", "test"):
        table[name] = [Path(path).resolve() for path in table[name]]
    return validate(Setup, table, "The simulation")
