"""Experiments as TOML: the named ones, and users' files of the same form."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from burnfed.shared.errors import InputError
from burnfed.shared.records import Record
from burnfed.shared.study.files import Table, read_table, validate
from burnfed.shared.study.settings import Label
from burnfed.shared.tasks import Task

_NAMED = Path(__file__).with_name("named")

Name = Annotated[Label, Field(min_length=1)]


class Design(Record):
    title: Name
    question: str = ""
    study: Table = {}
    simulation: Table = {}
    factors: dict[Name, Annotated[dict[Name, Table], Field(min_length=1)]] = {}
    """Factor, then level, then that level's changes. A factor's first level is its reference."""
    rounds: int | None = Field(None, ge=1)
    """Of every task, whatever the study and the levels say."""
    seeds: int = Field(5, ge=1, le=1000)
    folds: Annotated[int, Field(ge=1, le=100)] | Literal["sites"] = 1
    """1 tests on the study's own test part."""
    search: bool = False
    """Take the factors in turn and keep the level that validates best, in place of crossing them."""
    at_home: bool = False
    """Score each site's model on its own patients and on the other sites' apart."""
    scored: tuple[Task, ...] = ()
    """The tasks to report, if not all. A search goes by the last."""


def named_designs() -> dict[str, Path]:
    return {file.stem: file for file in sorted(_NAMED.glob("*.toml"))}


def find_design(name: str) -> Path:
    if name in named_designs():
        return named_designs()[name]
    if name.lower().endswith(".toml") or Path(name).is_file():
        return Path(name)
    raise InputError(
        f"There is no experiment '{name}'. Give a TOML file, or choose from: {', '.join(named_designs())}."
    )


def load_design(file: Path, **given: object) -> Design:
    """What the caller gives overrides the file."""
    stored = validate(Design, {"title": file.stem, **read_table(file)}, file)
    changes = {name: value for name, value in given.items() if value is not None}
    return validate(Design, stored.model_dump() | changes, "The experiment")
