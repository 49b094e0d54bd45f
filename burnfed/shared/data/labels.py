"""What the cells of a labels table mean, and which photo each row is about."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from burnfed.shared.data.layout import name_key
from burnfed.shared.data.pictures import SUFFIXES
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.sample import DEPTHS, Role
from burnfed.shared.data.table import read_table
from burnfed.shared.errors import InputError
from burnfed.shared.progress import log

_MIN_DISTANCE_CM, _MAX_DISTANCE_CM = 3, 1000
_NOT_STATED = {"", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}
# Whole labels, less spaces, punctuation and the words in _FILLER.
_DEPTH_SYNONYMS = {
    "first": "first 1st i superficial epidermal erythema",
    "second": "second 2nd ii partial dermal",
    "superficial-partial": "superficialpartial superficialdermal iia 2a superficialsecond secondsuperficial "
    "superficial2nd 2ndsuperficial",
    "deep-partial": "deeppartial deepdermal iib 2b deepsecond seconddeep deep2nd 2nddeep",
    "third": "third 3rd iii full fourth 4th iv",
}
_DEPTH_OF = {word: depth for depth, words in _DEPTH_SYNONYMS.items() for word in words.split()}
_DEPTH_OF_DEGREE = {"1": "first", "2": "second", "3": "third", "4": "third"}
_FILLER = re.compile(r"degree|thickness|burns?|grade|[\s_\-–.,()°]")


@dataclass(frozen=True)
class Labels:
    patient: str | None = None
    group: str | None = None
    case: str | None = None
    depth: str | None = None
    role: Role | None = None
    distance_cm: float | None = None
    tbsa: float | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


def read_labels(table: Path, photos: Mapping[str, Path], problems: Problems) -> dict[str, Labels]:
    """The labels of every photo, by the keys of `photos`."""
    rows = read_table(table, problems)
    found: dict[str, tuple[int, Labels]] = {}
    for row in rows:
        where = f"{table}, line {row.line}"
        labels = _parse(row.cells, where, problems)
        with problems.noting(where):
            stem = _photo_named(row.cells["image"], photos)
            line, earlier = found.setdefault(stem, (row.line, labels))
            if _meaning(earlier) != _meaning(labels):
                raise InputError(f"{photos[stem].name} has other labels on line {line}. Keep one row.")
    if unlisted := [path.name for stem, path in photos.items() if stem not in found]:
        log.warning("%s has no row for %d of the photos, such as %s.", table, len(unlisted), unlisted[0])
    blank = Labels(columns=dict.fromkeys(rows[0].cells if rows else (), ""))
    for name in blank.columns:
        if name.startswith("distance") and "distance_cm" not in blank.columns:
            log.warning("%s: column %r is not used for scale. Give centimetres in distance_cm.", table, name)
    return {stem: found[stem][1] if stem in found else blank for stem in photos}


def parse_depth(text: str) -> str:
    plain = _plain(text.replace("º", "°"))
    # Without its dash, the range I-II would spell III.
    is_range = re.search(r"\b[iv]+ +[iv]+[ab]?\b", _FILLER.sub(" ", plain))
    word = "" if is_range else _FILLER.sub("", plain)
    if word in _DEPTH_OF:
        return _DEPTH_OF[word]
    if word in _DEPTH_OF_DEGREE and re.search("degree|°", plain):
        return _DEPTH_OF_DEGREE[word]
    cause = "is a bare number, which could count from 0 or from 1" if word.isdigit() else "is not known"
    raise InputError(f"depth {text!r} {cause}. Write one of {', '.join(DEPTHS)}, or leave it empty.")


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _parse_role(text: str) -> str:
    role = _plain(text).rstrip(".")
    if role not in ("burn", "hand"):
        raise InputError(f"role {text!r} is not known. Write burn, or hand for an unburned reference hand.")
    return role


def _parse_distance_cm(text: str) -> float:
    return _parse_number("distance_cm", text, "cm", _MIN_DISTANCE_CM, _MAX_DISTANCE_CM)


def _parse_tbsa(text: str) -> float:
    return _parse_number("tbsa", text, "%", 0, 100)


def _parse_number(column: str, text: str, unit: str, low: float, high: float) -> float:
    # Neither range reaches where a comma could separate thousands.
    digits = _plain(text).removesuffix(unit).strip().replace(",", ".")
    if re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", digits) and low <= float(digits) <= high:
        return float(digits)
    raise InputError(
        f"{column} {text!r} is not a number from {low} to {high} {unit}. Correct it, or leave it empty."
    )


_PARSERS: dict[str, Callable[[str], object]] = {
    "patient": str,
    "group": str,
    "case": str,
    "depth": parse_depth,
    "role": _parse_role,
    "distance_cm": _parse_distance_cm,
    "tbsa": _parse_tbsa,
}


def _parse(cells: Mapping[str, str], where: str, problems: Problems) -> Labels:
    values: dict[str, Any] = {}
    for column, parser in _PARSERS.items():
        text = cells.get(column, "")
        # NA may be someone's initials, and linking strangers is safer than splitting a patient.
        if text.lower() not in _NOT_STATED or (text.lower() == "na" and column in ("patient", "group")):
            with problems.noting(where):
                values[column] = parser(text)
    return Labels(**values, columns=cells)


def _meaning(labels: Labels) -> list[str]:
    others = [text for name, text in labels.columns.items() if name != "image" and name not in _PARSERS]
    return [name_key(str(value)) for value in (*(getattr(labels, name) for name in _PARSERS), *others)]


def _photo_named(text: str, photos: Mapping[str, Path]) -> str:
    if not text:
        raise InputError("the image cell is empty. Name the photo, or remove the row.")
    # A Windows path splits at either slash.
    name = PureWindowsPath(name_key(text))
    stem = name_key(name.stem)
    if stem in photos and name_key(photos[stem].name) == name.name:
        return stem
    if name.name in photos:
        return name.name
    if stem in photos and name.suffix in SUFFIXES:
        return stem
    raise InputError(f"there is no photo {text!r} in images/. Correct the name, or remove the row.")
