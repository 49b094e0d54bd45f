"""Finding the photo that a label file, or a name written in one, is about."""

import os
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from burnfed.shared.data.entry import Entry
from burnfed.shared.data.layout import LABEL_FOLDERS, PHOTO_FOLDERS
from burnfed.shared.data.parts import part_named
from burnfed.shared.data.pictures import stem_of
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.text import name_key
from burnfed.shared.errors import InputError

_KINDS = PHOTO_FOLDERS | LABEL_FOLDERS | {"hand", "palm"}


class PhotoIndex:
    """A file's place is its folders less those that only name a kind of file, such as images/ and masks/."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        self._by_stem: dict[str, list[Entry]] = defaultdict(list)
        self._places: dict[Path, tuple[str, ...]] = {}
        self._photo_folders: set[Path] = set()
        self._names: set[str] = set()

    def add(self, path: Path, problems: Problems) -> Entry:
        entry = Entry(path, self.folder)
        alike = self._by_stem[stem_of(path)]
        for other in alike:
            if other.path.parent == path.parent:
                problems.add(
                    path,
                    f"{other.path} and {path.name} share a stem, so labels cannot tell them apart. "
                    "Rename one.",
                    other.path,
                    path,
                )
        alike.append(entry)
        self.entries.append(entry)
        self._photo_folders.add(path.parent)
        self._names.update(self._place(path.parent))
        return entry

    def at(self, path: Path) -> Entry | None:
        key = name_key(os.path.normpath(path))
        alike = self._by_stem.get(stem_of(path), ())
        return next((entry for entry in alike if name_key(str(entry.path)) == key), None)

    def beside(self, file: Path, stem: str) -> Entry | None:
        """The photo with this stem that lies beside `file`, or in the matching place of a sibling folder."""
        found = self._within(file.parent, stem)
        if not found and file.parent not in self._photo_folders and not self._is_a_place(file.parent.name):
            found = self._within(file.parent.parent, stem)
        return self._only(found, file.parent, stem)

    def sharing_stem(self, file: Path, stem: str) -> list[Path]:
        """The photos that a label file may be about, when it cannot be read."""
        return [entry.path for entry in self._within(file.parent, stem)]

    def named(self, text: str, folder: Path, part: str | None = None) -> Entry | None:
        """The photo that a file in `folder` means by `text`: a name or a path, with or without extension."""
        written = PureWindowsPath(name_key(text))  # splits at either slash
        if not written.name:
            return None
        found = [e for e in self._within(folder, stem_of(written)) if name_key(e.path.name) == written.name]
        found = found or self._within(folder, written.name) or self._within(folder, stem_of(written))
        # Folders that this data does not have are those of another computer.
        stated = [name for name in written.parts[:-1] if name not in _KINDS]
        while stated and self._is_a_place(stated[-1]):
            name = stated.pop()
            found = [entry for entry in found if name in self._place(entry.path.parent)]
        if part and len(found) > 1:
            found = [e for e in found if part in map(part_named, self._place(e.path.parent))] or found
        return self._only(found, folder.joinpath(*written.parts[:-1]), text)

    def _is_a_place(self, name: str) -> bool:
        return name_key(name) in self._names

    def _within(self, folder: Path, stem: str) -> list[Entry]:
        place = set(self._place(folder))
        return [
            entry for entry in self._by_stem.get(stem, ()) if place <= set(self._place(entry.path.parent))
        ]

    def _only(self, found: list[Entry], folder: Path, text: str) -> Entry | None:
        if len(found) > 1:
            place = self._place(folder)
            found = [entry for entry in found if self._place(entry.path.parent) == place] or found
        if len({entry.path.parent for entry in found}) > 1:
            raise InputError(
                f"{text!r} could be {found[0].path} or {found[1].path}. Name its folder too, or rename one."
            )
        return found[0] if found else None

    def _place(self, folder: Path) -> tuple[str, ...]:
        if folder not in self._places:
            inner = folder.relative_to(self.folder).parts if folder.is_relative_to(self.folder) else ()
            self._places[folder] = tuple(name for name in map(name_key, inner) if name not in _KINDS)
        return self._places[folder]
