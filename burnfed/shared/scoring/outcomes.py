"""How a model did on each photo. These records never leave the machine that holds the photos."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from burnfed.shared.bundle.model import Model
from burnfed.shared.classes import class_index
from burnfed.shared.data.groups import id_key
from burnfed.shared.data.sample import Sample
from burnfed.shared.features.cache import Cache
from burnfed.shared.hardware import on_every_core
from burnfed.shared.progress import progress
from burnfed.shared.study.labels import is_negative
from burnfed.shared.tasks import OUTLINE_TASKS, OutlineTask


@dataclass(frozen=True)
class Outline:
    """Pixels at the photo's own size. `true` and `shared` are None where the photo has no such label."""

    found: int
    true: int | None = None
    shared: int | None = None

    @property
    def dice(self) -> float:
        """1 where both are empty, and 0 where only one is."""
        assert self.true is not None and self.shared is not None
        return 2 * self.shared / (self.found + self.true) if self.found + self.true else 1.0


@dataclass(frozen=True)
class Outcome:
    sample: Sample
    outlines: dict[OutlineTask, Outline]
    depth: int | None
    """The true class."""
    probabilities: dict[str, np.ndarray | None]
    """By classifier ("depth", "forest"). None is "no burn found"."""


def outcomes_of(model: Model, samples: Sequence[Sample], cache: Cache | None) -> list[Outcome]:
    """Photos whose labels a model drafted would flatter it, and are left out."""
    # Without one of its photos, a case no longer adds up to its stated %TBSA.
    broken = {id_key(sample.case) for sample in samples if sample.model_made and sample.case}
    samples = [
        replace(sample, case=None) if id_key(sample.case or "") in broken else sample
        for sample in samples
        if not sample.model_made
    ]
    outcomes = []
    with progress("Scoring photos", len(samples)) as advance:
        for outcome in on_every_core(lambda sample: _outcome(model, sample, cache), samples):
            outcomes.append(outcome)
            advance()
    return outcomes


def _outcome(model: Model, sample: Sample, cache: Cache | None) -> Outcome:
    prediction = model.predict(sample, cache)
    outlines = {}
    for task in OUTLINE_TASKS:
        if task not in model.tasks:
            continue
        if task in sample.masks:
            found, true = prediction.outline(task), sample.masks[task]
            outlines[task] = Outline(*(int(np.count_nonzero(mask)) for mask in (found, true, found & true)))
        elif sample.case or is_negative(sample, task):
            outlines[task] = Outline(int(np.count_nonzero(prediction.outline(task))))
    depth = class_index(model.card.classes, sample.depth)
    classifiers = [task for task in ("depth", "forest") if task in model.tasks and depth is not None]
    return Outcome(sample, outlines, depth, {task: getattr(prediction, task) for task in classifiers})
