"""Writing virtual hospitals as data folders that read back as they were."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from burnfed.shared.data.layout import MASK_FOLDERS, PHOTO_FOLDER, TABLE, name_key
from burnfed.shared.data.sample import Sample
from burnfed.shared.data.table import format_table
from burnfed.shared.errors import BurnfedError
from burnfed.shared.files import new_folder
from burnfed.shared.progress import progress


def write_sites(sites: Mapping[str, Sequence[Sample]], out: Path) -> None:
    """Write each site as the data folder `out/NAME`. Either all of them appear or none does."""
    try:
        with new_folder(out) as draft, progress("Copying photos", sum(map(len, sites.values()))) as advance:
            for site, samples in sites.items():
                rows = []
                for sample, stem in zip(samples, _distinct_stems(samples), strict=True):
                    _copy(sample.path, draft / site / PHOTO_FOLDER, stem)
                    for task, path in sample.masks.paths.items():
                        _copy(path, draft / site / MASK_FOLDERS[task], stem)
                    rows.append(_row(sample, stem))
                    advance()
                names = list(dict.fromkeys(name for row in rows for name in row))
                (draft / site / TABLE).write_bytes(format_table(names, rows))
    except OSError as error:
        raise BurnfedError(f"Cannot write {out}: {error}. Fix that and run again.") from error


def _distinct_stems(samples: Sequence[Sample]) -> list[str]:
    """The first photo with a stem keeps it. Others get a number that no photo's own name has."""
    own = {name_key(sample.path.stem) for sample in samples}
    taken: set[str] = set()
    stems = []
    for sample in samples:
        stem, number = sample.path.stem, 1
        while name_key(stem) in taken or (number > 1 and name_key(stem) in own):
            number += 1
            stem = f"{sample.path.stem}-{number}"
        taken.add(name_key(stem))
        stems.append(stem)
    return stems


def _copy(path: Path, folder: Path, stem: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, folder / f"{stem}{path.suffix}")


def _row(sample: Sample, stem: str) -> dict[str, str]:
    resolved = {"image": f"{stem}{sample.path.suffix}".strip(), "group": sample.group, "role": sample.role}
    return resolved | {name: text for name, text in sample.columns.items() if name not in resolved}
