import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.ndimage import gaussian_filter

from burnfed.shared.models.augmentation import Augmentation, augment


def discs(count=4, height=60, width=100):
    y, x = np.mgrid[:height, :width]
    mask = torch.from_numpy(np.hypot(y - height / 2 + 3, x - width / 2 + 8) < 12).expand(count, 1, -1, -1)
    return {"image": (mask * 255).byte().expand(-1, 3, -1, -1), "target": mask, "labels": mask.char() * 4 - 1}


def varied(batch, seed=0, **limits):
    return augment(batch, Augmentation(**limits), np.random.default_rng(seed))


@given(st.integers(0, 1000))
def test_labels_move_with_their_photo_and_gain_no_new_value(seed):
    found = varied(discs(), seed, flip=True, rotation_degrees=180, shift=0.1, min_zoom=0.8, max_zoom=1.3)
    assert ((found["image"][:, :1] > 127) != found["target"]).sum() < 0.05 * found["target"].sum()
    assert (found["target"].dtype, found["labels"].dtype) == (torch.bool, torch.int8)
    assert torch.equal(found["labels"], found["target"].char() * 4 - 1)
    assert not torch.equal(found["target"][0], found["target"][1])


def test_turning_an_oblong_photo_keeps_a_disc_round():
    for mask in varied(discs(8, 130, 170), rotation_degrees=180)["target"][:, 0]:
        assert [int(mask.any(0).sum()), int(mask.any(1).sum())] == pytest.approx([23, 23], abs=2)


def test_a_zoom_above_one_enlarges():
    found = varied(discs(), min_zoom=1.5, max_zoom=1.5)["target"].sum() / discs()["target"].sum()
    assert float(found) == pytest.approx(2.25, rel=0.03)


def test_a_flip_mirrors_some_photos_and_keeps_their_classes():
    batch = {**discs(16), "target": torch.arange(16)}
    found = varied(batch, flip=True)
    before = batch["labels"][0]
    kinds = {(torch.equal(after, before), torch.equal(after, before.flip(-1))) for after in found["labels"]}
    assert kinds == {(True, False), (False, True)}
    assert torch.equal(found["target"], batch["target"])


def test_each_photo_is_blurred_by_a_gaussian_of_its_own():
    plain = discs()["image"][0, 0].numpy().astype(float)
    sigmas = np.arange(0, 2.01, 0.02)
    references = np.array([gaussian_filter(plain, sigma, radius=6) for sigma in sigmas])
    errors = [
        np.abs(references - image[2].numpy()).max((1, 2)) for image in varied(discs(), blur_px=2)["image"]
    ]
    assert max(error.min() for error in errors) < 4
    assert len({error.argmin() for error in errors}) > 2


def test_contrast_varies_within_its_limit():
    image = discs(16)["image"] // 4 + 100
    gains = varied({"image": image}, contrast=0.25)["image"].std((1, 2, 3)) / image.float().std((1, 2, 3))
    assert 0.75 <= gains.min() < 0.9 < 1.1 < gains.max() <= 1.25


def test_zooms_out_of_order_are_refused():
    with pytest.raises(ValidationError, match="min_zoom is above"):
        Augmentation(min_zoom=2)
