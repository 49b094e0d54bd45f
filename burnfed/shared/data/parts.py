"""Which patients train, which choose the best round, and which test."""

import re
from typing import Literal

from burnfed.shared import seeds

Part = Literal["train", "validation", "test"]
# Development photos train or validate, as the seed draws, but never test.
SuppliedPart = Literal["train", "validation", "test", "development"]

_NAMES: dict[str, Part] = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_NAMES |= dict.fromkeys(("val", "valid", "validation"), "validation")
_FILLER = re.compile(r"data(set)?|sub(?=set)|set|split|images?|instances|annotations?|obj|coco|\d{4}|[\W_]")


def part_named(name: str) -> Part | None:
    """The part that a name such as `valid`, `Training set` or `instances_val2017` stands for."""
    return _NAMES.get(_FILLER.sub("", name.lower()))


def part_of(group: str, seed: int, test_share: float, validation_share: float) -> Part:
    """Decided by the group's name alone, so neither its site nor new data can move a patient."""
    draw = seeds.uniform("part", seed, group)
    if draw < test_share:
        return "test"
    return "validation" if draw >= 1 - validation_share else "train"
