import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from anyratio.core.protocols import PaintJob
from anyratio.render.patchmatch import paint

MAGENTA = (255, 0, 255)


def job_for(photo, margins=(0, 0, 0, 0), barred=None, scars=None, seed=0):
    """Margins are left, top, right, bottom; the masks are the photo's size."""
    left, top, right, bottom = margins
    height, width = photo.shape[:2]
    pad = ((top, bottom), (left, right))
    nothing = np.zeros((height, width), bool)
    return PaintJob(
        canvas=np.pad(photo, (*pad, (0, 0))),
        hole=np.pad(nothing if scars is None else scars, pad, constant_values=True),
        barred=np.pad(nothing if barred is None else barred, pad),
        inner=(left, top, left + width, top + height),
        reference=photo[..., :3].copy(),
        seed=seed,
    )


def grainy(picture, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (*picture.shape[:2], 1))
    return (picture + noise).round().clip(0, 255).astype(np.uint8)


def landscape(height=450, width=600):
    """A sky that pales towards a horizon at 60% of the height, over rough green ground."""
    horizon = height * 3 // 5
    sky = np.linspace((70, 120, 210), (170, 200, 240), horizon)[:, None].repeat(width, axis=1)
    ground = np.full((height - horizon, width, 3), (60, 110, 40))
    return np.concatenate([grainy(sky, 2), grainy(ground, 14)])


def is_sky(pixels):
    return pixels[..., 2].astype(int) > pixels[..., 1]


def grain(pixels):
    return np.diff(pixels[..., 1].astype(float), axis=1).std()


