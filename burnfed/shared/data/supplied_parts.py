"""The split that comes with the data, made the same for each whole group."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from burnfed.shared.data.entry import Entry
from burnfed.shared.data.labels import TRAIN_ONLY
from burnfed.shared.data.parts import SuppliedPart, part_named
from burnfed.shared.data.problems import Problems

# A group that lies in several parts goes to the first of them.
_PRECEDENCE = ("train", "development", "validation", "test")


def supplied_parts(
    entries: Sequence[Entry], groups: Sequence[str], problems: Problems
) -> list[SuppliedPart | None]:
    parts: dict[Entry, str | None] = {}
    for own in _data_sets(entries):
        parts |= _parts_of_set(own, problems)
    first: dict[str, str] = {}
    for entry, group in zip(entries, groups, strict=True):
        if part := parts[entry]:
            first[group] = min(first.get(group, part), part, key=_PRECEDENCE.index)
    for entry, group in zip(entries, groups, strict=True):
        if (part := parts[entry]) in ("validation", "test") and part != first[group]:
            problems.notice(
                f"left out of the {part} set: its patient or a copy of it is in the {first[group]} set.",
                entry.path,
            )
    return [cast(SuppliedPart | None, first.get(group)) for group in groups]


def _data_sets(entries: Sequence[Entry]) -> list[list[Entry]]:
    """A folder is a data set. So are train/ and test/ of one parent, when they are given side by side."""
    sets: dict[Path, list[Entry]] = {}
    named = {folder: part_named(folder.name) for folder in {entry.folder for entry in entries}}
    for entry in entries:
        part = named[entry.folder]
        entry.placed_in = entry.placed_in or part
        sets.setdefault(entry.folder.parent if part else entry.folder, []).append(entry)
    return list(sets.values())


def _parts_of_set(entries: list[Entry], problems: Problems) -> dict[Entry, str | None]:
    placed = {entry.placed_in for entry in entries}
    used = {entry.placed_in for entry in entries if entry.masks or entry.labels.depth}
    renamed: dict[str | None, str | None] = {}
    if len(placed) == 1 or placed == {"train", None}:  # Tools export all as train when there is no split.
        renamed = dict.fromkeys(placed)
    else:
        renamed = {None: "train"}
        if "validation" in used and "test" not in used and not any(entry.labels.part for entry in entries):
            renamed["validation"] = "test"
            problems.notice("has no labelled test photos, so its validation photos test.", entries[0].folder)
    parts = {entry: entry.labels.part or renamed.get(entry.placed_in, entry.placed_in) for entry in entries}
    settled = {TRAIN_ONLY: "train", "train": "train" if "validation" in parts.values() else "development"}
    return {entry: settled.get(part or "", part) for entry, part in parts.items()}
