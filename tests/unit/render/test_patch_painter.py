"""The patch painter, on synthetic scenes with known continuations."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from anyratio.core.protocols import PaintJob
from anyratio.render.patchmatch import paint

pytestmark = pytest.mark.slow  # the kernels compile on first use

MAGENTA = (255, 0, 255)


def make_job(photo, margins=(0, 0, 0, 0), barred=None, interior_holes=None, seed=0):
    """Margins are left, top, right, bottom; the masks are the photo's size."""
    left, top, right, bottom = margins
    height, width = photo.shape[:2]
    pad = ((top, bottom), (left, right))
    empty_mask = np.zeros((height, width), bool)
    return PaintJob(
        canvas=np.pad(photo, (*pad, (0, 0))),
        hole=np.pad(
            empty_mask if interior_holes is None else interior_holes, pad, constant_values=True
        ),
        barred=np.pad(empty_mask if barred is None else barred, pad),
        inner=(left, top, left + width, top + height),
        reference=photo[..., :3].copy(),
        seed=seed,
    )


def add_noise(image, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (*image.shape[:2], 1))
    return (image + noise).round().clip(0, 255).astype(np.uint8)


def make_landscape(height=450, width=600):
    """A sky that lightens toward a horizon at 60% of the height, over textured green ground."""
    horizon = height * 3 // 5
    sky = np.linspace((70, 120, 210), (170, 200, 240), horizon)[:, None].repeat(width, axis=1)
    ground = np.full((height - horizon, width, 3), (60, 110, 40))
    return np.concatenate([add_noise(sky, 2), add_noise(ground, 14)])


def is_sky(pixels):
    return pixels[..., 2].astype(int) > pixels[..., 1]


def measure_texture(pixels):
    return np.diff(pixels[..., 1].astype(float), axis=1).std()


