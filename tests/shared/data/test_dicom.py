import sys

import numpy as np
import pytest

from burnfed.shared.data.folder import read_dataset, read_photo
from burnfed.shared.errors import InputError
from tests.shared.data.drawing import outline, save, scene

pydicom = pytest.importorskip("pydicom")


def dicom(path, pixels, photometric="RGB", bits=8, patient=""):
    photo = pydicom.Dataset()
    photo.SOPClassUID = pydicom.uid.VLPhotographicImageStorage
    photo.PatientID = patient
    photo.set_pixel_data(np.asarray(pixels), photometric, bits)
    photo.save_as(path, enforce_file_format=True)
    return path


def test_photos_with_or_without_extension_get_their_masks_and_patients(tmp_path):
    for seed, (name, patient) in enumerate([("1.2.3", "H7"), ("1.2.4", "H7"), ("c.dcm", "ANONYMISED")]):
        dicom(tmp_path / name, scene(seed), patient=patient)
    save(outline(), tmp_path / "masks/1.2.4.png")
    samples = read_dataset(tmp_path)
    assert [(s.patient, len(s.masks)) for s in samples] == [("H7", 0), ("H7", 1), (None, 0)]
    assert np.array_equal(samples[0].image, scene(0))


def test_deep_colour_is_scaled_and_inverted_grey_is_turned_back(tmp_path):
    deep = np.asarray(scene(0), np.uint16) * 16
    assert np.array_equal(read_photo(dicom(tmp_path / "a.dcm", deep, bits=12)).image, scene(0))
    grey = outline().astype(np.uint16) * 900
    assert np.array_equal(
        read_photo(dicom(tmp_path / "b.dcm", grey, "MONOCHROME1", 12)).image[..., 0] == 0, outline()
    )


def test_a_file_cut_short_and_a_missing_extra_are_told_apart(tmp_path, monkeypatch):
    path = dicom(tmp_path / "a.dcm", scene(0))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"a\.dcm is damaged"):
        read_photo(path)
    monkeypatch.setitem(sys.modules, "pydicom", None)
    with pytest.raises(InputError, match=r'pip install "\.\[formats\]"'):
        read_photo(path)
