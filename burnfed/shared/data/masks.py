"""Mask pictures as labelling tools save them, turned into booleans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from burnfed.shared.data.outlines import Outline
from burnfed.shared.data.pictures import file_digest, open_picture, turn_upright
from burnfed.shared.errors import InputError

_MAX_CLASS_NUMBER = 31
_SOLID_SIDE_PX = 5


@dataclass(frozen=True, eq=False, repr=False)
class Masks(Mapping[str, np.ndarray]):
    """Task -> H×W bool, for the labelled tasks only. A mask is decoded each time that it is looked up."""

    paths: Mapping[str, Path] = field(default_factory=dict)  # tasks that have a mask picture
    drawn: Mapping[str, Outline] = field(default_factory=dict)  # the other tasks

    def __getitem__(self, task: str) -> np.ndarray:
        return decode_mask(self.paths[task]) if task in self.paths else self.drawn[task].mask

    def __contains__(self, task: object) -> bool:
        return task in self.paths or task in self.drawn

    def __iter__(self) -> Iterator[str]:
        return iter([*self.paths, *self.drawn])

    def __len__(self) -> int:
        return len(self.paths) + len(self.drawn)

    def __repr__(self) -> str:
        return f"Masks({list(self)})"

    def digest(self, task: str) -> str:
        if task in self.drawn:
            return self.drawn[task].digest
        return file_digest(self.paths[task]) if task in self.paths else "unlabelled"


def decode_mask(path: Path) -> np.ndarray:
    with open_picture(path) as picture:
        narrowed = picture.mode in ("RGB", "RGBA") and ";16" in str(getattr(picture, "tile", ""))
        turn_upright(picture)
        codes, levels = _codes_and_levels(picture, path)
        lossy = picture.format in ("JPEG", "HEIF")
    marked = codes != 0
    values = codes[marked]
    if narrowed and not values.size:
        # Pillow keeps the high byte of 16-bit colour, so a 0/1 mask would pass for an empty one.
        raise InputError(f"{path} is in 16-bit colour and reads as empty. Save it as a greyscale PNG.")
    if not values.size or values.min() == values.max():
        return marked
    peak = levels.max()
    numbered = levels.dtype.kind != "f" and peak <= _MAX_CLASS_NUMBER
    if numbered or (not lossy and _has_second_class(codes, values, levels > peak / 2)):
        raise InputError(
            f"{path} marks regions with several values or colours, so it is unclear which is the outline. "
            "Save the outline in white and everything else in black, or say what each value means in "
            f"label-map.txt, in lines such as: mask {_value_name(values.max())} = burn"
        )
    # What is left is a soft edge or compression noise.
    return levels > peak / 2


class Classes(NamedTuple):
    codes: np.ndarray
    values: dict[str, int]  # the code of each class that occurs, by its number or its "red green blue"


def decode_classes(path: Path) -> Classes | None:
    """None for a mask with too many values to be classes."""
    with open_picture(path) as picture:
        turn_upright(picture)
        codes, _ = _codes_and_levels(picture, path)
    present = np.unique(codes[codes != 0])
    if len(present) > _MAX_CLASS_NUMBER:
        return None
    return Classes(codes, {_value_name(code): code for code in present})


def _value_name(code: np.generic) -> str:
    is_colour = code.dtype == np.uint32
    channels = (
        [(int(code.item()) >> shift) & 255 for shift in (16, 8, 0)] if is_colour else [int(code.item())]
    )
    return " ".join(map(str, channels if len(set(channels)) > 1 else channels[:1]))


def _codes_and_levels(picture: Image.Image, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's stored value, 0 for background, and how strongly it is marked."""
    if picture.mode == "P":
        indices = np.asarray(picture)
        palette = np.zeros((256, 3), np.uint8)
        listed = np.reshape(picture.getpalette() or [], (-1, 3))
        palette[: len(listed)] = listed
        used = palette[np.flatnonzero(picture.histogram())]
        if indices.min() == 0 and palette[0].any() and not used.any(axis=1).all():
            raise InputError(
                f"{path} has a palette in which black is not entry 0, so either side could be the outline. "
                "Save it as a greyscale PNG, with the outline in white."
            )
        shades = len(used) > 2 and (used == used[:, :1]).all()
        return indices, palette[indices, 0] if shades else indices != 0
    if len(picture.getbands()) == 1:
        values = np.asarray(picture)
        return values, values
    rgba = np.asarray(picture.convert("RGBA"))
    red, green, blue, alpha = np.moveaxis(rgba, -1, 0)
    levels = np.maximum(np.maximum(red, green), blue)
    codes = (red.astype(np.uint32) << 16) | (green.astype(np.uint32) << 8) | blue
    if alpha.min() == alpha.max() > 0:
        return codes, levels
    if not levels[alpha > 0].any():  # black paint on a clear layer
        return alpha, alpha
    levels = np.ceil(levels * (alpha / np.float32(255))).astype(np.uint8)
    return np.where(levels > 0, codes | (alpha.astype(np.uint32) << 24), 0), levels


def _has_second_class(codes: np.ndarray, values: np.ndarray, outline: np.ndarray) -> bool:
    """Stray values lie along edges; a class fills an area."""
    from scipy.ndimage import minimum_filter  # Slow to import, and most masks never come here.

    distinct, counts = np.unique(values, return_counts=True)
    commonest = distinct[np.argsort(-counts, kind="stable")[:3]]
    areas = [area for value in commonest if (area := minimum_filter(codes == value, _SOLID_SIDE_PX)).any()]
    return len(areas) > 1 or any(not outline[area].all() for area in areas)
