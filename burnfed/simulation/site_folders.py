"""Writing virtual hospitals as data folders that read back as they were."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from burnfed.shared.data.folder import Skipped
from burnfed.shared.data.labelme_writing import exact_document
from burnfed.shared.data.labels import TRAIN_ONLY
from burnfed.shared.data.layout import MASK_FOLDERS, PHOTO_FOLDER, TABLE
from burnfed.shared.data.pictures import open_bytes, photo_name, stem_of
from burnfed.shared.data.sample import Sample
from burnfed.shared.data.table import format_table
from burnfed.shared.errors import BurnfedError
from burnfed.shared.files import new_folder
from burnfed.shared.progress import progress


def write_sites(sites: Mapping[str, Sequence[Sample]], out: Path, skipped: Sequence[Skipped] = ()) -> None:
    """Write each site as the data folder `out/NAME`. Either all of them appear or none does."""
    try:
        with new_folder(out) as draft, progress("Copying photos", sum(map(len, sites.values()))) as advance:
            for site, samples in sites.items():
                validates = any(sample.part == "validation" for sample in samples)
                rows = []
                for sample, name in zip(samples, _distinct_names(samples), strict=True):
                    _write_sample(sample, draft / site, name)
                    rows.append(_row(sample, name, validates))
                    advance()
                names = list(dict.fromkeys(name for row in rows for name in row))
                (draft / site / TABLE).write_bytes(format_table(names, rows))
            if skipped:
                rows = [{"file": str(one.file), "cause": one.cause} for one in skipped]
                (draft / "skipped.csv").write_bytes(format_table(["file", "cause"], rows))
    except OSError as error:
        raise BurnfedError(f"Cannot write {out}: {error}. Fix that and run again.") from error


def _distinct_names(samples: Sequence[Sample]) -> list[Path]:
    """The first photo with a stem keeps it. Others get a number that no photo's own name has."""
    given = [photo_name(sample.path) for sample in samples]
    own = set(map(stem_of, given))
    numbers: dict[str, int] = {}
    names = []
    for first in given:
        name, stem = first, stem_of(first)
        while stem in numbers and stem_of(name) in own:
            numbers[stem] += 1
            name = first.with_stem(f"{first.stem}-{numbers[stem]}")
        numbers.setdefault(stem, 1)
        own.add(stem_of(name))
        names.append(name)
    return names


def _write_sample(sample: Sample, site: Path, name: Path) -> None:
    _copy(sample.path, site / PHOTO_FOLDER / name)
    for task, path in sample.masks.paths.items():
        _copy(path, site / MASK_FOLDERS[task] / name.with_suffix(path.suffix))
    if sample.masks.drawn or sample.model_made:
        document = json.dumps(exact_document(sample, name.name))
        (site / PHOTO_FOLDER / name.with_suffix(".json")).write_text(document, "utf-8")


def _copy(path: Path, to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    with open_bytes(path) as source, to.open("wb") as target:
        shutil.copyfileobj(source, target)


def _row(sample: Sample, name: Path, site_validates: bool) -> dict[str, str]:
    resolved = {"image": name.name.strip(), "group": sample.group, "role": sample.role}
    if sample.part:
        resolved["part"] = TRAIN_ONLY if sample.part == "train" and not site_validates else sample.part
    return resolved | {name: text for name, text in sample.columns.items() if name not in resolved}
