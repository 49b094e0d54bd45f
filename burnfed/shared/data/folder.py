"""Reading data folders into samples, with every fault found before any work starts."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from burnfed.shared.data.duplicates import copy_pairs
from burnfed.shared.data.groups import group_names, id_key, photo_group
from burnfed.shared.data.labels import Labels, read_labels
from burnfed.shared.data.layout import find_layout
from burnfed.shared.data.masks import Masks
from burnfed.shared.data.photos import PhotoFacts, inspect_photo
from burnfed.shared.data.problems import Problems
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.shared.progress import progress

# Each thread may hold a whole photo in memory.
_MAX_THREADS = 8


@dataclass(frozen=True)
class _Entry:
    """A photo with its labels, before any picture is opened."""

    path: Path
    folder: Path
    labels: Labels
    masks: Masks


Folders = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Skipped:
    file: Path
    cause: str


@dataclass(frozen=True)
class Scan:
    samples: list[Sample]
    skipped: list[Skipped]


def scan_dataset(path_or_paths: Folders, skip_bad: bool = False) -> Scan:
    return Scan(read_dataset(path_or_paths, skip_bad), [])


def read_dataset(path_or_paths: Folders, skip_bad: bool = False) -> list[Sample]:
    """The photos of one or several data folders, folder by folder and then by name."""
    given = [path_or_paths] if isinstance(path_or_paths, str | os.PathLike) else list(path_or_paths)
    if not given:
        raise InputError("No data folder was given. Name a folder that holds images/.")
    problems = Problems()
    entries: list[_Entry] = []
    for folder in {os.path.realpath(path): Path(path).absolute() for path in given}.values():
        with problems.noting():
            entries += _list_folder(folder, problems)
    entries = _unify_cases(entries, problems)
    photos = _inspect_all(entries, problems)
    problems.refuse_if_any()
    labelled = [(photo.content, entry.labels) for photo, entry in zip(photos, entries, strict=True)]
    return list(map(_sample, entries, photos, group_names(labelled, copy_pairs(photos))))


def read_photo(path: str | os.PathLike[str]) -> Sample:
    """One loose photo, with no labels."""
    path = Path(path).absolute()
    photo = inspect_photo(path)
    return _sample(_Entry(path, path.parent, Labels(), Masks()), photo, photo_group(photo.content))


def _list_folder(folder: Path, problems: Problems) -> list[_Entry]:
    layout = find_layout(folder, problems)
    labels = dict.fromkeys(layout.photos, Labels())
    if layout.table:
        with problems.noting():
            labels = read_labels(layout.table, layout.photos, problems)
    has_burn_labels = any(labels[stem].depth or "burn" in layout.masks[stem] for stem in layout.photos)
    entries = []
    for stem, path in layout.photos.items():
        role = labels[stem].role or ("hand" if layout.masks[stem] and not has_burn_labels else "burn")
        entries.append(_Entry(path, folder, replace(labels[stem], role=role), Masks(layout.masks[stem])))
    return entries


def _unify_cases(entries: list[_Entry], problems: Problems) -> list[_Entry]:
    """Give each case one spelling, so that its photos can be gathered by equality."""
    spellings: dict[str, str] = {}
    first_with_tbsa: dict[str, _Entry] = {}
    for entry in entries:
        if case := entry.labels.case:
            key = id_key(case)
            spellings[key] = min(spellings.get(key, case), case)
            if entry.labels.tbsa is None:
                continue
            first = first_with_tbsa.setdefault(key, entry)
            if first.labels.tbsa != entry.labels.tbsa:
                problems.append(
                    f"Case {case!r} has tbsa {first.labels.tbsa} for {first.path} "
                    f"but {entry.labels.tbsa} for {entry.path}. "
                    "State the whole case's value, or give different cases different ids."
                )
    return [
        replace(entry, labels=replace(entry.labels, case=spellings.get(id_key(entry.labels.case or ""))))
        for entry in entries
    ]


def _inspect_all(entries: list[_Entry], problems: Problems) -> list[PhotoFacts]:
    photos = []
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))
    try:
        with progress("Checking photos", len(entries)) as advance:
            for photo, found in pool.map(_inspect, entries):
                photos += [photo] if photo else []
                problems += found
                advance()
    finally:
        pool.shutdown(cancel_futures=True)
    return photos


def _inspect(entry: _Entry) -> tuple[PhotoFacts | None, Problems]:
    photo, problems = None, Problems()
    with problems.noting():
        photo = inspect_photo(entry.path)
    burned = entry.labels.depth is not None
    for task, path in entry.masks.paths.items():
        with problems.noting():
            mask = entry.masks[task]
            burned |= task == "burn" and bool(mask.any())
            if photo and mask.shape != photo.size:
                raise InputError(
                    f"{path} is {mask.shape[1]}×{mask.shape[0]} pixels, but {entry.path.name} is "
                    f"{photo.size[1]}×{photo.size[0]} when upright. "
                    "Draw the mask on the upright, full-size photo."
                )
    if burned and entry.labels.role == "hand":
        problems.append(
            f"{entry.path} has role hand, which declares it burn-free, but also a depth or a burn outline. "
            "Set its role to burn, or remove that label."
        )
    return photo, problems


def _sample(entry: _Entry, photo: PhotoFacts, group: str) -> Sample:
    labels = entry.labels
    role = labels.role or "burn"
    # Splits and subgroups compare columns as text, so those that were interpreted hold their meaning.
    columns = {**labels.columns, "image": entry.path.name, "group": group, "role": role}
    columns |= {name: getattr(labels, name) or "" for name in ("depth", "case") if name in columns}
    columns["source"] = columns.get("source") or Path(os.path.normpath(entry.folder)).name
    return Sample(
        name=entry.path.name,
        path=entry.path,
        content=photo.content,
        group=group,
        folder=entry.folder,
        size=photo.size,
        focal_35mm=photo.focal_35mm,
        patient=labels.patient or labels.group,
        depth=labels.depth,
        case=labels.case,
        role=role,
        distance_cm=labels.distance_cm,
        tbsa=labels.tbsa,
        columns=columns,
        masks=entry.masks,
    )
