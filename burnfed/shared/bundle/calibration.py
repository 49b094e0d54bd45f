"""How far a model may be trusted: what its photos were like, and how it erred on validation patients."""

import numpy as np
from pydantic import Field
from scipy.special import expit, softmax

from burnfed.shared.bundle.likeness import Likeness
from burnfed.shared.records import Record
from burnfed.shared.tasks import NetworkTask, OutlineTask

_LEAST_DOUBT = 0.05
"""Even an outline with no unsure pixel may be wrong."""


class AreaError(Record):
    """The root mean square of log(found area / true area), in units of each outline's `doubt`."""

    patients: int = Field(ge=1)
    per_doubt: float = Field(ge=0)


class Temperature(Record):
    patients: int = Field(ge=1)
    value: float = Field(gt=0)

    def apply(self, probabilities: np.ndarray) -> np.ndarray:
        """One imagined patient of each class keeps the result as modest as the validation set is small."""
        scaled = tempered(probabilities, self.value)
        return (self.patients * scaled + 1) / (self.patients + len(scaled))


class Calibration(Record):
    """Whatever is missing could not be measured, and the bedside says so."""

    likeness: dict[NetworkTask, Likeness] = {}
    area_errors: dict[OutlineTask, AreaError] = {}
    depth: Temperature | None = None

    def without(self, *tasks: str) -> "Calibration":
        return Calibration(
            likeness={task: value for task, value in self.likeness.items() if task not in tasks},
            area_errors={task: value for task, value in self.area_errors.items() if task not in tasks},
            depth=None if "depth" in tasks else self.depth,
        )


def unsure_share(margins: np.ndarray) -> float:
    """The share of the photo that the network expects to have put on the wrong side of the outline."""
    return float(expit(-np.abs(margins)).mean())


def doubt(unsure: float, outlined: float) -> float:
    """Unsure area over outlined area. Small, faint and ragged outlines err most, and score highest."""
    return _LEAST_DOUBT + min(unsure / outlined, 1)


def tempered(probabilities: np.ndarray, temperature: float | np.ndarray) -> np.ndarray:
    return softmax(np.log(probabilities.clip(1e-30)) / temperature, axis=-1)
