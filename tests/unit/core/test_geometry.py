"""Properties that hold for every method, photo and target."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import anyratio
from anyratio import Plan, UsageError
from tests.support.scenes import (
    compute_retained_fraction,
    contains_box,
    locate_box,
    make_box_mask,
    make_noise,
    make_scene,
)

WAYS = [
    {"method": "auto"},
    {"method": "crop"},
    {"method": "carve"},
    {"method": "extend"},
    {"method": "retarget"},
    {"method": "retarget", "shrink": "seams"},
    {"method": "retarget", "tolerance": 0.4},
    {"method": "retarget", "preset": "paper"},
]
ways = st.sampled_from(WAYS)
ratios = st.tuples(st.integers(1, 8), st.integers(1, 8))
sides = st.one_of(st.integers(1, 12), st.integers(13, 120), st.integers(420, 640))


@st.composite
def layouts(draw, sides=sides):
    size = draw(sides), draw(sides)
    x0, y0 = (draw(st.integers(0, side - 1)) for side in size)
    return size, (x0, y0, draw(st.integers(x0 + 1, size[0])), draw(st.integers(y0 + 1, size[1])))


@settings(max_examples=250)
@given(layouts(), ratios, ways)
def test_the_ratio_is_met_to_the_nearest_pixel(layout, ratio, way):
    size, box = layout
    result = anyratio.fit(make_scene(size, [box]), "{}:{}".format(*ratio), fill="red", **way)
    width, height = result.image.size
    assert abs(width * ratio[1] - height * ratio[0]) <= max(ratio) / 2 or min(width, height) == 1
    assert result.plan.size == result.plan.canvas_size == (width, height)
    assert result.invented.mean() == pytest.approx(result.plan.invented_fraction)


@settings(max_examples=150)
@given(
    layouts(), st.integers(3, 300), st.integers(3, 300), ways, st.sampled_from(["patch", "blur"])
)
def test_an_exact_size_is_met_exactly(layout, width, height, way, fill):
    size, box = layout
    result = anyratio.fit(make_scene(size, [box]), f"{width}x{height}px", fill=fill, **way)
    assert result.image.size == (width, height)
    assert result.invented.shape == result.plan.apply(make_box_mask(size)).shape == (height, width)


@given(layouts(), ratios, st.integers(3, 60))
def test_a_crop_has_the_same_box_at_every_output_size(layout, ratio, factor):
    scene = make_scene(layout[0], [layout[1]])
    exact = f"{ratio[0] * factor}x{ratio[1] * factor}px"
    boxes = {anyratio.fit(scene, t, "crop").plan.box for t in (exact, "{}:{}".format(*ratio))}
    assert len(boxes) == 1


@given(layouts(), ratios, st.sampled_from(["crop", "extend"]))
def test_crop_and_extend_move_real_pixels_bit_for_bit(layout, ratio, method):
    photo = make_noise(layout[0])
    result = anyratio.fit(
        make_scene(photo, [layout[1]]), "{}:{}".format(*ratio), method, fill="black"
    )
    assert np.array_equal(result.image, result.plan.apply(photo))
    assert np.array_equal(result.invented, ~result.plan.apply(np.ones(photo.shape[:2], bool)))


@settings(max_examples=150)
@given(layouts(), ratios)
def test_a_keep_box_that_fits_is_whole_or_else_flagged(layout, ratio):
    size, box = layout
    result = anyratio.fit(make_scene(size), "{}:{}".format(*ratio), "crop", keep=[box])
    fits = all(box[i + 2] - box[i] <= result.plan.box.size[i] for i in (0, 1))
    assert contains_box(result.plan.box, box) == fits == ("keep box cut" not in result.review)


@settings(max_examples=150)
@given(layouts(st.integers(40, 700)), ratios, st.sampled_from(["squeeze", "seams"]))
def test_retarget_leaves_a_keep_box_bit_for_bit(layout, ratio, shrink):
    size, box = layout
    photo, target = make_noise(size), "{}:{}".format(*ratio)
    result = anyratio.fit(
        make_scene(photo), target, "retarget", shrink=shrink, fill="red", keep=[box]
    )
    assert compute_retained_fraction(result.plan, box) == 1
    original = photo[box[1] : box[3], box[0] : box[2]]
    assert np.array_equal(np.asarray(result.image)[locate_box(result.plan, box)], original)
    assert not any("keep box" in reason for reason in result.review)


@given(layouts(), ratios, ways)
def test_shrinking_keeps_pixels_in_order(layout, ratio, way):
    size, box = layout
    plan = anyratio.fit(make_scene(size, [box]), "{}:{}".format(*ratio), fill="red", **way).plan
    rows, columns = (plan.apply(index)[plan.inner.slices] for index in np.indices(size[::-1]))
    assert (np.diff(rows, axis=0) > 0).all()
    assert (np.diff(columns, axis=1) > 0).all()


@given(layouts(st.integers(8, 100)), ratios, ways)
def test_a_plan_survives_json_and_gives_the_same_picture(layout, ratio, way):
    photo = make_noise(layout[0])
    result = anyratio.fit(make_scene(photo, [layout[1]]), "{}:{}".format(*ratio), **way)
    plan = Plan.from_json(result.plan.to_json())
    assert plan == result.plan
    assert np.array_equal(anyratio.apply_plan(photo, plan).image, result.image)


@pytest.mark.parametrize("way", WAYS)
def test_a_plan_rescales_to_a_larger_original(way):
    small = np.asarray(
        Image.fromarray(make_noise((8, 6))).resize((200, 150), Image.Resampling.BICUBIC)
    )
    result = anyratio.fit(make_scene(small, [(40, 40, 150, 110)]), "9:16", fill="red", **way)
    large = anyratio.apply_plan(Image.fromarray(small).resize((800, 600)), result.plan).image
    assert np.allclose(large.size, np.multiply(result.image.size, 4), atol=4)
    assert np.abs(np.asarray(large.resize(result.image.size), int) - result.image).mean() < 4


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"version": 99}, "newer anyratio"),
        ({"box": [0, 0, 999, 10]}, "not inside"),
        ({"box": [0, 0, 1.5, 10]}, "not a valid plan"),
        ({"margins": [-1, 0, 0, 0]}, "non-negative"),
        ({"size": [10**6, 10**6]}, "limit"),
        ({"fill": "nonsense"}, "fill"),
        ({"barred": {"shape": [9, 9], "data": "AAAA"}}, "not a valid plan"),
    ],
)
def test_a_damaged_plan_is_refused(edit, cause):
    scene = make_scene((40, 30))
    edited = json.loads(anyratio.make_plan(scene, "1:1").to_json()) | edit
    with pytest.raises(UsageError, match=cause):
        anyratio.apply_plan(scene, Plan.from_json(json.dumps(edited)))


def test_a_plan_refuses_a_photo_or_array_of_another_shape():
    plan = anyratio.fit(make_scene((40, 30)), "1:1").plan
    with pytest.raises(UsageError, match="another shape"):
        anyratio.apply_plan(make_noise((30, 40)), plan)
    with pytest.raises(UsageError, match="shape"):
        plan.apply(np.zeros((40, 30)))


@given(layouts(st.integers(40, 100)), ratios, ways, st.integers(2, 14))
def test_a_rescaled_plan_keeps_its_ratio_or_its_exact_size(layout, ratio, way, factor):
    scene, larger = make_scene(layout[0], [layout[1]]), tuple(side * factor for side in layout[0])
    plan = anyratio.make_plan(scene, "{}:{}".format(*ratio), **way)
    width, height = Plan.from_json(plan.to_json()).rescale(larger).size
    assert abs(width * ratio[1] - height * ratio[0]) <= max(ratio) / 2
    exact = anyratio.make_plan(scene, "{}x{}px".format(*plan.size), **way)
    assert Plan.from_json(exact.to_json()).rescale(larger).size == plan.size
