"""What is stated about a photo, and what the cells of a labels table mean."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from burnfed.shared.data.parts import part_named
from burnfed.shared.data.sample import Role
from burnfed.shared.errors import InputError

# A written site may have no validation photo, and its training photos must not be drawn on for that.
TRAIN_ONLY = "train-only"

_MIN_DISTANCE_CM, _MAX_DISTANCE_CM = 3, 1000
_NOT_STATED = {"", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "unknown"}


@dataclass(frozen=True, slots=True)
class Labels:
    patient: str | None = None
    group: str | None = None
    case: str | None = None
    depth: str | None = None
    role: Role | None = None
    distance_cm: float | None = None
    tbsa: float | None = None
    part: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


def is_stated(column: str, text: str) -> bool:
    # NA may be someone's initials, and linking strangers is safer than splitting a patient.
    return text.lower() not in _NOT_STATED or (text.lower() == "na" and column in ("patient", "group"))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _parse_role(text: str) -> str:
    role = _plain(text).rstrip(".")
    if role not in ("burn", "hand"):
        raise InputError(f"role {text!r} is not known. Write burn, or hand for an unburned reference hand.")
    return role


def _parse_part(text: str) -> str:
    if text in (TRAIN_ONLY, "development"):
        return text
    if part := part_named(text):
        return part
    raise InputError(
        f"part {text!r} is not train, validation or test. If the column holds something else, rename it."
    )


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


# Depth is not here, since its meaning depends on the folder's label map.
PARSERS: dict[str, Callable[[str], object]] = {
    "patient": str,
    "group": str,
    "case": str,
    "role": _parse_role,
    "distance_cm": _parse_distance_cm,
    "tbsa": _parse_tbsa,
    "part": _parse_part,
}
