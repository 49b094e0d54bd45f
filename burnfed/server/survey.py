"""The coordinator's half of the survey: what the sites hold together, and so what can be trained."""

import math

import numpy as np

from burnfed.server.federation import Federation
from burnfed.server.forest import too_few_photos
from burnfed.shared.accounting import survey_release
from burnfed.shared.bundle.contents import Origin
from burnfed.shared.classes import class_names
from burnfed.shared.protocol.outcomes import EXPLANATIONS
from burnfed.shared.protocol.question import Sum
from burnfed.shared.protocol.stages import PARTS, SITTING_OUT_RULES, Survey
from burnfed.shared.records import Record
from burnfed.shared.study.settings import Study
from burnfed.shared.tasks import OUTLINE_TASKS, TASKS, Task


class Amount(Record):
    """By part: train, validation and test."""

    patients: dict[str, int]
    photos: dict[str, int]


class Totals(Record):
    tasks: dict[Task, Amount]
    classes: dict[str, Amount]
    sites: dict[Task, int]
    skipped: dict[Task, str]
    """The study's tasks that cannot be trained, each with the reason."""
    phantoms: bool
    noised: bool = False
    """Under differential privacy only training patients are counted, with noise. They stand for photos."""

    def origin(self, study: Study, task: Task, kept_round: int = 0) -> Origin:
        amount, parts = self.tasks[task], ("train", "validation") if task == "forest" else ("train",)
        return Origin(
            study=study.name,
            sites=self.sites[task],
            patients=sum(amount.patients[part] for part in parts),
            photos=sum(amount.photos[part] for part in parts),
            phantoms=self.phantoms,
            round=kept_round,
            seed=study.seed,
            epsilon=study.privacy.epsilon if study.privacy else None,
            delta=study.privacy.delta if study.privacy else None,
            test_share=study.parts.test_share,
        )


def take_survey(federation: Federation) -> Totals:
    study = federation.study
    counts = federation.sum(Survey(classes=study.classes))

    def amount(patients: list[int], photos: list[int]) -> Amount:
        return Amount(
            patients=dict(zip(PARTS, patients, strict=True)), photos=dict(zip(PARTS, photos, strict=True))
        )

    by_task = map(
        amount, counts["patients"].tolist(), counts["patients" if study.privacy else "photos"].tolist()
    )
    by_class = map(amount, counts["patients_by_class"].T.tolist(), counts["photos_by_class"].T.tolist())
    skipped = {task: reason for task in study.tasks if (reason := _why_not(task, counts, study))}
    return Totals(
        tasks=dict(zip(TASKS, by_task, strict=True)),
        classes=dict(zip(class_names(study.classes), by_class, strict=True)),
        sites=dict(zip(TASKS, map(_willing, counts["sites"]), strict=True)),
        skipped=skipped,
        noised=study.privacy is not None,
        phantoms=bool(counts["phantoms"]),
    )


def _willing(by_minimum: np.ndarray) -> int:
    """The most sites that can be summed without going below any one's minimum."""
    return max(
        (int(sites) for fewest, sites in enumerate(by_minimum.cumsum(), 1) if sites >= fewest), default=0
    )


def _why_not(task: Task, counts: Sum, study: Study) -> str | None:
    index = TASKS.index(task)
    sites = int(counts["sites"][index].sum())
    if study.privacy and task == "forest":
        return "its counts cannot be noised"
    if not _willing(counts["sites"][index]):
        barred = dict(zip(SITTING_OUT_RULES, counts["sitting_out"][index].tolist(), strict=True))
        causes = [
            f"at {n} of the sites, {EXPLANATIONS[rule]}"
            for rule, n in {**barred, "min_sites": sites}.items()
            if n
        ]
        return "; ".join(causes) or "no site has a training photo with this label"
    if study.privacy:
        # A site that has none still reports noise, and says so only when it is above zero.
        noise = survey_release(study).noise * math.sqrt(len(study.network_tasks))
        lost = counts["patients"][index, 0] < noise * (0.8 * sites + 2 * math.sqrt(sites))
        return "too few patients have this label to stand out from the noise" if lost else None
    if task in OUTLINE_TASKS:
        return None if counts["sites_with_outlines"][index] else "every training mask is empty"
    # Validation patients grow the forest too.
    if task == "forest" and (why := too_few_photos(int(counts["photos"][index, :2].sum()), study.forest)):
        return why
    return "all training photos have the same depth" if (counts["photos_by_class"][0] > 0).sum() < 2 else None
