"""A confirmed case, as LabelMe files in a site's data folder."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from burnfed.client.bedside.visit import Upload
from burnfed.shared.assessment.sighting import Sighting
from burnfed.shared.data.depths import DEPTHS
from burnfed.shared.data.labelme import CONFIRMED, MODEL_MADE
from burnfed.shared.data.labelme_writing import labelme_document, training_place
from burnfed.shared.data.labels import is_stated
from burnfed.shared.data.pictures import is_picture
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_atomically, write_json


def save_case(
    data: Path, patient: str, photos: Sequence[tuple[Upload, Sequence[Sighting], str | None]]
) -> int:
    """Each photo comes with what it shows, and its depth. Saving a photo again replaces that save alone."""
    if not is_stated("patient", patient := patient.strip()):
        raise InputError("Give the patient's id, which keeps one patient out of both training and testing.")
    # A burned hand's photo may be given as the hand's too, and must not be saved as burn-free.
    distinct = {upload.content for upload, _, _ in photos}
    for content in distinct:
        own = [photo for photo in photos if photo[0].content == content]
        sightings = [seen for _, shown, _ in own for seen in shown]
        depth = next((depth for _, _, depth in own if depth in DEPTHS), None)
        _save_photo(training_place(data), content, sightings, depth, patient)
    return len(distinct)


def _save_photo(
    folder: Path, content: bytes, sightings: Sequence[Sighting], depth: str | None, patient: str
) -> None:
    sample = sightings[0].sample
    # A phone's file name may hold the patient's.
    stem = f"bedside-{sample.content[:16]}"
    # An earlier save may be called .jpeg, and two photos with one stem would stop the site's training.
    earlier = filter(is_picture, folder.glob(f"{stem}.*"))
    photo = next(earlier, folder / f"{stem}{sample.path.suffix.lower()}")
    document = labelme_document(
        photo.name,
        sample.size,
        {seen.task: _full_size(seen.outline, sample.size) for seen in sightings if seen.outline is not None},
        depth=depth,
        flags={MODEL_MADE: True, CONFIRMED: True},
        patient=patient,
        role="burn" if any(seen.task == "burn" for seen in sightings) else "hand",
    )
    write_atomically(photo, content)
    write_json(photo.with_suffix(".json"), document)


def _full_size(outline: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(outline.astype(np.uint8) * 255, size[::-1], interpolation=cv2.INTER_LINEAR) > 127
