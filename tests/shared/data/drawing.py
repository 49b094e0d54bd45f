"""Small data folders for tests."""

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 48, 64


def scene(seed, height=HEIGHT, width=WIDTH):
    """A smooth picture that no other seed's resembles."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def outline(left=8):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[5:30, left : left + 24] = True
    return mask


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(path, **options)
    return path


def make_folder(folder, stems="abc", table=None, seed=0, **outlined):
    """`outlined` maps a mask folder to the stems that it has, as in masks="ab"."""
    for index, stem in enumerate(stems):
        save(scene([seed, index]), folder / "images" / f"{stem}.png")
    for name, own in outlined.items():
        for index, stem in enumerate(own):
            save(outline(index + len(name)), folder / name / f"{stem}.png")
    if table is not None:
        (folder / "labels.csv").write_bytes(table.encode() if isinstance(table, str) else table)
    return folder
