"""The questions of a study, but for the forest's."""

import math
from typing import Literal

from pydantic import Field as Limits

from burnfed.shared.classes import ClassSet, class_names
from burnfed.shared.models.weights import Weights
from burnfed.shared.protocol.moments import moments_layout
from burnfed.shared.protocol.outcomes import Rule
from burnfed.shared.protocol.question import Question
from burnfed.shared.scoring.counts import count_layout
from burnfed.shared.tasks import TASKS, NetworkTask, Task
from burnfed.shared.terms import MAX_PHOTOS, Field, Layout

PARTS = ("train", "validation", "test")
MAX_MIN_SITES = 20
SITTING_OUT_RULES: tuple[Rule, ...] = ("tasks", "min_patients")

ScoredPart = Literal["burn", "hand", "palm", "depth", "forest", "tbsa"]

_MAX_WEIGHT_CHANGE = 8
_MAX_STATISTIC_CHANGE = 2**24
_MAX_LOSS = 1000


class Survey(Question):
    """What the sites hold: tasks × parts, and parts × classes."""

    kind: Literal["survey"] = "survey"
    classes: ClassSet

    def layout(self) -> Layout:
        by_task = Field((len(TASKS), len(PARTS)), MAX_PHOTOS)
        return {
            "photos": by_task,
            "patients": by_task,
            "photos_by_class": Field((len(PARTS), len(class_names(self.classes))), MAX_PHOTOS),
            "patients_by_class": Field((len(PARTS), len(class_names(self.classes))), MAX_PHOTOS),
            # By the fewest sites that each will be summed with, from 1.
            "sites": Field((len(TASKS), MAX_MIN_SITES), 1),
            "sitting_out": Field((len(TASKS), len(SITTING_OUT_RULES)), 1),
            "sites_with_outlines": Field((len(TASKS),), 1),
            "phantoms": Field((), 1),
        }


class Prepare(Question):
    """Put every photo through the encoder, so that no round has to wait for it."""

    kind: Literal["prepare"] = "prepare"

    def layout(self) -> Layout:
        return {}


class TaskQuestion(Question):
    task: NetworkTask

    @property
    def topic(self) -> str:
        return self.task

    @property
    def labels_used(self) -> tuple[Task, ...]:
        return (self.task,)


class InputMoments(TaskQuestion):
    """Moments of a network's input features over the training photos."""

    kind: Literal["input-moments"] = "input-moments"
    features: int = Limits(ge=1, le=100_000)

    def layout(self) -> Layout:
        return moments_layout(self.features)


class Round(TaskQuestion):
    """Validate the weights that came out of `finished` rounds and, if `train`, run the next round.

    Each change is scaled by the site's share of `pooled_photos`, which keeps the ring narrow.
    """

    kind: Literal["round"] = "round"
    finished: int = Limits(ge=0)
    weights: Weights
    train: bool
    learning_rate: float = Limits(gt=0, le=1)
    pooled_photos: int = Limits(ge=1)
    noise: float = Limits(0, ge=0, le=10_000)
    """The noise multiplier, in a study with differential privacy."""

    def layout(self) -> Layout:
        loss = Field((), MAX_PHOTOS * _MAX_LOSS, 2**-16)
        validation = {
            "validation_photos": Field((), MAX_PHOTOS),
            "validation_loss": loss,
            "validation_score": Field((), MAX_PHOTOS, 2**-16),
        }
        if not self.train:
            return validation
        weights = self.weights
        # An optimiser's step is about the learning rate, so this keeps 8 bits of each.
        step = 2.0 ** max(math.floor(math.log2(self.learning_rate)) - 8, -26)
        return {
            **validation,
            "photos": Field((), min(self.pooled_photos, MAX_PHOTOS)),
            "training_loss": loss,
            "trained": Field(weights.trained.shape, _MAX_WEIGHT_CHANGE, step, signed=True),
            "statistics": Field(weights.statistics.shape, _MAX_STATISTIC_CHANGE, 2**-24, signed=True),
            "variances": Field(weights.variances.shape, _MAX_STATISTIC_CHANGE, 2**-24, signed=True),
            "counters": Field(weights.counters.shape, 2**30, 2**-16),
        }


class Score(Question):
    """Counts of how the request's model does on the site's test patients."""

    kind: Literal["score"] = "score"
    part: ScoredPart
    classes: ClassSet
    personal: bool = False
    """Score the site's own version of that model."""

    @property
    def topic(self) -> str:
        return f"{self.part} scores"

    @property
    def labels_used(self) -> tuple[Task, ...]:
        return ("burn", "hand") if self.part == "tbsa" else (self.part,)

    def layout(self) -> Layout:
        fields = count_layout(len(class_names(self.classes)))
        return {name: field for name, field in fields.items() if name.startswith(self.part)}


class Keep(Question):
    """The request's model is the study's result."""

    kind: Literal["keep"] = "keep"

    def layout(self) -> Layout:
        return {}
