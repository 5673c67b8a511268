"""Retarget and extend: budget, margins, painters and what is said of them."""

import io

import numpy as np
import pytest
from PIL import Image

import anyratio
from anyratio import ModelError, UsageError
from anyratio.core.options import PlanOptions
from anyratio.planning.strategies.seam_carving import compute_seam_artifact_mask
from tests.support.scenes import (
    compute_retained_fraction,
    encode_sample,
    load_sample,
    make_noise,
    make_scene,
)

WIDE = (100, 100, 500, 300)


@pytest.mark.parametrize("shrink", ["squeeze", "seams"])
@pytest.mark.parametrize("target", ["1:8", "9:16", "4:1", "8:1"])
def test_the_subject_is_whole_at_any_ratio_with_less_margin_than_extend(target, shrink):
    scene = make_scene((600, 400), [WIDE])
    result = anyratio.fit(scene, target, "retarget", fill="red", shrink=shrink)
    assert (compute_retained_fraction(result.plan, WIDE), result.subject_kept) == (1, 1)
    assert (
        0
        < result.invented.mean()
        < anyratio.fit(scene, target, "extend", fill="red").invented.mean()
    )


def test_nothing_is_invented_when_the_background_can_give_enough():
    result = anyratio.fit(make_scene((600, 400), [(250, 100, 350, 300)]), "1:1", "retarget")
    assert result.plan.method == "carve"
    assert not result.invented.any()


def test_an_empty_gap_between_two_people_closes():
    photo = np.full((400, 900, 3), 150, np.uint8)
    people = [(60, 80, 180, 400), (700, 80, 820, 400)]
    result = anyratio.fit(make_scene(photo, people), "1:1", "retarget")
    assert [compute_retained_fraction(result.plan, person) for person in people] == [1, 1]
    assert not result.invented.any()


@pytest.mark.parametrize("shrink", ["squeeze", "seams"])
def test_tolerance_trades_subject_for_margin_but_never_a_face(shrink):
    face = (270, 120, 330, 190)
    scene = make_scene((600, 400), [WIDE], [face])
    strict, loose = (
        anyratio.fit(scene, "1:4", "retarget", fill="red", shrink=shrink, tolerance=t)
        for t in (0, 0.3)
    )
    assert 0.68 < compute_retained_fraction(loose.plan, WIDE) < 0.8
    assert compute_retained_fraction(loose.plan, face) == 1
    assert loose.invented.mean() < strict.invented.mean()


def test_the_paper_preset_stops_at_the_papers_width_and_splits_margins_evenly():
    plan = anyratio.fit(
        make_scene((300, 200), [(50, 50, 250, 200)]), "1:4", "retarget", preset="paper"
    ).plan
    assert plan.shrunken_size == (140, 200)
    assert plan.margins == (0, 180, 0, 180)
    assert plan.invented()[:185].all()


@pytest.mark.parametrize(("gone", "flagged"), [(7, 0), (8, 10)])
def test_a_scar_is_eight_seams_within_twenty_five_pixels(gone, flagged):
    columns = np.tile(np.delete(np.arange(100), np.s_[50 : 50 + gone]), (10, 1))
    mask = compute_seam_artifact_mask(
        columns, make_scene((100, 10)), 0, PlanOptions(preset="paper")
    )
    assert mask.sum(1).tolist() == [flagged] * 10


def test_patch_leaves_a_scar_that_does_not_show():
    flat = np.full((200, 400, 3), 99, np.uint8)
    scene = make_scene(flat, [(10, 0, 90, 200), (310, 0, 390, 200)])
    assert anyratio.fit(scene, "1:1", "retarget", shrink="seams").plan.repaint is None
    assert anyratio.fit(scene, "1:1", "retarget", preset="paper").plan.repaint.any()


@pytest.mark.parametrize(
    ("subject", "target", "bare_side"),
    [
        ((200, 100, 400, 400), "9:16", "bottom"),
        ((200, 0, 400, 300), "9:16", "top"),
        ((0, 100, 300, 300), "3:1", "left"),
        ((300, 100, 600, 300), "3:1", "right"),
    ],
)
def test_no_margin_where_the_subject_runs_off(subject, target, bare_side):
    result = anyratio.fit(make_scene((600, 400), [subject]), target, "extend")
    assert getattr(result.plan.margins, bare_side) == 0
    assert (result.plan.method, result.plan.fill) == ("extend", "patch")


