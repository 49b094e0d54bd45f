"""A photo while its labels are being gathered from several files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from burnfed.shared.data import depths
from burnfed.shared.data.groups import id_key
from burnfed.shared.data.labels import PARSERS, Labels, is_stated
from burnfed.shared.data.masks import Masks, decode_mask
from burnfed.shared.data.outlines import Outline, overlap
from burnfed.shared.data.photos import PhotoFacts
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.sample import Region
from burnfed.shared.errors import InputError

# Tools that export one outline in two formats differ along its edge.
_SAME_OUTLINE = 0.8


@dataclass(slots=True, eq=False)
class Entry:
    path: Path
    folder: Path
    facts: PhotoFacts | None = None  # None if the photo cannot be read
    labels: Labels = field(default_factory=Labels)
    masks: Masks = field(default_factory=Masks)
    regions: tuple[Region, ...] = ()
    placed_in: str | None = None  # the part that its folder, or a list of photos, puts it in
    shows_burn: bool = False  # its burn mask is not empty
    model_made: bool = False
    has_draft: bool = False  # one that nobody has confirmed
    sources: dict[str, Path] = field(default_factory=dict)  # the file that gave each label

    @property
    def size(self) -> tuple[int, int]:
        assert self.facts
        return self.facts.size

    def state(self, name: str, value: Any, source: Path) -> None:
        earlier = getattr(self.labels, name)
        if earlier is None:
            self.sources[name] = source
        elif name == "depth" and depths.agree(earlier, value):
            value = depths.deepest(earlier, value)
        elif id_key(str(earlier)) == id_key(str(value)):
            return
        else:
            raise InputError(
                f"{self.path.name} has {name} {value} here, but {earlier} in {self.sources[name]}. "
                "Correct one of them."
            )
        self.labels = replace(self.labels, **{name: value})

    def state_cells(self, cells: Mapping[str, str], source: Path, where: object, problems: Problems) -> None:
        for name, parse in PARSERS.items():
            if is_stated(name, text := cells.get(name, "")):
                with problems.noting(source, self.path, where=where):
                    self.state(name, parse(text), source)

    def add_mask(self, task: str, mask: Path | Outline, source: Path) -> None:
        """The first of two outlines that agree is kept."""
        if task in self.masks:
            pixels = decode_mask(mask) if isinstance(mask, Path) else mask.mask
            if overlap(self.masks[task], pixels) < _SAME_OUTLINE:
                raise InputError(
                    f"{self.path.name} has another {task} outline in {self.sources[task]}. Keep one of them."
                )
            return
        self.sources[task] = source
        if isinstance(mask, Path):
            self.masks = replace(self.masks, paths={**self.masks.paths, task: mask})
        else:
            self.masks = replace(self.masks, drawn={**self.masks.drawn, task: mask})

    def require_size(self, size: tuple[int, ...], what: str) -> None:
        if size != self.size:
            raise InputError(
                f"{what} {size[1]}×{size[0]} pixels, but {self.path.name} is "
                f"{self.size[1]}×{self.size[0]} when upright. Draw on the upright, full-size photo."
            )
