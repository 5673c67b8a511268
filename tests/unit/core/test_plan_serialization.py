"""The JSON format of a plan."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import anyratio
from anyratio import Box, Plan
from anyratio.core.shrink import Shrink
from tests.support.scenes import make_scene

sides = st.integers(1, 12) | st.integers(13, 700)
output_sides = st.integers(4, 40) | st.integers(41, 400)
ratio_terms = st.integers(1, 20)
targets = st.one_of(
    st.builds("{}w".format, output_sides),
    st.builds("{}x{}max".format, output_sides, output_sides),
    st.builds("{}x{}px".format, output_sides, output_sides),
    st.builds("{}:{}@{}w".format, ratio_terms, ratio_terms, output_sides),
    st.builds("{}:{}".format, ratio_terms, ratio_terms),
    st.just("free"),
)


def test_to_json_version_1_has_pinned_keys():
    shrink = Shrink(0, 3, np.zeros((1, 3), np.uint16))
    document = json.loads(Plan((4, 3), Box(0, 0, 4, 3), (3, 3), shrink).to_json())
    assert document["version"] == 1
    assert " ".join(document) == (
        "version source_size box size shrink margins repaint barred fill seed ratio"
    )
    assert list(document["shrink"]) == ["axis", "length", "shifts"]
    assert list(document["shrink"]["shifts"]) == ["shape", "data"]


@pytest.mark.slow
@settings(max_examples=250)
@example((900, 600), "32w", "auto", True)
@given(
    st.tuples(sides, sides),
    targets,
    st.sampled_from(["auto", "crop", "extend", "retarget", "carve"]),
    st.booleans(),
)
def test_from_json_any_saved_plan_renders_identically(size, target, method, enlarge):
    scene = make_scene(size, [(size[0] // 4, size[1] // 4, *size)])
    method = "crop" if target == "free" else method
    result = anyratio.fit(scene, target, method, fill="red", enlarge=enlarge)
    rendered = anyratio.apply_plan(scene, Plan.from_json(result.plan.to_json()))
    assert np.array_equal(rendered.image, result.image)
