"""Finding the photo that a label file, or a name written in one, is about."""

from itertools import takewhile
from pathlib import Path, PureWindowsPath

from burnfed.shared.data.entry import Entry
from burnfed.shared.data.layout import place_name
from burnfed.shared.data.parts import part_named
from burnfed.shared.data.pictures import stem_of
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.text import name_key
from burnfed.shared.errors import InputError


class PhotoIndex:
    """A file's place is its folders less those that only name a kind of file, such as images/ and masks/."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.entries: list[Entry] = []
        # By stem, and then by each name in the place, so that a name shared by every patient stays quick.
        self._by_stem: dict[tuple[str, str], list[Entry]] = {}
        self._by_folder: dict[Path, dict[str, Entry]] = {}
        self._places: dict[Path, tuple[str, ...]] = {}
        self._names: set[str] = set()

    def add(self, path: Path, problems: Problems) -> Entry:
        entry, stem, place = Entry(path, self.folder), stem_of(path), self._place(path.parent)
        other = self._by_folder.setdefault(path.parent, {}).setdefault(stem, entry).path
        if other != path:
            cause = f"{other} and {path.name} share a stem, so labels cannot tell them apart. Rename one."
            problems.add(path, cause, other, path)
        for name in {"", *place}:
            self._by_stem.setdefault((stem, name), []).append(entry)
        self.entries.append(entry)
        self._names.update(place)
        return entry

    def at(self, path: Path) -> Entry | None:
        entry = self._by_folder.get(path.parent, {}).get(stem_of(path))
        return entry if entry and name_key(entry.path.name) == name_key(path.name) else None

    def beside(self, file: Path, stem: str) -> Entry | None:
        """The photo with this stem that lies beside `file`, or in the matching place of a sibling folder."""
        folder = file.parent
        found = self._within(self._place(folder), stem)
        if not found and not self._is_a_place(folder.name) and not part_named(folder.name):
            # A label folder may have any name, but its labels must not stray into some patient's folder.
            above = self._place(folder.parent)
            found = self._within(above, stem)
            found = [e for e in found if self._place(e.path.parent) == above or len(self._by_folder) == 1]
        return self._only(found, self._place(folder), stem)

    def sharing_stem(self, file: Path) -> list[Path]:
        """The photos that a label file may be about, when it cannot be read."""
        return [entry.path for entry in self._within(self._place(file.parent), stem_of(file))]

    def named(self, text: str, folder: Path, part: str | None = None) -> Entry | None:
        """The photo that a file in `folder` means by `text`: a name or a path, with or without extension."""
        written = PureWindowsPath(name_key(text))  # splits at either slash
        stated = list(filter(None, map(place_name, written.parts[:-1])))
        # Folders that hold no photos here are those of label files, or of another computer.
        place = (
            *(name for name in self._place(folder) if self._is_a_place(name) or part_named(name)),
            *reversed(list(takewhile(self._is_a_place, reversed(stated)))),
        )
        by_stem = self._within(place, stem_of(written))
        found = [entry for entry in by_stem if name_key(entry.path.name) == written.name]
        found = found or self._within(place, written.name) or by_stem
        if part and len(found) > 1:
            found = [e for e in found if part in set(map(part_named, self._place(e.path.parent)))] or found
        return self._only(found, place, text)

    def _is_a_place(self, name: str) -> bool:
        return place_name(name) in self._names

    def _within(self, place: tuple[str, ...], stem: str) -> list[Entry]:
        fewest = min((self._by_stem.get((stem, name), []) for name in ("", *place)), key=len)
        return [entry for entry in fewest if set(place) <= set(self._place(entry.path.parent))]

    def _only(self, found: list[Entry], place: tuple[str, ...], text: str) -> Entry | None:
        if len(found) > 1:
            found = [entry for entry in found if self._place(entry.path.parent) == place] or found
        if len({entry.path.parent for entry in found}) > 1:
            raise InputError(
                f"{text!r} could be {found[0].path} or {found[1].path}. Name its folder too, or rename one."
            )
        return found[0] if found else None

    def _place(self, folder: Path) -> tuple[str, ...]:
        if folder not in self._places:
            inner = folder.relative_to(self.folder).parts if folder.is_relative_to(self.folder) else ()
            self._places[folder] = tuple(filter(None, map(place_name, inner)))
        return self._places[folder]