@pytest.mark.parametrize("size", [(45, 60), (450, 600), (1501, 2003)])
@pytest.mark.parametrize("channels", [3, 4])
def test_paint_barred_pixels_do_not_affect_result(size, channels):
    height, width = size
    photo = np.dstack([make_landscape(*size), np.full(size, 255, np.uint8)])[..., :channels]
    barred, interior_holes = np.zeros((2, *size), bool)
    barred[height // 3 :, : width // 4] = True  # touches two sides
    barred[1::97, 2::89] = True  # single pixels, smaller than a cell
    interior_holes[:, width // 4 : width // 3] = True
    barred &= ~interior_holes
    margins = (width // 2, height // 3, 7, height // 2)
    original_job = make_job(photo, margins, barred, interior_holes)
    photo[barred, :3] = MAGENTA
    magenta_job = make_job(photo, margins, barred, interior_holes)

    painted = paint(magenta_job)[magenta_job.hole]
    assert np.array_equal(painted, paint(original_job)[original_job.hole])
    assert measure_texture(painted[None]) > 3


def test_paint_interior_hole_ignores_its_pixels_and_keeps_others():
    photo = data.coffee()
    interior_holes = np.zeros(photo.shape[:2], bool)
    interior_holes[50:300, 101:128] = interior_holes[200:203] = True
    expected = paint(make_job(photo, interior_holes=interior_holes))
    assert np.array_equal(expected[~interior_holes], photo[~interior_holes])
    photo[interior_holes] = MAGENTA
    assert np.array_equal(paint(make_job(photo, interior_holes=interior_holes)), expected)


def test_paint_same_seed_gives_same_result():
    first, again, other = (
        paint(make_job(data.coffee(), (90, 0, 90, 0), seed=seed)) for seed in (1, 1, -2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("margin_width", [300, 1500])
def test_paint_side_margins_keep_horizon_level_and_sharp(margin_width):
    painted = paint(make_job(make_landscape(), (margin_width, 0, margin_width, 0)))
    assert is_sky(painted[:264]).all()
    assert not is_sky(painted[276:]).any()


def test_paint_wide_margin_adds_no_new_color():
    photo = make_landscape()
    photo[:270] = add_noise(np.linspace((0, 30, 90), (0, 150, 240), 270)[:, None].repeat(600, 1), 2)
    photo[270:] = add_noise(np.full((180, 600, 3), (190, 140, 100)), 3)
    photo[270:, -40:-20] = 60  # so that the sand is not a uniform band
    far = paint(make_job(photo, (0, 0, 3000, 0)))[:, -600:].astype(int)
    assert (far[..., 1] < np.maximum(far[..., 0], far[..., 2]) + 5).all()  # never green
    assert not is_sky(far[300:]).any()


def test_paint_thin_horizontal_band_crosses_margin():
    photo = make_landscape()
    photo[270:300] = add_noise(np.full((30, 600, 3), (200, 170, 110)), 3)
    beach = paint(make_job(photo, (0, 0, 400, 0)))[278:292, -50:]
    assert np.abs(beach.mean(axis=(0, 1)) - (200, 170, 110)).max() < 15


def test_paint_object_at_top_edge_keeps_sky_above_and_ground_below():
    photo = make_landscape()
    photo[:270, 250:330] = photo[-1, :80]
    painted = paint(make_job(photo, (0, 400, 0, 400)))
    assert is_sky(painted[:300]).all()
    assert not is_sky(painted[850:]).any()


def test_paint_gradient_continues_smoothly():
    sky = paint(make_job(make_landscape(), (0, 300, 0, 0)))[:320, :, 0].astype(float)
    blocks = sky.reshape(16, 20, 30, 20).mean(axis=(1, 3))
    assert np.ptp(blocks, axis=1).max() < 3
    assert 5 < blocks[-1].mean() - blocks[0].mean() < 40
    assert np.abs(np.diff(blocks.mean(axis=1))).max() < 8


def test_paint_large_photo_keeps_texture_and_hides_boundary():
    photo = make_landscape(1800, 2400)
    painted = paint(make_job(photo, (600, 0, 0, 0)))
    for rows in (np.s_[:1000], np.s_[1200:]):
        assert measure_texture(painted[rows, :600]) == pytest.approx(
            measure_texture(photo[rows]), rel=0.25
        )
    columns = painted[:1000, 560:640].mean(axis=0)
    assert np.abs(np.diff(columns, axis=0)).max() < 0.6


def test_paint_boundary_gradient_matches_photo():
    painted = paint(make_job(data.chelsea(), (0, 100, 0, 0))).astype(float)
    row_differences = np.abs(np.diff(painted, axis=0)).mean(axis=(1, 2))
    assert row_differences[99] < 1.5 * row_differences[100:110].mean()


def test_paint_interior_hole_reconstructs_stripes():
    stripes = 128 + 80 * np.sin(np.add.outer(np.arange(300), np.arange(400) / 2) / 4)
    photo = add_noise(np.dstack([stripes] * 3), 1)
    interior_holes = np.zeros((300, 400), bool)
    interior_holes[100:140, 150:190] = True
    painted = paint(make_job(photo, interior_holes=interior_holes))
    assert (
        np.abs(painted[interior_holes].astype(int) - photo[interior_holes]).mean() < 15
    )  # a flat fill scores 51


@pytest.mark.parametrize("backdrop", [(255, 255, 255), (13, 77, 201), (0, 0, 0, 0), (9, 8, 7, 99)])
def test_paint_uniform_backdrop_continues_exactly(backdrop):
    photo = np.full((200, 300, len(backdrop)), backdrop, np.uint8)
    barred = np.zeros((200, 300), bool)
    barred[60:, 100:200] = True  # the product touches the bottom edge
    photo[barred] = 180
    photo[5:40, 5:40] = 90  # and something that is not barred lies close to a corner
    job = make_job(photo, (50, 400, 3, 90), barred)
    assert (paint(job)[job.hole] == backdrop).all()


def test_paint_one_uniform_side_is_exact_and_other_is_textured():
    photo = make_landscape()
    photo[:100] = 250
    painted = paint(make_job(photo, (0, 200, 0, 200)))
    assert (painted[:200] == 250).all()
    assert measure_texture(painted[-200:]) > 10


def test_paint_color_under_transparency_leaves_no_fringe():
    photo = np.dstack([make_landscape(), np.full((450, 600), 255, np.uint8)])
    photo[:271] = (*MAGENTA, 0)
    painted = paint(make_job(photo, (200, 0, 200, 0)))
    assert (painted[:255, :, 3] == 0).all()
    assert (painted[290:, :, 3] == 255).all()
    visible = painted[painted[..., 3] > 16].astype(int)
    assert (visible[:, 1] > visible[:, 2]).all()
    translucent = painted[(painted[..., 3] > 40) & (painted[..., 3] < 215)]
    assert not len(translucent) or translucent[:, 1].mean() > 90  # no dark fringe either


def test_paint_everything_barred_gives_mean_color():
    photo = data.coffee()
    job = make_job(photo, (100, 0, 0, 50), barred=np.ones(photo.shape[:2], bool))
    assert np.abs(paint(job)[job.hole] - photo.mean(axis=(0, 1))).max() <= 1


def test_paint_no_copyable_patch_extrapolates_colors():
    barred = np.zeros((450, 600), bool)
    barred[:, 10:] = True
    painted = paint(make_job(make_landscape(), (200, 0, 0, 0), barred))
    assert is_sky(painted[:240, :200]).all()
    assert not is_sky(painted[300:, :200]).any()


def test_paint_read_only_and_strided_arrays_give_same_result():
    job = make_job(data.coffee(), (40, 0, 0, 0))
    read_only = job.canvas.copy()
    read_only.flags.writeable = False
    strided_job = replace(job, canvas=read_only, hole=np.asfortranarray(job.hole))
    assert np.array_equal(paint(strided_job), paint(job))


def check_random_shapes(count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        size = rng.choice([1, 2, 3, 8, 9, 17, 40, 333, 901], 2)
        margins = rng.choice([0, 0, 0, 1, 2, 13, 700], 4).tolist()
        photo = rng.integers(100, 140, (*size, rng.choice([3, 4])), np.uint8)
        barred, interior_holes = (
            rng.random(size) < rng.choice([0, 0, 0.002, 0.5, 1]) for _ in "ab"
        )
        job = make_job(photo, margins, barred & ~interior_holes, interior_holes)
        before = job.canvas.copy()
        painted = paint(job)
        assert np.array_equal(painted[~job.hole], before[~job.hole])
        colors = painted[job.hole][:, :3]
        assert ((colors > 50) & (colors < 190)).all(), (size, margins)


def test_paint_random_shapes_stays_within_bounds(tmp_path):
    # Bounds are checked only by kernels compiled for it, so this needs a process of its own.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    check_random_shapes(120)
