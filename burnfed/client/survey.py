"""A site's half of the survey: how many patients and photos it has for each task."""

from collections.abc import Callable, Sequence

from burnfed.client.holdings import Holdings
from burnfed.shared.data.sample import Sample
from burnfed.shared.study.classes import class_index, class_names
from burnfed.shared.study.labels import is_phantom
from burnfed.shared.study.settings import OUTLINE_TASKS, TASKS
from burnfed.shared.terms import Values


def answer_survey(holdings: Holdings) -> Values:
    classes = holdings.study.classes
    by_task = [[holdings.labelled(task, part) for part in holdings.parts] for task in TASKS]
    by_class = [
        [[s for s in samples if class_index(classes, s.depth) == n] for n in range(len(class_names(classes)))]
        for samples in holdings.parts.values()
    ]
    return {
        "photos": _each(len, by_task),
        "patients": _each(_patients, by_task),
        "photos_by_class": _each(len, by_class),
        "patients_by_class": _each(_patients, by_class),
        "sites": [bool(holdings.labelled(task, "train")) for task in TASKS],
        "sites_with_outlines": [
            task in OUTLINE_TASKS and any(s.masks[task].any() for s in holdings.labelled(task, "train"))
            for task in TASKS
        ],
        "phantoms": sum(map(is_phantom, holdings.samples)),
    }


def _patients(samples: Sequence[Sample]) -> int:
    return len({sample.group for sample in samples})


def _each(count: Callable[[list[Sample]], int], table: list[list[list[Sample]]]) -> list[list[int]]:
    return [[count(samples) for samples in row] for row in table]
