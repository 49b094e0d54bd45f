"""DICOM photos, read by pydicom."""

from pathlib import Path
from types import ModuleType

import numpy as np
from PIL import Image

from burnfed.shared.data.problems import MissingExtra
from burnfed.shared.errors import InputError

SUFFIXES = frozenset([".dcm", ".dicom"])
PATIENT_ID = "dicom_patient_id"

_ANONYMOUS = ("anon", "anonymous", "anonymised", "anonymized", "unknown", "none", "removed")


def has_dicom_mark(path: Path) -> bool:
    """Archives often export DICOM files with no extension."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def open_dicom(path: Path, max_pixels: int) -> Image.Image:
    """The first frame, with the patient's id in its `info`."""
    pydicom = _pydicom()
    header = pydicom.dcmread(path, stop_before_pixels=True)
    if "Rows" not in header:
        raise InputError(f"{path} is a DICOM file with no picture in it. Move it out.")
    if header.Rows * header.Columns > max_pixels:
        raise Image.DecompressionBombError
    try:
        pixels = pydicom.pixels.pixel_array(path, index=0)
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(
            f"{path} cannot be decoded from {header.file_meta.TransferSyntaxUID.name}. "
            "Export it again, uncompressed or as baseline JPEG."
        ) from error
    bits = header.BitsStored
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, header)
        bits = 8 * pixels.itemsize
    if pixels.ndim == 3:
        pixels = (pixels >> max(bits - 8, 0)).astype(np.uint8)
    elif pixels.dtype != np.uint8:
        pixels = np.interp(pixels, (pixels.min(), pixels.max()), (0, 255)).round().astype(np.uint8)
    picture = Image.fromarray(255 - pixels if header.PhotometricInterpretation == "MONOCHROME1" else pixels)
    patient = str(header.get("PatientID") or "").strip()
    if patient and patient.lower() not in _ANONYMOUS:
        picture.info[PATIENT_ID] = patient
    return picture


def _pydicom() -> ModuleType:
    try:
        import pydicom
    except ImportError as error:
        raise MissingExtra("DICOM") from error
    return pydicom
