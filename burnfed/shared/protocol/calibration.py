"""The two questions that calibrate one task of a finished model."""

from typing import Literal, Self

import numpy as np
from pydantic import Field as Limits
from pydantic import model_validator

from burnfed.shared.bundle.likeness import DESCRIPTOR_LENGTH, MAX_STRANGENESS
from burnfed.shared.protocol.question import Question
from burnfed.shared.study.settings import EncoderSettings
from burnfed.shared.tasks import NetworkTask, Task
from burnfed.shared.terms import MAX_PHOTOS, Field, Layout

TEMPERATURES = 2.0 ** np.linspace(-3, 3, 25)
MAX_SQUARED_ERROR = 400
MAX_LOG_LOSS = 10

_STEP = 2.0**-16


class CalibrationQuestion(Question):
    task: NetworkTask
    encoder: EncoderSettings

    @property
    def topic(self) -> str:
        return f"{self.task} calibration"

    @property
    def labels_used(self) -> tuple[Task, ...]:
        return (self.task,)


class DescriptorTotals(CalibrationQuestion):
    """Moments of the descriptors of the task's training and validation photos."""

    kind: Literal["descriptor-totals"] = "descriptor-totals"

    def layout(self) -> Layout:
        return {
            "photos": Field((), MAX_PHOTOS),
            "total": Field((DESCRIPTOR_LENGTH,), MAX_PHOTOS, _STEP, signed=True),
            "squares": Field((DESCRIPTOR_LENGTH,), MAX_PHOTOS, _STEP**2),
        }


class ValidationErrors(CalibrationQuestion):
    """How alike those photos are, and how the request's model errs on validation patients.

    A patient counts once, as the mean over their photos. An outline's error is a squared log ratio of
    areas, and depth's is a log loss for each of TEMPERATURES.
    """

    kind: Literal["validation-errors"] = "validation-errors"
    photos: int = Limits(ge=2)
    total: np.ndarray
    squares: np.ndarray

    @model_validator(mode="after")
    def _sums_fit(self) -> Self:
        if not all(
            s.shape == (DESCRIPTOR_LENGTH,) and np.isfinite(s).all() for s in (self.total, self.squares)
        ):
            raise ValueError("these are not sums of descriptors")
        return self

    def layout(self) -> Layout:
        shape, most = (TEMPERATURES.shape, MAX_LOG_LOSS) if self.task == "depth" else ((), MAX_SQUARED_ERROR)
        return {
            "photos": Field((), MAX_PHOTOS),
            "strangeness": Field((2,), MAX_PHOTOS * MAX_STRANGENESS, _STEP, signed=True),
            "squared_strangeness": Field((2,), MAX_PHOTOS * MAX_STRANGENESS**2, _STEP),
            "patients": Field((), MAX_PHOTOS),
            "errors": Field(shape, MAX_PHOTOS * most, _STEP),
        }
