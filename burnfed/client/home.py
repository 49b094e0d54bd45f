"""A site's folder. All of its state lives here, so a process may stop or move at any moment."""

import json
from dataclasses import dataclass
from pathlib import Path

from burnfed.shared.errors import InputError
from burnfed.shared.files import write_json
from burnfed.shared.records import Record
from burnfed.shared.study.files import validate

FORMAT_VERSION = 1


class SiteSettings(Record):
    format_version: int = FORMAT_VERSION
    name: str
    data: tuple[Path, ...] = ()
    one_photo_per_patient: bool = False
    simulated: bool = False
    """A simulated site is handed its photos, and shares the researcher's cache."""


@dataclass(frozen=True)
class Home:
    folder: Path

    @property
    def settings_file(self) -> Path:
        return self.folder / "site.json"

    def settings(self) -> SiteSettings:
        try:
            stored = json.loads(self.settings_file.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{self.settings_file} is missing or damaged. Check --home.") from error
        return validate(SiteSettings, stored, self.settings_file)

    def save_settings(self, settings: SiteSettings) -> None:
        write_json(self.settings_file, settings.model_dump(mode="json"))

    def study_folder(self, study_id: str) -> Path:
        return self.folder / "studies" / study_id

    def model_folder(self, study_id: str) -> Path:
        return self.folder / "models" / study_id
