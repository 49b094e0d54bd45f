import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnfed.simulation.phantoms.paint import Layer
from burnfed.simulation.phantoms.render import Look, render
from burnfed.simulation.phantoms.scene import Camera, Cylinder, Flat, Pose, Scene


def square_layer(side_cm):
    offsets = np.abs(np.arange(101, dtype=np.float32) - 50)
    outline = 40 - np.maximum(offsets, offsets[:, None])
    return Layer(np.full((101, 101, 4), 255, np.uint8), side_cm / 80, (50, 50), {"square": outline})


def seen_cm2(scene, side_cm):
    photo = render(np.random.default_rng(0), scene, [square_layer(side_cm)], Look())
    return photo.masks["square"].sum() * (scene.pose.distance_cm / scene.camera.focal_px) ** 2


DISTANT = Camera(640, 480, 2400)


@pytest.mark.parametrize(("tilt_deg", "true_over_seen"), [(0, 1), (30, 1.1547), (45, 1.4142), (60, 2)])
def test_a_tilted_wound_shrinks_by_the_cosine(tilt_deg, true_over_seen):
    scene = Scene(DISTANT, Flat(), Pose(1500, roll_deg=17, tilt_deg=tilt_deg, tilt_axis_deg=40))
    assert 100 / seen_cm2(scene, 10) == pytest.approx(true_over_seen, rel=0.002)


@pytest.mark.parametrize(("half_span_deg", "true_over_seen"), [(30, 1.0472), (60, 1.2092), (90, 1.5708)])
def test_a_wound_round_a_limb_shrinks_from_its_arc_to_its_chord(half_span_deg, true_over_seen):
    scene = Scene(DISTANT, Cylinder(5 / math.radians(half_span_deg)), Pose(1500, roll_deg=17))
    assert 100 / seen_cm2(scene, 10) == pytest.approx(true_over_seen, rel=0.005)


@given(
    st.sampled_from([Flat(), Cylinder(4), Cylinder(12)]),
    st.floats(0, 360),
    st.floats(0, 45),
    st.floats(0, 360),
)
def test_every_pixel_sees_the_point_that_projects_onto_it(surface, roll_deg, tilt_deg, axis_deg):
    scene = Scene(Camera(64, 36, 26), surface, Pose(35, roll_deg, tilt_deg, axis_deg, 2, -1))
    hits = scene.trace()
    seen = hits.inside_cm > 0.01
    assert seen.sum() > 100
    pixels = scene.project(hits.u_cm[seen], hits.v_cm[seen])
    np.testing.assert_allclose(pixels, np.argwhere(seen)[:, ::-1], atol=0.02)
