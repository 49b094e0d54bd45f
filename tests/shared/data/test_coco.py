import sys

import numpy as np
import pytest

from burnfed.shared.data.folder import read_dataset
from burnfed.shared.errors import InputError
from tests.shared.data.drawing import HEIGHT, WIDTH, coco, outline, photos

SQUARE = [[8, 5, 31, 5, 31, 29, 8, 29]]
RUNS = {"size": [HEIGHT, WIDTH], "counts": [389, *[25, 23] * 23, 25, 1554]}


def compressed(mask):
    encoded = pytest.importorskip("pycocotools.mask").encode(np.asfortranarray(mask, np.uint8))
    return {"size": [HEIGHT, WIDTH], "counts": encoded["counts"].decode()}


def test_polygons_and_both_run_length_forms_agree(tmp_path):
    for segmentation in (SQUARE, RUNS, compressed(outline())):
        coco(photos(tmp_path, "a.png") / "_annotations.coco.json", segmentation, label="IIb")
        (sample,) = read_dataset(tmp_path)
        assert np.array_equal(sample.masks["burn"], outline())
        assert [region.depth for region in sample.regions] == [sample.depth] == ["deep-partial"]


def test_a_box_gives_a_depth_and_leaves_the_outline_unlabelled(tmp_path):
    coco(photos(tmp_path, "a.png") / "all.json", SQUARE, [], label="third")
    (sample,) = read_dataset(tmp_path)
    assert (sample.depth, list(sample.masks), sample.regions) == ("third", [], ())


def test_cvat_subsets_may_reuse_a_name(tmp_path):
    photos(tmp_path, "images/Train/a.png", "images/Test/a.png")
    coco(tmp_path / "annotations/instances_Train.json", SQUARE, label="first")
    coco(tmp_path / "annotations/instances_Test.json", SQUARE, label="third")
    assert [(s.depth, s.part) for s in read_dataset(tmp_path)] == [
        ("third", "test"),
        ("first", "development"),
    ]


@pytest.mark.parametrize(
    "segmentation, more, cause",
    [
        (SQUARE, {"name": "gone.png"}, "there is no photo 'gone.png'"),
        (SQUARE, {"size": (WIDTH, HEIGHT)}, "drawn on 48×64 pixels"),
        ([[8, 5, 31, 5, 31]], {}, "an x with no y"),
        ("none", {}, "segmentation"),
        (RUNS | {"counts": [5, 5]}, {}, "does not fill its photo"),
        (RUNS | {"counts": "55"}, {}, "does not fill its photo"),
        (RUNS | {"counts": "0oooo0"}, {}, "does not fill its photo"),
        (RUNS | {"size": [10**6, 10**6]}, {}, "a mask has 1000000×1000000 pixels"),
    ],
)
def test_a_bad_annotation_is_refused_with_its_cause(tmp_path, segmentation, more, cause):
    pytest.importorskip("pycocotools")
    coco(photos(tmp_path, "a.png") / "all.json", segmentation, **more)
    with pytest.raises(InputError, match=rf"all\.json.*{cause}"):
        read_dataset(tmp_path)


def test_a_missing_extra_gives_the_line_to_install_it_and_is_never_skipped(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    coco(photos(tmp_path, "a.png", "b.png") / "all.json", RUNS)
    with pytest.raises(InputError, match=r'pip install "\.\[formats\]"'):
        read_dataset(tmp_path, skip_bad=True)
