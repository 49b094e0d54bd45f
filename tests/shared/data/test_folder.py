import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from burnfed.shared.data.folder import read_dataset
from burnfed.shared.errors import InputError
from tests.shared.data.drawing import make_folder, outline, save, scene


def test_only_labelled_tasks_have_masks(tmp_path):
    samples = read_dataset(str(make_folder(tmp_path / "unit", masks="a", hand="ab", palm="b")))
    assert [list(sample.masks) for sample in samples] == [["burn", "hand"], ["hand", "palm"], []]
    assert {(s.role, s.columns["source"], s.patient) for s in samples} == {("burn", "unit", None)}


def test_letter_case_and_system_litter_do_not_matter(tmp_path):
    save(scene(0), tmp_path / "Images/IMG_1.JPG")
    save(outline(), tmp_path / "MASKS/img_1.PNG")
    (tmp_path / "Labels.CSV").write_text("IMAGE,DEPTH\nImg_1.jpg,THIRD")
    for litter in ("Images/Thumbs.db", "Images/._IMG_1.JPG", "MASKS/.DS_Store"):
        (tmp_path / litter).write_bytes(b"\0")
    (sample,) = read_dataset(tmp_path)
    assert (sample.name, sample.depth, list(sample.masks)) == ("IMG_1.JPG", "third", ["burn"])


def test_a_folder_given_twice_is_read_once(tmp_path):
    assert len(read_dataset([make_folder(tmp_path), tmp_path / "images/.."])) == 3


@pytest.mark.parametrize(
    "table, roles",
    [
        (None, ["hand", "hand", "burn"]),
        ("image,role\na,burn\nb,\nc,Hand", ["burn", "hand", "hand"]),
        ("image,depth\nc,first", ["burn", "burn", "burn"]),
    ],
)
def test_outlined_hands_are_references_only_where_nothing_is_labelled_a_burn(tmp_path, table, roles):
    samples = read_dataset(make_folder(tmp_path, table=table, hand="a", palm="b"))
    assert [sample.role for sample in samples] == roles
    assert not any("burn" in sample.masks for sample in samples)


def test_a_reference_hand_may_have_an_empty_burn_mask_but_no_burn(tmp_path):
    make_folder(tmp_path, table="image,role,depth\na,hand,\nb,hand,first\nc,hand,", masks="a")
    save(np.zeros_like(outline()), tmp_path / "masks/c.png")
    with pytest.raises(InputError, match=r"(?s)2 problems.*a\.png has role hand.*b\.png has role hand"):
        read_dataset(tmp_path)


def test_all_problems_are_listed_at_once(tmp_path):
    folder = make_folder(tmp_path / "unit", table="image,depth\na,warm", masks="z")
    save(scene(9), folder / "images/A.jpg")
    save(scene(9), folder / "images/e.gif")
    save(outline().T, folder / "hand/b.png")
    (folder / "images/c.png").write_bytes(b"not a picture")
    (tmp_path / "empty/images").mkdir(parents=True)
    (make_folder(tmp_path / "excel") / "labels.xls").touch()
    with pytest.raises(InputError) as refusal:
        read_dataset([folder, tmp_path / "empty", tmp_path / "gone", tmp_path / "excel"])
    for cause in (
        "warm = ?",
        "z.png: there is no photo",
        "share a stem",
        "e.gif is not a JPEG",
        "b.png is 48×64 pixels, but b.png is 64×48",
        "c.png is damaged",
        "holds no photos",
        "gone does not exist",
        "labels.xls is not read",
    ):
        assert cause in str(refusal.value)


def test_a_long_list_of_problems_is_capped(tmp_path):
    table = "image\n" + "\n".join(f"gone{n}" for n in range(50))
    with pytest.raises(InputError, match=r"and 30 more\. `burnfed check`"):
        read_dataset(make_folder(tmp_path, table=table))


def test_reading_and_splitting_data_does_not_load_torch():
    code = (
        "import sys, burnfed.shared.data.folder, burnfed.simulation.splits; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_real_burns_and_hands_keep_their_labels_and_groups(real_data):
    samples = read_dataset([real_data / "burns", real_data / "hands"])
    assert Counter(s.depth or s.role for s in samples) == {
        "first": 76,
        "second": 110,
        "third": 38,
        "hand": 198,
    }
    assert Counter(task for s in samples for task in s.masks) == {"burn": 168, "hand": 198, "palm": 198}
    assert all(sample.group == sample.patient for sample in samples)
