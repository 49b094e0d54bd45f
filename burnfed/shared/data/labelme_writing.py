"""Writing outlines as LabelMe files that people can edit and burnfed can read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from burnfed.shared.data.outlines import Shape
from burnfed.shared.data.tracing import trace_polygons

MODEL_MADE, CONFIRMED = "model-made", "confirmed"


def labelme_document(
    photo_name: str,
    size: tuple[int, int],
    outlines: Mapping[str, np.ndarray],
    *,
    depth: str | None = None,
    flags: Mapping[str, bool],
    patient: str | None = None,
    case: str | None = None,
    role: str | None = None,
    distance_cm: float | None = None,
) -> dict[str, Any]:
    """`size` is the upright height and width. `photo_name` is the photo's path from the file's folder."""
    shapes, own_flags = [], dict(flags)
    if own_flags.get(MODEL_MADE):
        own_flags.setdefault(CONFIRMED, False)  # LabelMe shows a box to tick for each flag.
    for task, mask in outlines.items():
        if mask.shape != tuple(size):
            raise ValueError(f"the {task} outline has shape {mask.shape}, but the photo {size}")
        label = depth if task == "burn" and depth else task
        shapes += [labelme_shape(label, polygon) for polygon in trace_polygons(mask)]
        if not mask.any():
            own_flags[f"no-{task}"] = True
    if depth and not any(shape["label"] == depth for shape in shapes):
        own_flags[depth] = True
    stated = {"patient": patient, "case": case, "role": role, "distance_cm": distance_cm}
    return {
        "version": "5.5.0",
        "flags": own_flags,
        "shapes": shapes,
        "imagePath": photo_name,
        "imageData": None,
        "imageHeight": int(size[0]),
        "imageWidth": int(size[1]),
    } | {name: value for name, value in stated.items() if value is not None}


def labelme_shape(label: str, shape: Shape, group_id: int | None = None) -> dict[str, Any]:
    return {
        "label": label,
        "points": shape.points,
        "group_id": group_id,
        "description": "",
        "shape_type": shape.kind,
        "flags": {},
        "mask": shape.bitmap,
    }


def training_place(folder: Path) -> Path:
    """The directory of a data folder in which a new photo and its LabelMe file are read."""
    return folder / "images"
