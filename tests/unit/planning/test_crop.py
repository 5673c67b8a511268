"""The crop planner, on scenes whose contents are given."""

import numpy as np
import pytest
from PIL import Image

import anyratio
from anyratio import UsageError
from tests.support.scenes import (
    compute_retained_fraction,
    contains_box,
    make_box_mask,
    make_noise,
    make_scene,
)


def crop(scene, target, **hints):
    return anyratio.fit(scene, target, "crop", **hints)


def test_a_standing_person_keeps_the_head_with_room_above():
    scene = make_scene((600, 900), subject=[(200, 130, 400, 880)], faces=[(265, 140, 335, 230)])
    assert 60 <= crop(scene, "3:1").plan.box.y0 <= 118


def test_a_tall_subject_with_no_face_loses_its_feet():
    assert crop(make_scene((600, 900), subject=[(200, 130, 400, 880)]), "3:2").plan.box.y0 <= 130


def test_a_face_beats_a_larger_subject():
    face = (60, 100, 140, 200)
    scene = make_scene((900, 400), subject=[face, (550, 20, 880, 380)], faces=[face])
    assert contains_box(crop(scene, "1:1").plan.box, face)


def test_a_passer_by_does_not_beat_the_subject():
    subject = (550, 20, 880, 380)
    result = crop(make_scene((900, 400), subject=[subject], faces=[(60, 100, 74, 118)]), "1:1")
    assert contains_box(result.plan.box, subject)
    assert result.review == []


def test_of_two_people_far_apart_one_is_whole_and_it_is_flagged():
    faces = [(150, 80, 250, 200), (420, 80, 520, 200)]
    scene = make_scene((700, 400), subject=[(130, 60, 270, 400), (400, 60, 540, 400)], faces=faces)
    result = crop(scene, "9:16")
    assert sorted(compute_retained_fraction(result.plan, face) for face in faces) == [0, 1]
    assert "face left out" in result.review


def test_a_group_of_small_faces_is_kept_when_it_fits():
    faces = [(x, 150, x + 24, 180) for x in range(500, 860, 66)]
    box = crop(make_scene((900, 400), subject=[(200, 150, 800, 400)], faces=faces), "1:1").plan.box
    assert all(contains_box(box, face) for face in faces)


def test_a_face_larger_than_the_window_is_centered_and_flagged():
    result = crop(
        make_scene((600, 900), subject=[(50, 50, 550, 900)], faces=[(100, 100, 500, 600)]), "3:1"
    )
    assert abs(result.plan.box.center[1] - 350) < 50
    assert "face cut" in result.review


def test_an_edge_neither_slices_nor_grazes_when_it_need_not():
    main, second = (300, 100, 560, 300), (730, 150, 790, 250)
    plan = crop(make_scene((1000, 400), subject=[main, second]), "1:1").plan
    assert contains_box(plan.box, (main[0] - 20, 100, main[2] + 20, 300))
    assert compute_retained_fraction(plan, second) == 0


def test_words_are_not_sliced_when_they_fit():
    words = (420, 320, 730, 360)
    assert contains_box(
        crop(make_scene((900, 400), subject=[(380, 50, 520, 300)], text=[words]), "1:1").plan.box,
        words,
    )


def test_no_subject_stays_near_the_center_with_no_flag():
    result = crop(make_scene((900, 400)), "1:1")
    assert abs(result.plan.box.x0 - 250) < 100
    assert (result.review, result.subject_kept) == ([], 1)


def test_a_cut_subject_is_measured_and_flagged():
    result = crop(make_scene((900, 300), subject=[(150, 50, 750, 250)]), "1:1")
    assert result.subject_kept == pytest.approx(0.5, abs=0.01)
    assert result.review == ["subject cut"]


def test_free_tightens_around_the_subject():
    subject = (300, 150, 500, 300)
    box = crop(make_scene((900, 600), subject=[subject]), "free").plan.box
    assert contains_box(box, subject)
    assert box.area < 0.7 * 900 * 600


@pytest.fixture
def person_on_the_left():
    return make_scene((900, 400), subject=[(50, 50, 250, 400)], faces=[(100, 60, 200, 180)])


@pytest.mark.parametrize("focus", [(630, 200), (0.7, 0.5)])
def test_focus_in_pixels_or_shares_overrides_the_network(person_on_the_left, focus):
    assert crop(person_on_the_left, "1:1", focus=focus).plan.box == (430, 0, 830, 400)


@pytest.mark.parametrize("form", [bool, np.float32, "0/255", "picture", "alpha", "small"])
def test_a_subject_mask_in_any_form_overrides_the_network(person_on_the_left, form):
    subject = (650, 100, 850, 300)
    mask = make_box_mask((900, 400), subject)
    white = mask * np.uint8(255)
    forms = {
        "0/255": white,
        "picture": Image.fromarray(white).convert("RGB"),
        "alpha": np.dstack([make_noise((900, 400)), white]),
        "small": mask[::4, ::4],
    }
    result = crop(
        person_on_the_left, "1:1", subject=forms[form] if form in forms else mask.astype(form)
    )
    assert contains_box(result.plan.box, subject)
    assert result.review == []


@pytest.mark.parametrize(
    "hint",
    [
        {"focus": (2000, 10)},
        {"focus": (1, 2, 3)},
        {"focus": (float("nan"), 2)},
        {"keep": [(500, 10, 400, 50)]},
        {"keep": [(1000, 10, 1100, 50)]},
        {"keep": "1,2,3,4"},
        {"keep": 5},
        {"subject": np.zeros((400, 900))},
        {"subject": np.ones((900, 400))},
    ],
)
def test_a_bad_hint_is_named(person_on_the_left, hint):
    with pytest.raises(UsageError, match=next(iter(hint))):
        crop(person_on_the_left, "1:1", **hint)
