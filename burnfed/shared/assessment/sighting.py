"""What a model sees in one photo. A clinician may correct it before anything is measured."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from burnfed.shared.assessment.marker import card_corners, find_marker
from burnfed.shared.bundle.calibration import unsure_share
from burnfed.shared.bundle.model import Model, Prediction
from burnfed.shared.data.folder import read_photo
from burnfed.shared.data.sample import Sample
from burnfed.shared.errors import InputError
from burnfed.shared.tasks import NetworkTask, OutlineTask

WORKING_PX = 1000
"""The long side at which outlines are shown, corrected and counted. Networks see less than this."""

_MARKER_PX = 2000
_HAND_MARGIN = 0.22
_PALM_SHARE = (0.35, 0.85)


@dataclass(frozen=True)
class Sighting:
    task: OutlineTask
    sample: Sample
    pixels: np.ndarray
    """The photo at the working size."""
    outline: np.ndarray | None
    """None where the model draws no outlines."""
    unsure_share: float = 0
    probabilities: np.ndarray | None = None
    """For each depth class, before calibration."""
    marker: np.ndarray | None = None
    """Its corners, at the working size."""
    corrected: bool = False
    stated_depth: str | None = None

    @property
    def share(self) -> float:
        """Of the photo, inside the outline."""
        return 0 if self.outline is None else np.count_nonzero(self.outline) / self.outline.size


@dataclass(frozen=True)
class _Decoded(Sample):
    """A sample whose pixels are in memory, and may be a part of its file's."""

    pixels: np.ndarray = field(kw_only=True, compare=False)

    def reduced(self, min_side: int) -> np.ndarray:
        return self.pixels


def see_burn(model: Model, path: Path, with_marker: bool = False) -> Sighting:
    task: NetworkTask = "burn" if "burn" in model.tasks else "depth"
    if task not in model.tasks:
        raise InputError("This model knows neither a burn's outline nor its depth. Choose another.")
    sample = read_photo(path)
    large = _decoded(sample, _MARKER_PX if with_marker else WORKING_PX)
    shown = pixels = _shrunk(large, WORKING_PX)
    marker, card = None, np.zeros(pixels.shape[:2], np.uint8)
    if with_marker:
        with about(sample):
            marker = (find_marker(large) + 0.5) * np.divide(card.shape, large.shape[:2])[::-1] - 0.5
        cv2.fillConvexPoly(card, np.rint(card_corners(marker)).astype(np.int32), (1,))
        shown = _painted_out(pixels, cv2.dilate(card, np.ones((9, 9), np.uint8)))
    prediction = _predict(model, sample, shown)
    _require_familiar(prediction, task)
    seen = Sighting("burn", sample, pixels, None, marker=marker)
    if task == "burn":
        outline = prediction.outline("burn", pixels.shape[:2]) & (card == 0)
        seen = replace(seen, outline=outline, unsure_share=unsure_share(prediction.margins("burn")))
    return replace(seen, probabilities=prediction.depth) if "depth" in model.tasks else seen


def see_hand(model: Model, path: Path, rule: OutlineTask) -> Sighting:
    sample = read_photo(path)
    pixels = _decoded(sample, WORKING_PX)
    prediction = _predict(model, sample, pixels)
    outline = prediction.outline(rule, pixels.shape[:2])
    _require_familiar(prediction, rule)
    return Sighting(rule, sample, pixels, outline, unsure_share(prediction.margins(rule)))


def see_hand_beside(model: Model, burn: Sighting, rule: OutlineTask) -> Sighting:
    """Find the hand in a burn's photo, then look at it closely, as the training photos of hands do."""
    window: tuple[slice, slice] = np.s_[:, :]
    outline = np.zeros(burn.pixels.shape[:2], bool)
    no_hand = Sighting(rule, burn.sample, burn.pixels, outline)
    finder: OutlineTask = "hand" if "hand" in model.tasks else rule
    for _ in range(2):
        rough = np.zeros(outline.shape, np.uint8)
        rough[window] = _predict(model, burn.sample, burn.pixels[window]).outline(finder, rough[window].shape)
        patches = cv2.connectedComponentsWithStats(rough)[2][1:]
        if not len(patches):
            return no_hand
        left, top, width, height, _ = patches[patches[:, cv2.CC_STAT_AREA].argmax()].tolist()
        margin = round(max(width, height) * (_HAND_MARGIN if finder == "hand" else 1))
        window = np.s_[
            max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin
        ]
    close_up = _predict(model, burn.sample, burn.pixels[window])
    # A hand among burns is unlike any training photo, so that test cannot tell a false one. Its palm can.
    if {"hand", "palm"} <= set(model.tasks):
        hand, palm = (close_up.outline(task, outline[window].shape) for task in ("hand", "palm"))
        if not _PALM_SHARE[0] * hand.sum() <= (hand & palm).sum() <= _PALM_SHARE[1] * hand.sum():
            return no_hand
    outline[window] = close_up.outline(rule, outline[window].shape)
    unsure = unsure_share(close_up.margins(rule)) * outline[window].size / outline.size
    return Sighting(rule, burn.sample, burn.pixels, outline, unsure)


def is_familiar(prediction: Prediction, task: NetworkTask) -> bool:
    """True too where the model has no record of its training photos. An assessment warns of that."""
    likeness = prediction.model.card.calibration.likeness.get(task)
    return likeness is None or likeness.admits(prediction.photo)


@contextmanager
def about(sample: Sample) -> Iterator[None]:
    """Name the photo in any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{sample.path.name}: {error}") from error


def _require_familiar(prediction: Prediction, task: NetworkTask) -> None:
    if is_familiar(prediction, task):
        return
    if task in ("hand", "palm"):
        cause = "No hand was found that is like those"
        fix = "Photograph the patient's whole open hand, palm side up, close and in good light."
    else:
        cause = "The photo is unlike those"
        fix = "Photograph the burn close and in good light, or assess it by eye."
    if prediction.model.card.trained_on[task].phantoms:
        fix = "That training was on phantoms, so the model cannot assess real photos."
    with about(prediction.photo.sample):
        raise InputError(f"{cause} the model was trained on, so there is no figure. {fix}")


def _predict(model: Model, sample: Sample, pixels: np.ndarray) -> Prediction:
    return model.predict(_Decoded(**vars(sample), pixels=pixels))


def _decoded(sample: Sample, long_side: int) -> np.ndarray:
    return _shrunk(sample.reduced(long_side * min(sample.size) // max(sample.size) or 1), long_side)


def _shrunk(pixels: np.ndarray, long_side: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    if (shrink := long_side / max(height, width)) >= 1:
        return pixels
    size = (max(1, round(width * shrink)), max(1, round(height * shrink)))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _painted_out(pixels: np.ndarray, card: np.ndarray) -> np.ndarray:
    """No training photo shows a marker, so the network is shown what surrounds it in its place."""
    size = (160, 120)
    hole = cv2.resize(card * 255, size, interpolation=cv2.INTER_AREA)
    filled = cv2.inpaint(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), hole, 3, cv2.INPAINT_TELEA)
    return np.where(card[..., None], cv2.resize(filled, card.shape[::-1]), pixels)
