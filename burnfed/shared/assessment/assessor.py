"""The model that `burnfed.load_model` returns."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from burnfed.shared.assessment.conditions import Conditions
from burnfed.shared.assessment.measure import measure
from burnfed.shared.assessment.result import Assessment
from burnfed.shared.assessment.sighting import Sighting, see_burn, see_hand, see_hand_beside
from burnfed.shared.bundle.model import Model
from burnfed.shared.bundle.storage import load_bundle
from burnfed.shared.hardware import on_every_core

File = str | PathLike[str]


def load_model(path: File) -> "Assessor":
    """Open a model folder, or the model of a run folder."""
    return Assessor(load_bundle(Path(path)), Path(path).resolve())


class Assessor(Model):
    def assess(
        self, photos: File | Sequence[File], hand: File | None = None, **conditions: Any
    ) -> Assessment:
        """Assess one patient's burn photos. `conditions` are the fields of `Conditions`. Nothing is stored.

        Where no figure can be trusted, an InputError gives the reason.
        """
        stated = Conditions(**conditions)
        paths = [Path(photos)] if isinstance(photos, str | PathLike) else list(map(Path, photos))
        method = stated.method(len(paths), hand is not None)

        def see(job: tuple[Path, bool]) -> list[Sighting]:
            path, is_hand = job
            if is_hand:
                return [see_hand(self, path, stated.rule)]
            burn = see_burn(self, path, with_marker=method == "marker")
            return [burn, see_hand_beside(self, burn, stated.rule)] if stated.hand_in_photo else [burn]

        jobs = [(path, False) for path in paths] + ([] if hand is None else [(Path(hand), True)])
        seen = [sighting for sightings in on_every_core(see, jobs) for sighting in sightings]
        burns, hands = [s for s in seen if s.task == "burn"], [s for s in seen if s.task != "burn"]
        return measure(self.card, burns, hands, stated)
