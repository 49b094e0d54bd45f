"""The photos and labels that a site had when a study began. Later changes wait for the next study."""

import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from burnfed.client.home import Home, SiteSettings
from burnfed.shared.data.folder import read_dataset
from burnfed.shared.data.freezing import copy_labels
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_atomically
from burnfed.shared.progress import log

_SAMPLES = TypeAdapter(list[Sample])
_FILE = "photos.json"
_LABELS = "labels"
_LAPSED = "lapsed"
_KEEP_UNUSED_S = 90 * 86_400


def save_snapshot(samples: Sequence[Sample], folder: Path) -> None:
    write_atomically(folder / _FILE, _SAMPLES.dump_json(list(samples)), private=True)


def frozen_samples(home: Home, study_id: str) -> list[Sample]:
    folder = home.study_folder(study_id)
    if (folder / _FILE).exists():
        (folder / _FILE).touch()
    elif (folder / _LAPSED).exists():
        raise InputError(
            "This study lay unused for 90 days, so its labels are no longer kept. Start a new run."
        )
    else:
        _clear_old_snapshots(home, folder.parent)
        samples = scan(home.settings())
        save_snapshot(copy_labels(samples, folder / _LABELS), folder)
        log.info("Study %s has begun. The data has %s.", study_id[:8], amount_of(samples))
    return _SAMPLES.validate_json((folder / _FILE).read_bytes())


def scan(settings: SiteSettings) -> list[Sample]:
    """The site's data as it is now. Without patient ids, one patient could both train and test a model."""
    samples = read_dataset(settings.data, skip_bad=settings.skip_bad)
    nameless = [sample for sample in samples if not sample.patient]
    if nameless and not settings.one_photo_per_patient:
        raise InputError(
            f"{len(nameless)} of {len(samples)} photos have no patient id, such as {nameless[0].path}. "
            "Fill in a `patient` column in labels.csv (any code that is the same for one person), "
            "or, if no patient has two photos, join with --one-photo-per-patient."
        )
    return samples


def amount_of(samples: Sequence[Sample]) -> str:
    return f"{len(samples):,} photos of {len({sample.group for sample in samples}):,} patients"


def _clear_old_snapshots(home: Home, studies: Path) -> None:
    """Those of finished studies, and of abandoned ones, which may then never resume on other data."""
    for file in list(studies.glob(f"*/{_FILE}")):
        folder = file.parent
        if not home.model_folder(folder.name).exists():
            if time.time() - file.stat().st_mtime < _KEEP_UNUSED_S:
                continue
            (folder / _LAPSED).touch()
        file.unlink()
        shutil.rmtree(folder / _LABELS, ignore_errors=True)
