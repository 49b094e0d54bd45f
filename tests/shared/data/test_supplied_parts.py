import pytest

from burnfed.shared.data.folder import read_dataset
from tests.shared.data.drawing import by_name, photos, write


@pytest.mark.parametrize(
    "folders, labelled, parts",
    [
        (["train", "valid", "test"], "abc", ["train", "validation", "test"]),
        (["Training set", "Testing set"], "", ["development", "test"]),
        (["train_data", "valid_data"], "ab", ["development", "test"]),
        (["train", "validation", "test"], "ab", ["development", "test", "test"]),
        ([".", "test"], "ab", ["development", "test"]),
        (["train", "train"], "ab", [None, None]),
    ],
)
def test_folders_give_the_split(tmp_path, folders, labelled, parts):
    photos(tmp_path, *(f"{folder}/{stem}.png" for folder, stem in zip(folders, "abc", strict=False)))
    write(tmp_path / "labels.csv", "image,depth\n" + "".join(f"{stem},first\n" for stem in labelled))
    assert [part for _, part in sorted(by_name(read_dataset(tmp_path), "part").items())] == parts


def test_parts_given_side_by_side_are_a_split_but_one_alone_is_not(tmp_path):
    photos(tmp_path, "train/a.png", "test/b.png")
    assert [s.part for s in read_dataset([tmp_path / "train", tmp_path / "test"])] == ["development", "test"]
    assert read_dataset(tmp_path / "test")[0].part is None


def test_a_column_gives_the_split_to_a_whole_patient(tmp_path):
    table = "image,patient,Split\na,p1,Train\nb,p2,test\nc,p2,\nd,p1,test\ne,p3,val"
    write(photos(tmp_path, *(f"{stem}.png" for stem in "abcde")) / "labels.csv", table)
    assert [s.part for s in read_dataset(tmp_path)] == ["train", "test", "test", "train", "validation"]


def test_an_augmented_copy_in_the_test_set_is_reported_and_left_out_of_it(tmp_path, caplog):
    names = ["test/x_jpg.rf.3c.png", "test/y_jpg.rf.4d.png", "train/x_jpg.rf.1a.png", "train/x_jpg.rf.2b.png"]
    samples = read_dataset(photos(tmp_path, *names))
    assert [s.part for s in samples] == ["development", "test", "development", "development"]
    assert len({s.group for s in samples}) == 2
    assert "x_jpg.rf.3c.png: left out of the test set" in caplog.text
