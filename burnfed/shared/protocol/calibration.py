"""The two questions that calibrate a finished model. Each field has one row for each task asked about."""

from typing import Literal, Self

import numpy as np
from pydantic import Field as Limits
from pydantic import model_validator

from burnfed.shared.bundle.calibration import EMBEDDING_LENGTH
from burnfed.shared.protocol.question import Question
from burnfed.shared.study.settings import NETWORK_TASKS, EncoderSettings, NetworkTask
from burnfed.shared.terms import MAX_PHOTOS, Field, Layout

TEMPERATURES = 2.0 ** np.linspace(-3, 3, 25)
MAX_SQUARED_ERROR = 400
MAX_LOG_LOSS = 10

_STEP = 2.0**-16


class CalibrationQuestion(Question):
    tasks: tuple[NetworkTask, ...] = Limits(min_length=1, max_length=len(NETWORK_TASKS))
    encoder: EncoderSettings

    @property
    def topic(self) -> str:
        return "calibration"

    @property
    def totals_shape(self) -> tuple[int, int]:
        return len(self.tasks), EMBEDDING_LENGTH


class DescriptorTotals(CalibrationQuestion):
    """The sum of the unit embeddings of each task's training and validation photos."""

    kind: Literal["descriptor-totals"] = "descriptor-totals"

    def layout(self) -> Layout:
        return {"totals": Field(self.totals_shape, MAX_PHOTOS, _STEP, signed=True)}


class ValidationErrors(CalibrationQuestion):
    """How alike those photos are, and how the request's model errs on validation patients.

    A patient counts once, as the mean over their photos.
    """

    kind: Literal["validation-errors"] = "validation-errors"
    totals: np.ndarray

    @model_validator(mode="after")
    def _totals_fit(self) -> Self:
        if self.totals.shape != self.totals_shape or not np.isfinite(self.totals).all():
            raise ValueError("the totals do not fit the tasks")
        return self

    def layout(self) -> Layout:
        by_task = (len(self.tasks),)
        return {
            "photos": Field(by_task, MAX_PHOTOS),
            "cosines": Field(by_task, MAX_PHOTOS, _STEP, signed=True),
            "squared_cosines": Field(by_task, MAX_PHOTOS, _STEP),
            "patients": Field(by_task, MAX_PHOTOS),
            "squared_area_errors": Field(by_task, MAX_PHOTOS * MAX_SQUARED_ERROR, _STEP),
            "depth_losses": Field(TEMPERATURES.shape, MAX_PHOTOS * MAX_LOG_LOSS, _STEP),
        }
