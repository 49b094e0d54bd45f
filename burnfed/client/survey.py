"""A site's half of the survey: how many patients and photos it has for each task that it takes part in."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from burnfed.client.holdings import Holdings
from burnfed.client.refusal import SittingOut
from burnfed.shared.classes import class_index
from burnfed.shared.data.sample import Sample
from burnfed.shared.protocol.stages import SITTING_OUT_RULES, Survey
from burnfed.shared.study.labels import is_phantom
from burnfed.shared.tasks import OUTLINE_TASKS, TASKS, Task
from burnfed.shared.terms import Values

Counts = dict[str, np.ndarray]


def answer_survey(
    holdings: Holdings,
    question: Survey,
    require_part: Callable[[Task], None],
    min_sites: int,
    noised_patients: Mapping[Task, int] | None,
) -> Values:
    counts = {name: np.zeros(field.shape, np.int64) for name, field in question.layout().items()}
    for index, task in enumerate(TASKS):
        try:
            require_part(task)
        except SittingOut as absence:
            if absence.rule:
                counts["sitting_out"][index, SITTING_OUT_RULES.index(absence.rule)] = 1
            continue
        counts["sites"][index, min_sites - 1] = noised_patients is not None or holdings.patients(task) > 0
        if noised_patients is None:
            _count_task(counts, holdings, task)
        else:
            counts["patients"][index, 0] = max(noised_patients[task], 0)
    return counts


def _count_task(counts: Counts, holdings: Holdings, task: Task) -> None:
    index = TASKS.index(task)
    for column, part in enumerate(holdings.parts):
        samples = holdings.labelled(task, part)
        counts["photos"][index, column], counts["patients"][index, column] = _amount(samples)
        counts["phantoms"] |= any(map(is_phantom, samples))
        for number in range(0 if task in OUTLINE_TASKS else counts["photos_by_class"].shape[1]):
            of_class = [s for s in samples if class_index(holdings.study.classes, s.depth) == number]
            counts["photos_by_class"][column, number], counts["patients_by_class"][column, number] = _amount(
                of_class
            )
    if task in OUTLINE_TASKS:
        counts["sites_with_outlines"][index] = any(
            s.masks[task].any() for s in holdings.labelled(task, "train")
        )


def _amount(samples: Sequence[Sample]) -> tuple[int, int]:
    return len(samples), len({sample.group for sample in samples})
