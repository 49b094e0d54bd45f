import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnfed.shared.clinical.tbsa import View, focal_px, percent_tbsa
from burnfed.shared.errors import InputError

BURN, HAND = View(50_000, 4000, 3000), View(20_000, 4000, 3000)


@pytest.mark.parametrize(
    ("burn", "hand", "expected"),
    [
        pytest.param(BURN, HAND, 2.0, id="basic"),
        pytest.param(View(50_000, 4000, 3000, 50), View(20_000, 4000, 3000, 30), 5.5556, id="distance"),
        pytest.param(View(200_000, 4000, 3000, None, 26), View(20_000, 2000, 1500, None, 26), 2.0, id="size"),
        pytest.param(View(200_000, 4000, 3000), View(20_000, 2000, 1500), 2.0, id="size without EXIF"),
        pytest.param(View(200_000, 4000, 3000, None, 52), View(20_000, 4000, 3000, None, 26), 2.0, id="zoom"),
        pytest.param(View(200_000, 4000, 3000, 50, 52), View(20_000, 2000, 1500, 30, 26), 1.3889, id="all"),
        pytest.param(replace(BURN, pixels=0), HAND, 0.0, id="no burn"),
    ],
)
def test_worked_values(burn, hand, expected):
    assert percent_tbsa([burn], hand) == pytest.approx(expected, abs=5e-5)


def test_the_palm_counts_as_half_a_percent():
    assert percent_tbsa([BURN], HAND, "palm") == pytest.approx(1.25)


@pytest.mark.parametrize("focal", [None, 26])
def test_square_masks_counted_at_the_photos_own_size_escape_the_cropped_diagonal(focal):
    burn = View(50_000 * 4000 * 3000 / 512**2, 4000, 3000, focal_35mm=focal)
    hand = View(20_000 * 4000 * 2250 / 512**2, 4000, 2250, focal_35mm=focal)
    assert percent_tbsa([burn], hand) == pytest.approx(2.6667, abs=5e-5)


@pytest.mark.parametrize("focal", [None, 26])
@pytest.mark.parametrize("size", [(3000, 4000), (4000, 2250), (2250, 4000), (3000, 3000)])
def test_turning_the_phone_or_changing_its_aspect_changes_nothing(size, focal):
    burn, hand = View(50_000, *size, focal_35mm=focal), replace(HAND, focal_35mm=focal)
    assert percent_tbsa([burn], hand) == pytest.approx(2.0)


def test_focal_length_in_pixels_follows_the_sensors_diagonal():
    assert focal_px(4000, 3000, 26) == pytest.approx(3004.63, abs=0.005)
    assert focal_px(6000, 4000, 36) == pytest.approx(6000)


@pytest.mark.parametrize(("distance_cm", "factor"), [(44, 1.21), (36, 0.81)])
def test_a_distance_that_is_a_tenth_off_counts_twice(distance_cm, factor):
    burn, hand = replace(BURN, distance_cm=distance_cm), replace(HAND, distance_cm=40)
    assert percent_tbsa([burn], hand) == pytest.approx(2.0 * factor)


@given(st.lists(st.tuples(st.floats(1, 250), st.floats(30, 90), st.integers(24, 52)), min_size=1, max_size=4))
def test_a_case_is_the_sum_of_its_burns_however_each_was_photographed(photos):
    def view(area_cm2, distance_cm, focal):
        pixels = area_cm2 * (focal * 5000 / 43.2666 / distance_cm) ** 2
        return View(pixels, 4000, 3000, distance_cm, focal)

    expected = 0.8 * sum(area_cm2 for area_cm2, _, _ in photos) / 140
    assert percent_tbsa([view(*photo) for photo in photos], view(140, 35, 26)) == pytest.approx(
        expected, 1e-5
    )


@pytest.mark.parametrize(
    ("burns", "hand", "cause"),
    [
        ([BURN], replace(HAND, pixels=0), "No hand was found"),
        ([], HAND, "no burn photo"),
        ([replace(BURN, pixels=1_300_000)] * 2, HAND, "104.0%"),
        ([replace(BURN, distance_cm=50)], HAND, "have a distance"),
        ([BURN], replace(HAND, focal_35mm=26), "zoom cannot be related"),
        ([View(300_000, 512, 512)], HAND, "own size"),
        ([replace(BURN, pixels=math.nan)], HAND, "does not fit"),
        ([replace(BURN, pixels=-1)], HAND, "does not fit"),
        ([View(0, 0, 0)], HAND, "does not fit"),
    ],
)
def test_what_cannot_be_measured_is_an_error_that_names_the_cause(burns, hand, cause):
    with pytest.raises(InputError, match=cause):
        percent_tbsa(burns, hand)


@pytest.mark.parametrize("field", ["distance_cm", "focal_35mm"])
@pytest.mark.parametrize("value", [0, -30, math.nan, math.inf])
def test_a_length_must_be_a_positive_number(field, value):
    for burn, hand in [(value, 30), (30, value)]:
        with pytest.raises(InputError, match="above 0"):
            percent_tbsa([replace(BURN, **{field: burn})], replace(HAND, **{field: hand}))


def test_an_unknown_rule_is_refused():
    with pytest.raises(InputError, match="'hand' or 'palm'"):
        percent_tbsa([BURN], HAND, "nines")