@pytest.mark.parametrize("size", [(45, 60), (450, 600), (1501, 2003)])
@pytest.mark.parametrize("channels", [3, 4])
def test_barred_pixels_have_no_influence(size, channels):
    height, width = size
    photo = np.dstack([landscape(*size), np.full(size, 255, np.uint8)])[..., :channels]
    barred, scars = np.zeros((2, *size), bool)
    barred[height // 3 :, : width // 4] = True  # runs off two sides
    barred[1::97, 2::89] = True  # single pixels, smaller than a cell
    scars[:, width // 4 : width // 3] = True
    barred &= ~scars
    margins = (width // 2, height // 3, 7, height // 2)
    plain = job_for(photo, margins, barred, scars)
    photo[barred, :3] = MAGENTA
    marked = job_for(photo, margins, barred, scars)

    painted = paint(marked)[marked.hole]
    assert np.array_equal(painted, paint(plain)[plain.hole])
    assert grain(painted[None]) > 3


def test_old_pixels_under_a_scar_have_no_influence_and_real_ones_stay():
    photo = data.coffee()
    scars = np.zeros(photo.shape[:2], bool)
    scars[50:300, 101:128] = scars[200:203] = True
    expected = paint(job_for(photo, scars=scars))
    assert np.array_equal(expected[~scars], photo[~scars])
    photo[scars] = MAGENTA
    assert np.array_equal(paint(job_for(photo, scars=scars)), expected)


def test_the_seed_decides_the_result():
    first, again, other = (
        paint(job_for(data.coffee(), (90, 0, 90, 0), seed=seed)) for seed in (1, 1, -2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("reach", [300, 1500])
def test_a_horizon_stays_level_and_sharp(reach):
    painted = paint(job_for(landscape(), (reach, 0, reach, 0)))
    assert is_sky(painted[:264]).all()
    assert not is_sky(painted[276:]).any()


def test_a_long_margin_invents_no_color():
    photo = landscape()
    photo[:270] = grainy(np.linspace((0, 30, 90), (0, 150, 240), 270)[:, None].repeat(600, 1), 2)
    photo[270:] = grainy(np.full((180, 600, 3), (190, 140, 100)), 3)
    photo[270:, -40:-20] = 60  # so that the sand is no level band
    far = paint(job_for(photo, (0, 0, 3000, 0)))[:, -600:].astype(int)
    assert (far[..., 1] < np.maximum(far[..., 0], far[..., 2]) + 5).all()  # never green
    assert not is_sky(far[300:]).any()


def test_a_thin_band_crosses_the_margin():
    photo = landscape()
    photo[270:300] = grainy(np.full((30, 600, 3), (200, 170, 110)), 3)
    beach = paint(job_for(photo, (0, 0, 400, 0)))[278:292, -50:]
    assert np.abs(beach.mean(axis=(0, 1)) - (200, 170, 110)).max() < 15


def test_sky_goes_above_and_ground_below_even_past_a_treetop():
    photo = landscape()
    photo[:270, 250:330] = photo[-1, :80]
    painted = paint(job_for(photo, (0, 400, 0, 400)))
    assert is_sky(painted[:300]).all()
    assert not is_sky(painted[850:]).any()


def test_a_gradient_carries_on_without_blotches():
    sky = paint(job_for(landscape(), (0, 300, 0, 0)))[:320, :, 0].astype(float)
    blocks = sky.reshape(16, 20, 30, 20).mean(axis=(1, 3))
    assert np.ptp(blocks, axis=1).max() < 3
    assert 5 < blocks[-1].mean() - blocks[0].mean() < 40
    assert np.abs(np.diff(blocks.mean(axis=1))).max() < 8


def test_grain_survives_and_the_join_does_not_show_at_full_size():
    photo = landscape(1800, 2400)
    painted = paint(job_for(photo, (600, 0, 0, 0)))
    for rows in (np.s_[:1000], np.s_[1200:]):
        assert grain(painted[rows, :600]) == pytest.approx(grain(photo[rows]), rel=0.25)
    columns = painted[:1000, 560:640].mean(axis=0)
    assert np.abs(np.diff(columns, axis=0)).max() < 0.6


def test_the_join_is_no_rougher_than_the_photo():
    painted = paint(job_for(data.chelsea(), (0, 100, 0, 0))).astype(float)
    steps = np.abs(np.diff(painted, axis=0)).mean(axis=(1, 2))
    assert steps[99] < 1.5 * steps[100:110].mean()


def test_a_scar_through_stripes_gets_the_stripes_back():
    stripes = 128 + 80 * np.sin(np.add.outer(np.arange(300), np.arange(400) / 2) / 4)
    photo = grainy(np.dstack([stripes] * 3), 1)
    scars = np.zeros((300, 400), bool)
    scars[100:140, 150:190] = True
    painted = paint(job_for(photo, scars=scars))
    assert np.abs(painted[scars].astype(int) - photo[scars]).mean() < 15  # a flat fill scores 51


@pytest.mark.parametrize("backdrop", [(255, 255, 255), (13, 77, 201), (0, 0, 0, 0), (9, 8, 7, 99)])
def test_a_plain_backdrop_is_continued_exactly(backdrop):
    photo = np.full((200, 300, len(backdrop)), backdrop, np.uint8)
    barred = np.zeros((200, 300), bool)
    barred[60:, 100:200] = True  # the product runs off the bottom
    photo[barred] = 180
    photo[5:40, 5:40] = 90  # and something that is not barred lies close to a corner
    job = job_for(photo, (50, 400, 3, 90), barred)
    assert (paint(job)[job.hole] == backdrop).all()


def test_a_plain_side_is_exact_when_the_other_is_not():
    photo = landscape()
    photo[:100] = 250
    painted = paint(job_for(photo, (0, 200, 0, 200)))
    assert (painted[:200] == 250).all()
    assert grain(painted[-200:]) > 10


def test_color_under_transparency_leaves_no_fringe():
    photo = np.dstack([landscape(), np.full((450, 600), 255, np.uint8)])
    photo[:271] = (*MAGENTA, 0)
    painted = paint(job_for(photo, (200, 0, 200, 0)))
    assert (painted[:255, :, 3] == 0).all()
    assert (painted[290:, :, 3] == 255).all()
    visible = painted[painted[..., 3] > 16].astype(int)
    assert (visible[:, 1] > visible[:, 2]).all()
    rim = painted[(painted[..., 3] > 40) & (painted[..., 3] < 215)]
    assert not len(rim) or rim[:, 1].mean() > 90  # nor a dark one


def test_with_everything_barred_the_hole_is_the_mean_color():
    photo = data.coffee()
    job = job_for(photo, (100, 0, 0, 50), barred=np.ones(photo.shape[:2], bool))
    assert np.abs(paint(job)[job.hole] - photo.mean(axis=(0, 1))).max() <= 1


def test_with_no_room_for_a_patch_colors_still_continue():
    barred = np.zeros((450, 600), bool)
    barred[:, 10:] = True
    painted = paint(job_for(landscape(), (200, 0, 0, 0), barred))
    assert is_sky(painted[:240, :200]).all()
    assert not is_sky(painted[300:, :200]).any()


def test_read_only_and_strided_arrays_are_accepted():
    job = job_for(data.coffee(), (40, 0, 0, 0))
    frozen = job.canvas.copy()
    frozen.flags.writeable = False
    awkward = replace(job, canvas=frozen, hole=np.asfortranarray(job.hole))
    assert np.array_equal(paint(awkward), paint(job))


def paint_odd_shapes(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        size = random.choice([1, 2, 3, 8, 9, 17, 40, 333, 901], 2)
        margins = random.choice([0, 0, 0, 1, 2, 13, 700], 4).tolist()
        photo = random.integers(100, 140, (*size, random.choice([3, 4])), np.uint8)
        barred, scars = (random.random(size) < random.choice([0, 0, 0.002, 0.5, 1]) for _ in "ab")
        job = job_for(photo, margins, barred & ~scars, scars)
        before = job.canvas.copy()
        painted = paint(job)
        assert np.array_equal(painted[~job.hole], before[~job.hole])
        colors = painted[job.hole][:, :3]
        assert ((colors > 50) & (colors < 190)).all(), (size, margins)


def test_odd_shapes_are_painted_within_bounds(tmp_path):
    # Bounds are checked only by kernels compiled for it, so this needs a process of its own.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    paint_odd_shapes(120)
