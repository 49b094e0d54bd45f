import shutil

import pytest

import burnfed
from burnfed.client.bedside.saving import save_case
from burnfed.client.bedside.visit import Upload, Viewing
from burnfed.shared.data.outlines import overlap


@pytest.fixture
def case(finished_run, phantoms):
    upload = Upload("Jo Smith.JPG", (phantoms / "images/s0-0002-burn1.jpg").read_bytes(), is_hand=False)
    upload.look(Viewing(burnfed.load_model(finished_run), "hand-photo", "hand"))
    return [(upload, [upload.pictures["burn"].seen], "third")]


def test_a_saved_case_joins_a_folder_of_masks_and_a_table(case, phantoms, tmp_path):
    for folder, name in (("images", "s0-0001-burn1.jpg"), ("masks", "s0-0001-burn1.png")):
        (tmp_path / folder).mkdir()
        shutil.copy(phantoms / folder / name, tmp_path / folder)
    (tmp_path / "labels.csv").write_text("image,depth,patient\ns0-0001-burn1.jpg,first,p1\n")
    for _ in range(2):
        save_case(tmp_path, " p2 ", case)
    samples = {sample.patient: sample for sample in burnfed.read_dataset(tmp_path)}
    assert {patient: sample.depth for patient, sample in samples.items()} == {"p1": "first", "p2": "third"}
    assert overlap(samples["p2"].masks["burn"], case[0][1][0].outline) > 0.98
    assert "Smith" not in samples["p2"].name


def test_nothing_is_saved_without_a_patient_id(case, tmp_path):
    with pytest.raises(burnfed.InputError, match="patient's id"):
        save_case(tmp_path, " ", case)
    assert not any(tmp_path.iterdir())
