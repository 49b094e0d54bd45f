"""Patients who have withdrawn, and the record of which studies read whose photos."""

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
from burnfed.shared.records import Record
from burnfed.shared.running import read_stored
from burnfed.shared.study.labels import is_used, part_in
from burnfed.shared.study.settings import Study


@dataclass(frozen=True)
class Use:
    study: str
    study_id: str
    part: str
    model: Path | None
    """None where the study gave no model."""


class _Noted(Record):
    study: str
    photos: list[list[str]]
    """For each: its content, its part, then its ids."""


def site_cache(home: Home) -> Cache:
    return Cache(None if home.simulated else home.cache_folder)


def withdrawals(home: Home) -> frozenset[str]:
    """Patient ids, and their photos' contents: a copy under another name is left out too."""
    return read_stored(frozenset[str], _file(home)) or frozenset()


def without_withdrawn(samples: Sequence[Sample], withdrawn: frozenset[str]) -> list[Sample]:
    return [sample for sample in samples if withdrawn.isdisjoint([sample.content, *_ids(sample)])]


def note_use(
    home: Home, study_id: str, study: Study, samples: Sequence[Sample], *, only_test: bool = False
) -> None:
    """Scoring is noted apart, since a study that only scores has trained on nobody."""
    file = home.folder / "uses" / (f"{study_id}.test.json" if only_test else f"{study_id}.json")
    if not file.exists():
        parts = [(sample, part_in(study, sample)) for sample in samples if is_used(sample)]
        photos = [[s.content, part, *_ids(s)] for s, part in parts if part == "test" or not only_test]
        write_json(file, {"study": study.name, "photos": photos}, private=True)


def withdraw(home: Home, patient: str) -> tuple[int, list[Use]]:
    """Leave the patient out from the next request on. Returns their number of photos, and their uses."""
    key, uses = id_key(patient), []
    contents = {sample.content for sample in _present(home) if key in _ids(sample)}
    for file in sorted((home.folder / "uses").glob("*.json"), key=lambda file: file.stat().st_mtime):
        noted, study_id = read_stored(_Noted, file), file.name.partition(".")[0]
        assert noted is not None
        theirs = {content: part for content, part, *ids in noted.photos if key in ids or content in contents}
        contents |= theirs.keys()
        model = home.model_folder(study_id)
        for part in sorted(set(theirs.values())):
            uses.append(Use(noted.study, study_id, part, model if model.exists() else None))
    if not contents and key not in withdrawals(home):
        raise InputError(f"This site has no patient '{patient}'. Give the id as it stands in the labels.")
    write_json(_file(home), sorted({*withdrawals(home), key, *contents}), private=True)
    cache = site_cache(home)
    for folder in filter(Path.exists, map(cache.folder_of, contents)):
        shutil.rmtree(folder)
    return len(contents), list(dict.fromkeys(uses))


def _present(home: Home) -> list[Sample]:
    data = home.settings().data
    try:
        return scan_dataset(data, skip_bad=True).samples
    except InputError as error:
        log.warning("The data cannot be read now, so only earlier studies are searched. %s", error)
        return []


def _ids(sample: Sample) -> list[str]:
    """Where a site has one photo for each patient, the photo's name stands for the patient."""
    names = [sample.patient] if sample.patient else [sample.name, Path(sample.name).stem]
    return sorted({id_key(name) for name in [sample.group, *names]})


def _file(home: Home) -> Path:
    return home.folder / "withdrawn.json"
