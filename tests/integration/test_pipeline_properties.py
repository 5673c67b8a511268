"""Properties of the pipeline over sizes, targets, methods and corrections."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import anyratio
from anyratio import pipeline
from anyratio.config.targets import resolve_targets
from anyratio.core.options import PlanOptions
from anyratio.core.request import FitRequest
from tests.support.scenes import contains_box, make_box_mask, make_noise, make_scene

pytestmark = pytest.mark.slow

MIN_MASK_KEPT = 0.9
SHAPES = ["1:1", "9:16", "3:1", "1.91:1", "50x50", "120x31", "2:3@41w", "avatar"]
SOURCE_SHAPES = ["32w", "7w", "301w", "40x25max"]


@st.composite
def boxes(draw, size):
    """A box of at least 4 pixels a side."""
    x0, y0 = (draw(st.integers(0, side - 4)) for side in size)
    return x0, y0, draw(st.integers(x0 + 4, size[0])), draw(st.integers(y0 + 4, size[1]))


@st.composite
def cases(draw):
    """A scene, a target, the hints and the options."""
    size = draw(st.tuples(st.integers(12, 160), st.integers(12, 160)))
    scene = make_scene(
        size, subject=[draw(boxes(size))], faces=draw(st.lists(boxes(size), max_size=1))
    )
    hint_strategies = {
        "focus": st.tuples(*(st.integers(2, side - 1) for side in size)),
        "keep": st.lists(boxes(size), min_size=1, max_size=2),
        "subject": boxes(size).map(lambda box: make_box_mask(size, box)),
    }
    hints = draw(st.fixed_dictionaries({}, optional=hint_strategies))
    target = draw(st.sampled_from([*SHAPES, *SOURCE_SHAPES, "free"]))
    modes = [{}, {"method": "crop"}, {"zoom": True}, {"area": 0.3}, {"alter": False}]
    if target != "free":
        modes += [{"whole": True}, *({"method": name} for name in ("carve", "retarget", "extend"))]
    options = draw(st.sampled_from(modes)) | {"fill": "blur", "enlarge": draw(st.booleans())}
    return scene, target, hints, options


@settings(max_examples=100)
@given(cases())
def test_saved_plan_renders_like_fit_and_onto_larger_original(case):
    scene, target, hints, options = case
    result = anyratio.fit(scene, target, **hints, **options)
    plan = anyratio.Plan.from_json(result.plan.to_json())
    assert np.array_equal(anyratio.apply_plan(scene, plan).image, result.image)
    original = make_noise((scene.size[0] * 3, scene.size[1] * 3))
    large = anyratio.apply_plan(original, plan)
    assert anyratio.Plan.from_json(large.plan.to_json()).size == large.image.size


@settings(max_examples=150)
@given(cases())
def test_hint_is_honored_or_flagged_in_every_alternative(case):
    scene, target, hints, options = case
    scene = anyratio.analyse(scene, **hints)
    request = FitRequest(resolve_targets([target]), PlanOptions(**options))
    for decision in pipeline.plan_request(scene, request, 2):
        box, review = decision.plan.box, decision.review
        if "focus" in hints and not contains_box(box, hints["focus"] * 2):
            assert "focal point left out" in review
        if not all(contains_box(box, keep) for keep in hints.get("keep", ())):
            assert "keep box cut" in review
        if "subject" in hints:
            mask = hints["subject"]
            if mask[box.slices].sum() < MIN_MASK_KEPT * mask.sum():
                assert {"subject cut", "subject narrowed"} & set(review)
