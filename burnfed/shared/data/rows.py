"""Giving each row of a labels table to its photo."""

import re
from dataclasses import replace
from pathlib import Path

from burnfed.shared.data.depths import DEPTHS
from burnfed.shared.data.entry import Entry
from burnfed.shared.data.labels import PARSERS, is_stated
from burnfed.shared.data.marks import Mark, add_marks
from burnfed.shared.data.matching import PhotoIndex
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.table import Row, read_table
from burnfed.shared.data.text import name_key
from burnfed.shared.data.vocabulary import ABSENT, IGNORE, PATIENT, Vocabulary
from burnfed.shared.errors import InputError

_INTERPRETED = {"depth", *PARSERS}
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]?(cm|%|kg|years|-|)[)\]]?", re.IGNORECASE)


def read_rows(
    table: Path, scope: Path, index: PhotoIndex, vocabulary: Vocabulary, problems: Problems
) -> None:
    """`scope` is the folder that the table describes."""
    rows = read_table(table, problems)
    listed: dict[Entry, Row] = {}
    for row in rows:
        where, entry = f"{table}, {row.place}", None
        if _is_not_data(row, scope, index):
            problems.notice(f"{row.place} holds totals or units, and is not read.", table)
            continue
        with problems.noting(table, where=where):
            entry = _photo_of(row, scope, index)
        if entry is None:
            continue
        first = listed.setdefault(entry, row)
        with problems.noting(table, entry.path, where=where):
            if _other_cells(first) != _other_cells(row):
                raise InputError(f"{entry.path.name} has other labels on {first.place}. Keep one row.")
            entry.labels = replace(entry.labels, columns={**row.cells, **entry.labels.columns})
            if is_stated("depth", label := row.cells.get("depth", "")):
                meaning = vocabulary.known(label, scope / table.name)
                if meaning in (None, PATIENT):
                    vocabulary.note_unknown(label, where, entry.path)
                elif meaning in DEPTHS:
                    entry.state("depth", meaning, table)
                elif meaning in ABSENT and entry.facts:
                    add_marks(entry, [Mark(meaning)], table, problems)
                elif meaning != IGNORE:
                    problems.notice(
                        f"depth {label!r} names no depth, so it is taken as not stated.", entry.path
                    )
        entry.state_cells(row.cells, table, where, problems)
    blank = dict.fromkeys(rows[0].cells if rows else (), "")
    for entry in index.entries:
        if entry not in listed and entry.path.is_relative_to(scope):
            entry.labels = replace(entry.labels, columns={**blank, **entry.labels.columns})
            if not any(source.suffix == ".json" for source in entry.sources.values()):
                problems.notice(f"has no row in {table}.", entry.path)
    _notice_unused(table, list(blank), problems)


def _is_not_data(row: Row, scope: Path, index: PhotoIndex) -> bool:
    if _TOTAL.fullmatch(row.cells["image"]):
        return not index.sharing_stem(scope / row.cells["image"])
    return all(_UNIT.fullmatch(text) for text in row.cells.values())


def _photo_of(row: Row, scope: Path, index: PhotoIndex) -> Entry:
    if not (text := row.cells["image"]):
        raise InputError("the image cell is empty. Name the photo, or remove the row.")
    if entry := index.named(text, scope):
        return entry
    raise InputError(f"there is no photo {text!r}. Correct the name, or remove the row.")


def _other_cells(row: Row) -> dict[str, str]:
    return {name: name_key(text) for name, text in row.cells.items() if name not in ("image", *_INTERPRETED)}


def _notice_unused(table: Path, names: list[str], problems: Problems) -> None:
    for name in names:
        if name.startswith("distance") and "distance_cm" not in names:
            problems.notice(f"column {name!r} is not used for scale. Give centimetres in distance_cm.", table)
    if len(names) > 1 and not _INTERPRETED & set(names):
        problems.notice("has no depth, patient or other known column, so it labels nothing.", table)
