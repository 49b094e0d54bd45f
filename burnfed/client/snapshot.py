"""The photos and labels that a site had when a study began. Later changes wait for the next study."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from burnfed.client.home import Home
from burnfed.shared.data.folder import read_dataset
from burnfed.shared.data.sample import Sample
from burnfed.shared.files import write_atomically

_SAMPLES = TypeAdapter(list[Sample])
_FILE = "photos.json"


def save_snapshot(samples: Sequence[Sample], folder: Path) -> None:
    write_atomically(folder / _FILE, _SAMPLES.dump_json(list(samples)), private=True)


def frozen_samples(home: Home, study_id: str) -> list[Sample]:
    folder = home.study_folder(study_id)
    if not (folder / _FILE).exists():
        save_snapshot(read_dataset(home.settings().data), folder)
    return _SAMPLES.validate_json((folder / _FILE).read_bytes())
