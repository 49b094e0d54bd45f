"""A confirmed case, as LabelMe files in a site's data folder."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from burnfed.client.bedside.visit import Upload
from burnfed.shared.assessment.sighting import Sighting
from burnfed.shared.data.labelme_writing import CONFIRMED, MODEL_MADE, labelme_document, training_place
from burnfed.shared.data.sample import DEPTHS
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_atomically, write_json


def save_case(
    data: Path, patient: str, photos: Sequence[tuple[Upload, Sequence[Sighting], str | None]]
) -> None:
    """Each photo comes with what it shows, and its depth. Saving a photo again replaces that save alone."""
    if not patient.strip():
        raise InputError("Give the patient's id, which keeps one patient out of both training and testing.")
    for upload, sightings, depth in photos:
        sample = sightings[0].sample
        # A phone's file name may hold the patient's.
        photo = training_place(data) / f"bedside-{sample.content[:16]}{sample.path.suffix.lower()}"
        document = labelme_document(
            photo.name,
            sample.size,
            {
                seen.task: _full_size(seen.outline, sample.size)
                for seen in sightings
                if seen.outline is not None
            },
            depth=depth if depth in DEPTHS else None,
            flags={MODEL_MADE: True, CONFIRMED: True},
            patient=patient.strip(),
            role="hand" if upload.is_hand else "burn",
        )
        write_atomically(photo, upload.content)
        write_json(photo.with_suffix(".json"), document)


def _full_size(outline: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(outline.astype(np.uint8) * 255, size[::-1], interpolation=cv2.INTER_LINEAR) > 127
