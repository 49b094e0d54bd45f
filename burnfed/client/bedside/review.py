"""A visit together with the page's form: the figures that follow from both."""

import re
from dataclasses import dataclass, replace
from typing import Any

from burnfed.client.bedside.visit import Upload, Viewing, Visit
from burnfed.shared.assessment.conditions import Conditions
from burnfed.shared.assessment.measure import measure
from burnfed.shared.assessment.result import Assessment
from burnfed.shared.assessment.sighting import Sighting
from burnfed.shared.clinical.fluids import Childhood, FluidPlan, plan_fluids
from burnfed.shared.errors import InputError
from burnfed.shared.lazy import cached_property


@dataclass(frozen=True)
class Review:
    visit: Visit
    viewing: Viewing
    form: dict[str, Any]
    """By field. A burn photo's own fields end in its place, as in "region-0"."""

    def sightings(self, upload: Upload) -> list[Sighting]:
        """What the page shows of an upload: its burn, its hand, or both."""
        if upload.refusal:
            return []
        tasks = [] if upload.is_hand else ["burn"]
        if upload.is_hand or self.viewing.scale == "hand-in-photo":
            tasks.append(self.viewing.rule)
        return [upload.pictures[task].seen for task in tasks]

    @cached_property
    def outcome(self) -> Assessment | str:
        """The figures, or the reason why there are none."""
        try:
            return self._measure()
        except InputError as error:
            return str(error)

    @property
    def assessment(self) -> Assessment | None:
        return self.outcome if isinstance(self.outcome, Assessment) else None

    def fluids(self, childhood: Childhood) -> FluidPlan:
        tbsa, weight_kg, age_years, hours = map(self.number, ("tbsa", "weight", "age", "hours"))
        if tbsa is None or weight_kg is None or age_years is None or hours is None:
            raise InputError("Fluids need the weight, the age and the hours since the injury.")
        return plan_fluids(tbsa, weight_kg, age_years, hours, self.number("given") or 0, childhood=childhood)

    def number(self, name: str) -> float | None:
        """A decimal comma is read, but "1,500" and "1.500" could each be a thousand times the other."""
        text = (self.form[name] or "").strip()
        if text and not re.fullmatch(r"\d+[.,]?|\d*[.,]\d{1,2}", text):
            raise InputError(f"'{text}' is not a plain number. Type digits, with at most two decimals.")
        return float(text.replace(",", ".")) if text else None

    def _measure(self) -> Assessment:
        uploads, scale = self.visit.uploads(self.viewing), self.viewing.scale
        if refusals := [upload.refusal for upload in uploads if upload.refusal]:
            raise InputError(" ".join(refusals))
        if not self.visit.burns:
            raise InputError("Add a photo of each burn.")
        if scale == "hand-photo" and self.visit.hand is None:
            raise InputError("Add a photo of the patient's open hand, palm side up.")
        if scale == "marker" and self.number("marker") is None:
            raise InputError("Give the side of the marker's black square.")
        seen = [sighting for upload in uploads for sighting in self.sightings(upload)]
        burns = [
            replace(burn, stated_depth=self.form[name] or None)
            for burn, name in zip([s for s in seen if s.task == "burn"], self._names("depth"), strict=True)
        ]
        hands = [sighting for sighting in seen if sighting.task != "burn"]
        return measure(self.viewing.model.card, burns, hands, self._conditions())

    def _conditions(self) -> Conditions:
        form, scale = self.form, self.viewing.scale
        return Conditions(
            distance_cm=list(map(self.number, self._names("distance"))),
            hand_distance_cm=self.number("hand-distance") if scale == "hand-photo" else None,
            same_distance=scale == "hand-photo" and form["same-distance"],
            hand_in_photo=scale == "hand-in-photo",
            palm=self.viewing.rule == "palm",
            marker_cm=self.number("marker") if scale == "marker" else None,
            height_cm=self.number("height"),
            weight_kg=self.number("weight"),
            age_years=self.number("age"),
            region=[form[name] for name in self._names("region")],
            circumference_cm=list(map(self.number, self._names("circumference"))),
        )

    def _names(self, field: str) -> list[str]:
        return [f"{field}-{place}" for place in self.visit.burns]
