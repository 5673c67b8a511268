"""Seam search and the `carve` method."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import anyratio
from anyratio.planning.strategies.seam_search import remove_seams
from tests.support.scenes import compute_retained_fraction, locate_box, make_noise, make_scene

pytestmark = pytest.mark.slow  # compiles numba kernels


def compute_forward_cost(luma, bias, seam):
    padded = np.pad(luma, ((0, 0), (1, 1)), "edge")
    cost = 0
    for y, x in enumerate(seam):
        left, right = padded[y, x], padded[y, x + 2]
        cost += abs(right - left) + bias[y, x]
        if y and seam[y - 1] != x:
            cost += abs(luma[y - 1, x] - (left if seam[y - 1] < x else right))
    return cost


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(2, 5))
def test_remove_seams_one_seam_matches_exhaustive_minimum(seed, height, width):
    luma, bias = np.random.default_rng(seed).integers(0, 255, (2, height, width)).astype(np.float32)
    empty_mask = np.zeros(luma.shape, bool)
    columns = remove_seams(luma, bias, np.zeros_like(luma), 1, empty_mask, 0, empty_mask)
    actual_seam = sum(range(width)) - columns.sum(1)
    seams = [
        seam
        for seam in itertools.product(range(width), repeat=height)
        if (abs(np.diff(seam)) < 2).all()
    ]
    assert tuple(actual_seam) in seams
    assert compute_forward_cost(luma, bias, actual_seam) == min(
        compute_forward_cost(luma, bias, seam) for seam in seams
    )


@pytest.mark.parametrize("target", ["1:1", "3:1"])
def test_carve_small_photo_removes_pixels_without_blending(target):
    photo = make_noise((120, 80))
    result = anyratio.fit(make_scene(photo), target, "carve", preset="paper")
    assert result.plan.method == "carve"
    assert np.array_equal(result.image, result.plan.apply(photo))


@pytest.mark.parametrize("size", [(300, 200), (1500, 1000)])
@pytest.mark.parametrize("target", ["1:3", "4:1"])
def test_carve_uniform_face_in_noise_is_retained(size, target):
    photo, unit = make_noise(size), size[0] // 30
    face = (14 * unit, 7 * unit, 17 * unit, 11 * unit)
    photo[face[1] : face[3], face[0] : face[2]] = 128
    result = anyratio.fit(make_scene(photo, subject=[(0, 0, *size)], faces=[face]), target, "carve")
    assert compute_retained_fraction(result.plan, face) == 1
    assert (np.asarray(result.image)[locate_box(result.plan, face)] == 128).all()
    assert "face narrowed" not in result.review


def test_carve_unavoidable_face_is_flagged():
    face = (50, 30, 250, 170)
    assert (
        "face narrowed"
        in anyratio.fit(make_scene((300, 200), [face], [face]), "1:2", "carve").review
    )


def test_carve_detailed_background_is_removed_before_subject():
    photo, subject = make_noise((300, 200)), (100, 0, 200, 200)
    photo[:, 100:200] = 90
    assert (
        compute_retained_fraction(
            anyratio.fit(make_scene(photo, [subject]), "3:4", "carve").plan, subject
        )
        == 1
    )


def test_carve_large_photo_has_no_block_artifacts():
    """Source indices change evenly between rows, with no jump at proxy row boundaries."""
    size = 3200, 2400
    texture = np.asarray(
        Image.fromarray(make_noise((40, 30))).resize(size, Image.Resampling.BICUBIC)
    )
    plan = anyratio.fit(make_scene(texture), "1:1", "carve").plan
    jumps = np.abs(np.diff(plan.apply(np.indices(size[::-1])[1]), axis=0))
    rows = jumps.mean(1)
    assert rows.max() < 4 * rows.mean()


def measure_line_deviation(method, subject=((0, 200, 12, 260), (388, 20, 400, 80)), **options):
    """Return a diagonal line's maximum deviation from a linear fit, in pixels."""
    image = Image.new("RGB", (400, 300), (200,) * 3)
    ImageDraw.Draw(image).line((0, 30, 400, 270), (40,) * 3, 5)
    result = anyratio.fit(
        make_scene(np.asarray(image), subject),
        "3:4",
        method,
        **options,
    )
    line_mask = np.asarray(result.image)[..., 0] < 120
    x = np.flatnonzero(line_mask.any(0))
    y = (line_mask * np.arange(len(line_mask))[:, None]).sum(0)[x] / line_mask.sum(0)[x]
    return np.abs(np.polyval(np.polyfit(x, y, 1), x) - y).max()


def test_carve_straight_line_bends_less_than_with_paper_preset():
    assert measure_line_deviation("carve") < measure_line_deviation("carve", preset="paper") / 3
    assert measure_line_deviation("retarget", subject=()) < 2
