"""Phantom cases as a data folder."""

import csv
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import ExifTags, Image

from burnfed.shared.data.sample import PHANTOM_SOURCE
from burnfed.shared.errors import BurnfedError, InputError
from burnfed.shared.files import new_folder
from burnfed.shared.progress import progress
from burnfed.simulation.phantoms.case import Case, Shot, draw_case, shoot_burn, shoot_hand

_MASK_FOLDERS = {"burn": "masks", "hand": "hand", "palm": "palm"}
_MAX_THREADS = 8

_Row = dict[str, object]


def write_phantoms(out: Path, cases: int, seed: int = 0, sites: int = 4) -> None:
    """Render `cases` patients of `sites` hospitals. A seed's first cases do not depend on `cases`."""
    if cases < 1 or sites < 1:
        raise InputError(f"Cannot render {cases} cases for {sites} sites. Ask for at least 1 of each.")
    try:
        with new_folder(out) as folder:
            for name in ("images", *_MASK_FOLDERS.values()):
                (folder / name).mkdir()
            _write_labels(folder / "labels.csv", _write_cases(folder, cases, seed, sites))
    except OSError as error:
        raise BurnfedError(
            f"Cannot write {out}: {error.strerror or error}. Fix that and run again."
        ) from error


def save_photo(shot: Shot, path: Path) -> Path:
    """As a JPEG that records its focal length."""
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = shot.scene.camera.focal_35mm
    Image.fromarray(shot.photo.image).save(path, quality=90, exif=exif)
    return path


def _write_cases(folder: Path, cases: int, seed: int, sites: int) -> list[_Row]:
    rows: list[_Row] = []
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
    try:
        with progress("Rendering phantoms", cases) as advance:
            for new in pool.map(
                lambda index: _write_case(folder, draw_case(seed, index, sites)), range(cases)
            ):
                rows += new
                advance()
    finally:
        # Ctrl-C waits only for the cases already begun.
        pool.shutdown(cancel_futures=True)
    return rows


def _write_case(folder: Path, case: Case) -> list[_Row]:
    shots = {f"{case.name}-burn{n + 1}": shoot_burn(case, n) for n in range(len(case.burn_percents))}
    shots[f"{case.name}-hand"] = shoot_hand(case)
    for stem, shot in shots.items():
        save_photo(shot, folder / "images" / f"{stem}.jpg")
        for name, mask in shot.photo.masks.items():
            Image.fromarray(mask).save(folder / _MASK_FOLDERS[name] / f"{stem}.png")
    return [_row(f"{stem}.jpg", case, shot) for stem, shot in shots.items()]


def _row(image: str, case: Case, shot: Shot) -> _Row:
    is_burn = "burn" in shot.photo.masks
    pose = "tilted" if case.tilted else "square-on"
    return {
        "image": image,
        "depth": case.depth if is_burn else "",
        "patient": f"patient-{case.name}",
        "case": f"case-{case.name}",
        "role": "burn" if is_burn else "hand",
        "distance_cm": shot.scene.pose.distance_cm,
        "tbsa": f"{case.tbsa:.3f}",
        "source": PHANTOM_SOURCE,
        "site": case.hospital.name,
        "skin_tone": case.skin.tone,
        "surface": "curved" if case.curved else "flat",
        "pose": pose,
        "geometry": "curved" if case.curved else f"flat {pose}",
    }


def _write_labels(path: Path, rows: list[_Row]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