def test_a_subject_that_runs_off_both_sides_gets_blur_and_a_flag():
    result = anyratio.fit(make_scene((600, 400), [(200, 0, 400, 400)]), "9:16", "extend")
    assert result.plan.fill == "blur"
    assert "blurred" in result.review[0]


def test_a_product_on_white_gets_more_of_the_same_white_and_is_centered():
    photo = np.full((400, 600, 3), 250, np.uint8)
    photo[60:260, 100:500] = make_noise((400, 200))
    result = anyratio.fit(make_scene(photo, [(100, 60, 500, 260)]), "9:16", "extend")
    assert (np.asarray(result.image)[result.invented] == 250).all()
    assert result.plan.margins.top + 160 == pytest.approx(result.image.height / 2, abs=4)


@pytest.mark.parametrize("method", ["extend", "retarget"])
@pytest.mark.parametrize("target", ["9:16", "4:1", "300x900"])
def test_a_face_is_never_cloned_into_a_margin(method, target):
    photo = np.array(load_sample("grass.png"))
    photo[40:200, 60:200] = photo[300:470, 330:470] = (255, 0, 255)
    scene = make_scene(photo, faces=[(60, 40, 200, 200), (330, 300, 470, 470)])
    result = anyratio.fit(scene, target, method)
    painted = np.asarray(result.image, int)[result.invented]
    assert result.plan.fill == "patch"
    assert (painted[:, 0] - painted[:, 1]).max() < 40


@pytest.mark.parametrize(
    ("fill", "color"),
    [("#102030", (16, 32, 48)), ("White", (255, 255, 255)), ("transparent", (0, 0, 0, 0))],
)
def test_a_color_fills_the_margins(fill, color):
    result = anyratio.fit(make_noise((60, 40)), "1:1", "extend", fill=fill)
    assert (np.asarray(result.image)[result.invented] == color).all()


def test_transparent_margins_turn_a_jpeg_into_a_png():
    result = anyratio.fit(
        encode_sample(make_noise((60, 40)), "JPEG"), "1:1", "extend", fill="transparent"
    )
    assert Image.open(io.BytesIO(result.encode())).mode == "RGBA"


@pytest.mark.parametrize("preset", ["best", "paper"])
def test_invented_is_exactly_what_a_painter_can_change(preset):
    scene = make_scene((600, 400), [WIDE])
    black, white = (
        anyratio.fit(
            scene,
            "450x800",
            "retarget",
            preset=preset,
            painter=lambda job, v=v: np.full_like(job.canvas, v),
        )
        for v in (0, 255)
    )
    assert np.array_equal((np.asarray(black.image) != white.image).any(2), white.invented)


def test_a_painter_that_returns_the_wrong_thing_is_an_error():
    with pytest.raises(ModelError, match="painter"):
        anyratio.fit(make_scene((60, 40)), "1:1", "extend", painter=lambda job: job.canvas[1:])


@pytest.mark.parametrize(
    ("method", "fill", "term"),
    [
        ("crop", "patch", None),
        ("carve", "patch", "algorithmicallyEnhanced"),
        ("extend", "blur", "algorithmicallyEnhanced"),
        ("extend", "white", "algorithmicallyEnhanced"),
        ("extend", "patch", "composite"),
    ],
)
@pytest.mark.parametrize("format", ["jpg", "png", "webp"])
def test_the_file_says_what_was_altered(method, fill, term, format):
    data = anyratio.fit(make_scene((60, 40)), "1:1", method, fill=fill).encode(format)
    xmp = Image.open(io.BytesIO(data)).info.get("xmp", b"").decode()
    assert f"/digitalsourcetype/{term}<" in xmp if term else not xmp


@pytest.mark.parametrize(
    "option",
    [
        {"method": "stretch"},
        {"fill": "pach"},
        {"tolerance": 2},
        {"window": 0},
        {"seed": -1},
        {"preset": "x"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(UsageError, match=next(iter(option))):
        anyratio.fit(make_noise((60, 40)), "1:1", **option)
