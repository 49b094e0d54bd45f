"""Which patients train, which choose the best round, and which test."""

from typing import Literal

from burnfed.shared import seeds

Part = Literal["train", "validation", "test"]


def part_of(group: str, seed: int, test_share: float, validation_share: float) -> Part:
    """Decided by the group's name alone, so neither its site nor new data can move a patient."""
    draw = seeds.uniform("part", seed, group)
    if draw < test_share:
        return "test"
    return "validation" if draw >= 1 - validation_share else "train"
