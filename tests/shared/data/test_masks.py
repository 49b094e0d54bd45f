import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from burnfed.shared.data.folder import read_dataset
from burnfed.shared.data.masks import decode_mask
from burnfed.shared.errors import InputError
from tests.shared.data.drawing import make_folder, outline, save

ONES = outline().astype(np.uint8)


def painted(inside, outside):
    return np.where(outline()[..., None], inside, outside).astype(np.uint8)


def indexed(indices, palette):
    picture = Image.fromarray(indices)
    picture.putpalette(palette)
    return picture


def speckled():
    levels = ONES * 255
    levels[40, ::3], levels[10, 10:20], levels[4, 8:32] = 3, 250, 90
    return levels


def two_classes(first, second):
    values = ONES * first
    values[35:45, 40:60] = second
    return values


FORMS = {
    "1-bit": outline(),
    "0/1": ONES,
    "0/255": ONES * 255,
    "16-bit 0/1": ONES.astype(np.uint16),
    "16-bit full": ONES.astype(np.uint16) * 65535,
    "palette": indexed(ONES, [0, 0, 0, 128, 0, 0]),
    "palette on white": indexed(ONES, [255, 255, 255, 128, 0, 0]),
    "grey palette": Image.fromarray(speckled()).convert("P"),
    "rgb 0/1": painted([1, 1, 1], 0),
    "blue": painted([0, 0, 128], 0),
    "opaque rgba": painted([255, 255, 255, 255], [0, 0, 0, 255]),
    "red on clear": painted([255, 0, 0, 100], [255, 255, 255, 0]),
    "black on clear": painted([0, 0, 0, 255], 0),
    "stray greys": speckled(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_to_save_a_mask_reads_the_same(tmp_path, form):
    mask = decode_mask(save(FORMS[form], tmp_path / "a.png"))
    assert mask.dtype == bool
    assert np.array_equal(mask, outline())


def test_jpeg_noise_and_soft_edges_are_cut_at_half_strength(tmp_path):
    assert np.array_equal(decode_mask(save(ONES * 255, tmp_path / "a.jpg", quality=60)), outline())
    soft = Image.fromarray(ONES * 255).filter(ImageFilter.GaussianBlur(1))
    assert (decode_mask(save(soft, tmp_path / "a.png")) != outline()).sum() <= 4


@pytest.mark.parametrize(
    "picture",
    [
        two_classes(1, 2),
        two_classes(128, 255),
        np.pad(ONES, 1, constant_values=255),
        indexed(two_classes(1, 200), [0, 0, 0, *[128, 0, 0] * 255]),
        painted([255, 0, 0], 255),
        indexed(1 - ONES, [255, 255, 255, 0, 0, 0]),
    ],
    ids=["numbers", "greys", "void border", "palette", "red on white", "white first"],
)
def test_an_ambiguous_mask_is_refused(tmp_path, picture):
    with pytest.raises(InputError, match=r"a\.png .* white"):
        decode_mask(save(picture, tmp_path / "a.png"))


def test_a_16_bit_colour_mask_never_passes_for_empty(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), painted([1, 1, 1], 0).astype(np.uint16))
    with pytest.raises(InputError, match="16-bit colour"):
        decode_mask(tmp_path / "a.png")


def test_masks_are_decoded_only_when_looked_up_and_their_digest_follows_the_label(tmp_path):
    (sample,) = read_dataset(make_folder(tmp_path, "a", masks="a"))
    before = sample.mask_digest("burn")
    save(outline(20), tmp_path / "masks/a.png")
    assert np.array_equal(sample.masks["burn"], outline(20))
    assert len({before, sample.mask_digest("burn"), sample.mask_digest("hand")}) == 3
    (tmp_path / "masks/a.png").unlink()
    assert "burn" in sample.masks
    assert sample.masks.get("hand") is None
