"""The lists that give class numbers their names, in YOLO and mask exports."""

import csv
from pathlib import Path

import yaml

from burnfed.shared.data.problems import Problems
from burnfed.shared.data.table import SEPARATORS
from burnfed.shared.data.text import name_key, read_text
from burnfed.shared.data.vocabulary import BACKGROUND
from burnfed.shared.errors import InputError


class ClassNames:
    def __init__(self, files: list[Path], problems: Problems) -> None:
        self._by_folder: dict[Path, dict[int, str]] = {}
        first_files: dict[Path, Path] = {}
        for file in files:
            with problems.noting(file, skippable=False):
                if not (names := _read(file)):
                    problems.notice("not read: it lists no class names.", file)
                    continue
                first = first_files.setdefault(file.parent, file)
                if self._by_folder.setdefault(file.parent, names) != names:
                    raise InputError(f"{first} and {file} list different classes. Keep one.")

    def above(self, file: Path) -> dict[int, str]:
        """The nearest list in the folders above `file`, or an empty one."""
        return next((self._by_folder[folder] for folder in file.parents if folder in self._by_folder), {})


def _read(file: Path) -> dict[int, str]:
    text, suffix = read_text(file), name_key(file.suffix)
    if suffix == ".csv":
        return _read_pixel_values(text, file)
    if suffix in (".yaml", ".yml"):
        return _read_yaml(text, file)
    return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))


def _read_pixel_values(text: str, file: Path) -> dict[int, str]:
    """Roboflow's list. Passing over it would turn every class of its masks into a burn."""
    for separator in SEPARATORS:
        rows = [row for row in csv.reader(text.splitlines(), delimiter=separator) if len(row) > 1]
        if names := {int(row[0]): row[1].strip() for row in rows if row[0].strip().isdecimal()}:
            return names | {0: BACKGROUND}
    raise InputError(f"{file} names no pixel values. Write it in lines such as: 1, burn")


def _read_yaml(text: str, file: Path) -> dict[int, str]:
    try:
        # This loader builds only text, lists and mappings, so a class named `no` stays a name.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} is not valid YAML ({' '.join(str(error).split())}). Correct it.") from error
    fields = {name_key(key): value for key, value in document.items()} if isinstance(document, dict) else {}
    names = fields.get("names", [])
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not all(k.isdecimal() and isinstance(v, str) for k, v in names.items()):
        raise InputError(f"{file}: names is not a list of classes. Write it like: names: [first, second]")
    return {int(number): name for number, name in names.items()}
