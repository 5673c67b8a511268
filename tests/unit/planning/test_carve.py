import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import anyratio
from anyratio.planning.strategies.seam_search import remove_seams
from tests.support.scenes import compute_retained_fraction, locate_box, make_noise, make_scene


def forward_cost(gray, bias, seam):
    padded = np.pad(gray, ((0, 0), (1, 1)), "edge")
    cost = 0
    for y, x in enumerate(seam):
        left, right = padded[y, x], padded[y, x + 2]
        cost += abs(right - left) + bias[y, x]
        if y and seam[y - 1] != x:
            cost += abs(gray[y - 1, x] - (left if seam[y - 1] < x else right))
    return cost


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(2, 5))
def test_the_seam_is_the_cheapest_of_all_seams(seed, height, width):
    gray, bias = np.random.default_rng(seed).integers(0, 255, (2, height, width)).astype(np.float32)
    nothing = np.zeros(gray.shape, bool)
    columns = remove_seams(gray, bias, np.zeros_like(gray), 1, nothing, 0, nothing)
    found = sum(range(width)) - columns.sum(1)
    seams = [
        s for s in itertools.product(range(width), repeat=height) if (abs(np.diff(s)) < 2).all()
    ]
    assert tuple(found) in seams
    assert forward_cost(gray, bias, found) == min(forward_cost(gray, bias, s) for s in seams)


@pytest.mark.parametrize("target", ["1:1", "3:1"])
def test_a_small_photo_loses_whole_pixels_and_nothing_is_blended(target):
    photo = make_noise((120, 80))
    result = anyratio.fit(make_scene(photo), target, "carve", preset="paper")
    assert result.plan.method == "carve"
    assert np.array_equal(result.image, result.plan.apply(photo))


@pytest.mark.parametrize("size", [(300, 200), (1500, 1000)])
@pytest.mark.parametrize("target", ["1:3", "4:1"])
def test_a_flat_face_among_noise_is_never_carved(size, target):
    photo, unit = make_noise(size), size[0] // 30
    face = (14 * unit, 7 * unit, 17 * unit, 11 * unit)
    photo[face[1] : face[3], face[0] : face[2]] = 128
    result = anyratio.fit(make_scene(photo, subject=[(0, 0, *size)], faces=[face]), target, "carve")
    assert compute_retained_fraction(result.plan, face) == 1
    assert (np.asarray(result.image)[locate_box(result.plan, face)] == 128).all()
    assert "face narrowed" not in result.review


def test_a_face_that_cannot_be_avoided_is_flagged():
    face = (50, 30, 250, 170)
    assert (
        "face narrowed"
        in anyratio.fit(make_scene((300, 200), [face], [face]), "1:2", "carve").review
    )


def test_the_subject_outlasts_busier_background():
    photo, subject = make_noise((300, 200)), (100, 0, 200, 200)
    photo[:, 100:200] = 90
    assert (
        compute_retained_fraction(
            anyratio.fit(make_scene(photo, [subject]), "3:4", "carve").plan, subject
        )
        == 1
    )


def test_a_large_photo_has_no_staircase():
    """Neighbouring rows of a ramp differ by what the seams' slope explains, never by a block."""
    size = 3200, 2400
    texture = np.asarray(
        Image.fromarray(make_noise((40, 30))).resize(size, Image.Resampling.BICUBIC)
    )
    plan = anyratio.fit(make_scene(texture), "1:1", "carve").plan
    jumps = np.abs(np.diff(plan.apply(np.indices(size[::-1])[1]), axis=0))
    rows = jumps.mean(1)
    assert rows.max() < 4 * rows.mean()


def bend(method, subject=((0, 200, 12, 260), (388, 20, 400, 80)), **options):
    """How far a slanting line strays from straight, in pixels."""
    picture = Image.new("RGB", (400, 300), (200,) * 3)
    ImageDraw.Draw(picture).line((0, 30, 400, 270), (40,) * 3, 5)
    result = anyratio.fit(
        make_scene(np.asarray(picture), subject),
        "3:4",
        method,
        **options,
    )
    ink = np.asarray(result.image)[..., 0] < 120
    x = np.flatnonzero(ink.any(0))
    y = (ink * np.arange(len(ink))[:, None]).sum(0)[x] / ink.sum(0)[x]
    return np.abs(np.polyval(np.polyfit(x, y, 1), x) - y).max()


def test_a_straight_line_bends_far_less_than_with_the_papers_energy():
    assert bend("carve") < bend("carve", preset="paper") / 3
    assert bend("retarget", subject=()) < 2
