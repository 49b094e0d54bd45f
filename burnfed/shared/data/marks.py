"""Turning a file's labelled shapes into a photo's masks, regions and depth."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from burnfed.shared.data.depths import DEPTHS, deepest
from burnfed.shared.data.entry import Entry
from burnfed.shared.data.outlines import Outline, Shape, bitmap_shapes, draw_shapes
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.sample import Region
from burnfed.shared.data.vocabulary import ABSENT, BACKGROUND
from burnfed.shared.tasks import OUTLINE_TASKS


class Mark(NamedTuple):
    meaning: str
    shape: Shape | None = None  # None for a box, which tells the depth but is no outline
    instance: Hashable = None  # shared by the shapes of one region


def add_marks(entry: Entry, marks: Iterable[Mark], source: Path, problems: Problems) -> None:
    marks = list(marks)
    if stated := [mark.meaning for mark in marks if mark.meaning in DEPTHS]:
        entry.state("depth", deepest(*stated), source)
    for task in OUTLINE_TASKS:
        own = [
            i for i, mark in enumerate(marks) if task == ("burn" if mark.meaning in DEPTHS else mark.meaning)
        ]
        if not own:
            # A shape labelled so says nothing of the rest of the photo.
            if any(ABSENT.get(mark.meaning) == task and not mark.shape for mark in marks):
                entry.add_mask(task, Outline.of([], entry.size), source)
        elif not all(marks[i].shape for i in own):
            problems.notice("has boxes, which can give a depth but never an outline.", source)
        else:
            shapes = {i: _uncovered(marks, i, entry.size) for i in own}
            outline = Outline.of((shape for i in own for shape in shapes[i]), entry.size)
            is_first = task not in entry.masks
            entry.add_mask(task, outline, source)
            if task == "burn" and is_first:
                entry.shows_burn = True
                entry.regions = _regions(marks, shapes, entry.size)


def _uncovered(marks: list[Mark], index: int, size: tuple[int, int]) -> list[Shape]:
    """As in LabelMe's export, a background shape cuts a hole in those drawn before it."""
    shape = marks[index].shape
    assert shape
    holes = [mark.shape for mark in marks[index:] if mark.meaning == BACKGROUND and mark.shape]
    if not holes:
        return [shape]
    return bitmap_shapes(np.greater(draw_shapes([shape], size), draw_shapes(holes, size)))


def _regions(marks: list[Mark], shapes: dict[int, list[Shape]], size: tuple[int, int]) -> tuple[Region, ...]:
    members: dict[tuple[str, Hashable], list[Shape]] = defaultdict(list)
    for index, own in shapes.items():
        meaning, _, instance = marks[index]
        if meaning in DEPTHS and own:
            members[meaning, ("alone", index) if instance is None else instance] += own
    regions = (Region(depth, Outline.of(own, size)) for (depth, _), own in members.items())
    return tuple(sorted(regions, key=lambda region: DEPTHS.index(region.depth)))
