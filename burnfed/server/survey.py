"""The coordinator's half of the survey: what the sites hold together, and so what can be trained."""

from burnfed.server.federation import Federation
from burnfed.shared.bundle.contents import Origin
from burnfed.shared.protocol.stages import PARTS, Survey
from burnfed.shared.records import Record
from burnfed.shared.study.classes import class_names
from burnfed.shared.study.settings import OUTLINE_TASKS, TASKS, Study, Task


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
            test_share=study.parts.test_share,
        )


def take_survey(federation: Federation) -> Totals:
    study = federation.study
    counts = federation.sum(Survey(classes=study.classes))

    def amount(patients: list[int], photos: list[int]) -> Amount:
        return Amount(
            patients=dict(zip(PARTS, patients, strict=True)), photos=dict(zip(PARTS, photos, strict=True))
        )

    by_task = map(amount, counts["patients"].tolist(), counts["photos"].tolist())
    by_class = map(amount, counts["patients_by_class"].T.tolist(), counts["photos_by_class"].T.tolist())
    skipped: dict[Task, str] = {}
    for task in study.tasks:
        index = TASKS.index(task)
        if not counts["sites"][index]:
            skipped[task] = "no site has a training photo with this label"
        elif task in OUTLINE_TASKS and not counts["sites_with_outlines"][index]:
            skipped[task] = "every training mask is empty"
        elif task not in OUTLINE_TASKS and (counts["photos_by_class"][0] > 0).sum() < 2:
            skipped[task] = "all training photos have the same depth"
    return Totals(
        tasks=dict(zip(TASKS, by_task, strict=True)),
        classes=dict(zip(class_names(study.classes), by_class, strict=True)),
        sites=dict(zip(TASKS, counts["sites"].tolist(), strict=True)),
        skipped=skipped,
        phantoms=bool(counts["phantoms"]),
    )
