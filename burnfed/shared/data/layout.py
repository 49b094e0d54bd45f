"""Finding a data folder's files, whatever their letter case."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from burnfed.shared.data.pictures import FORMAT_NAMES, SUFFIXES, unreadable
from burnfed.shared.data.problems import Problems
from burnfed.shared.errors import InputError
from burnfed.shared.progress import log

PHOTO_FOLDER = "images"
MASK_FOLDERS = {"burn": "masks", "hand": "hand", "palm": "palm"}
TABLE = "labels.csv"

_LITTER = {"thumbs.db", ".ds_store", "desktop.ini", "__macosx", "@eadir", ".ipynb_checkpoints"}
_NOTES = {".txt", ".md"}
_TABLES = {".csv", ".tsv", ".xlsx", ".xls", ".ods"}


@dataclass(frozen=True)
class Layout:
    photos: dict[str, Path]  # by the name_key of their stems, as are the masks
    masks: dict[str, dict[str, Path]]  # stem -> task -> file
    table: Path | None


def name_key(name: str) -> str:
    """Equal for names that Windows or macOS would take for the same."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def find_layout(folder: Path, problems: Problems) -> Layout:
    if not folder.is_dir():
        cause = "is a file, not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}. Give the folder that holds {PHOTO_FOLDER}/.")
    entries = _entries(folder)
    photo_folder = _named(entries, PHOTO_FOLDER)
    if photo_folder is None:
        inner = [str(path) for path in entries if path.is_dir() and _named(_entries(path), PHOTO_FOLDER)]
        fix = (
            f"Did you mean {' or '.join(inner[:4])}?"
            if inner
            else f"Put the photos in {folder / PHOTO_FOLDER}."
        )
        raise InputError(f"{folder} has no {PHOTO_FOLDER}/ folder. {fix}")
    photos = _pictures(photo_folder, problems)
    if not photos:
        raise InputError(f"{photo_folder} holds no photos. Put {FORMAT_NAMES} files directly in it.")
    masks: dict[str, dict[str, Path]] = {stem: {} for stem in photos}
    for task, name in MASK_FOLDERS.items():
        if mask_folder := _named(entries, name):
            for stem, path in _pictures(mask_folder, problems).items():
                if stem in photos:
                    masks[stem][task] = path
                else:
                    problems.append(
                        f"{path} has no photo of that name in {photo_folder}. Rename or remove it."
                    )
    table = _named(entries, TABLE)
    _report_unread(entries, table, problems)
    return Layout(photos, masks, table)


def _entries(folder: Path) -> list[Path]:
    try:
        paths = sorted(folder.iterdir(), key=lambda path: (name_key(path.name), path.name))
    except OSError as error:
        raise unreadable(folder, error) from error
    return [p for p in paths if name_key(p.name) not in _LITTER and not p.name.startswith(("._", "~$"))]


def _named(entries: list[Path], name: str) -> Path | None:
    found = [path for path in entries if name_key(path.name) == name]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} have the same name but for letter case. Merge them.")
    return found[0] if found else None


def _pictures(folder: Path, problems: Problems) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in _entries(folder):
        stem, suffix = name_key(path.stem), name_key(path.suffix)
        if path.is_dir():
            problems.append(f"{path} is a subfolder, which is not read. Move its files up, or move it out.")
        elif suffix in _NOTES or (path.name.startswith(".") and suffix not in SUFFIXES):
            log.warning("%s is not a picture, and is not read.", path)
        elif suffix not in SUFFIXES:
            problems.append(f"{path} is not a {FORMAT_NAMES} file. Convert it, or move it out.")
        elif stem in found:
            problems.append(
                f"{found[stem]} and {path.name} share a stem, so labels cannot tell them apart. Rename one."
            )
        else:
            found[stem] = path
    return found


def _report_unread(entries: list[Path], table: Path | None, problems: Problems) -> None:
    known = (PHOTO_FOLDER, *MASK_FOLDERS.values())
    for path in entries:
        if name_key(path.name) in known or path.name.startswith("."):
            continue
        suffix = name_key(path.suffix)
        if table is None and suffix in _TABLES and name_key(path.name).startswith("label"):
            problems.append(f"{path} is not read. Save it as {TABLE}, in CSV format.")
        elif path.is_dir() or suffix in SUFFIXES or (table is None and suffix in _TABLES):
            log.warning("%s is not read: a data folder has %s/ and %s.", path, "/, ".join(known), TABLE)
