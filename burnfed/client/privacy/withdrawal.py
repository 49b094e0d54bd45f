"""Patients who have withdrawn, and the record of which studies read whose photos."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from burnfed.client.home import Home
from burnfed.shared.data.folder import scan_dataset
from burnfed.shared.data.groups import id_key
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.shared.features.cache import Cache
from burnfed.shared.files import write_json
from burnfed.shared.progress import log
from burnfed.shared.study.labels import is_used, part_in
from burnfed.shared.study.settings import Study


@dataclass(frozen=True)
class Use:
    study: str
    study_id: str
    part: str
    model: Path | None
    """None where the study gave no model."""


def site_cache(home: Home) -> Cache:
    return Cache(None if home.settings().simulated else home.folder / "cache")


def withdrawals(home: Home) -> frozenset[str]:
    """Patient ids, and their photos' contents: a copy under another name is left out too."""
    return frozenset(json.loads(_file(home).read_bytes())) if _file(home).exists() else frozenset()


def without_withdrawn(samples: Sequence[Sample], withdrawn: frozenset[str]) -> list[Sample]:
    return [sample for sample in samples if withdrawn.isdisjoint([sample.content, *_ids(sample)])]


def note_use(home: Home, study_id: str, study: Study, samples: Sequence[Sample]) -> None:
    file = home.folder / "uses" / f"{study_id}.json"
    if not file.exists():
        photos = [
            [sample.content, part_in(study, sample), *_ids(sample)] for sample in samples if is_used(sample)
        ]
        write_json(file, {"study": study.name, "photos": photos}, private=True)


def withdraw(home: Home, patient: str) -> tuple[int, list[Use]]:
    """Leave the patient out from the next request on. Returns their number of photos, and their uses."""
    key, uses = id_key(patient), []
    contents = {sample.content for sample in _present(home) if key in _ids(sample)}
    for file in sorted((home.folder / "uses").glob("*.json"), key=lambda file: file.stat().st_mtime):
        noted = json.loads(file.read_bytes())
        theirs = {
            content: part for content, part, *ids in noted["photos"] if key in ids or content in contents
        }
        contents |= theirs.keys()
        model = home.model_folder(file.stem)
        for part in sorted(set(theirs.values())):
            uses.append(Use(noted["study"], file.stem, part, model if model.exists() else None))
    if not contents and key not in withdrawals(home):
        raise InputError(f"This site has no patient '{patient}'. Give the id as it stands in the labels.")
    write_json(_file(home), sorted({*withdrawals(home), key, *contents}), private=True)
    cache = site_cache(home)
    for folder in filter(Path.exists, map(cache.folder_of, contents)):
        shutil.rmtree(folder)
    return len(contents), uses


def _present(home: Home) -> list[Sample]:
    try:
        return scan_dataset(home.settings().data, skip_bad=True).samples
    except InputError as error:
        log.warning("The data cannot be read now, so only earlier studies are searched. %s", error)
        return []


def _ids(sample: Sample) -> list[str]:
    """Where a site has one photo for each patient, the photo's name stands for the patient."""
    names = [sample.patient] if sample.patient else [sample.name, Path(sample.name).stem]
    return sorted({id_key(name) for name in [sample.group, *names]})


def _file(home: Home) -> Path:
    return home.folder / "withdrawn.json"
