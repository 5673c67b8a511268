"""The renderer's guarantees, on random plans that no planner constrains."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import anyratio
from anyratio.core.geometry import Box, Margins
from anyratio.core.shrink import FULL_SHIFT, Shrink

pytestmark = pytest.mark.slow  # the kernels compile on first use

SIZE = (60, 40)
SHAPE = SIZE[::-1]


@st.composite
def generate_plans(draw, fill):
    """Any window, shrink, margins and repaint mask, at any output scale."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    x0, y0 = draw(st.integers(0, SIZE[0] - 1)), draw(st.integers(0, SIZE[1] - 1))
    box = Box(x0, y0, draw(st.integers(x0 + 1, SIZE[0])), draw(st.integers(y0 + 1, SIZE[1])))
    margins = Margins(*draw(st.tuples(*[st.sampled_from([0, 0, 1, 25])] * 4)))
    inner_size, shrink = list(box.size), None
    if (axis := draw(st.sampled_from([None, 0, 1]))) is not None:
        inner_size[axis] = draw(st.integers(1, inner_size[axis]))
        shifts = rng.integers(FULL_SHIFT, size=rng.choice([1, 3, 20], 2), dtype=np.uint16)
        shrink = Shrink(axis, inner_size[axis], np.sort(shifts))
    scale = draw(st.sampled_from([0.3, 1, 2.5]))
    size = tuple(
        max(1, round(scale * (margins[axis] + inner_size[axis] + margins[axis + 2])))
        for axis in (0, 1)
    )
    repaint = rng.random((5, 7)) < 0.2 if draw(st.booleans()) else None
    return anyratio.Plan(SIZE, box, size, shrink, margins, repaint, fill=fill)


def make_noise(channel_count, seed=0):
    return np.random.default_rng(seed).integers(50, 200, (*SHAPE, channel_count), np.uint8)


def render_pixels(pixels, plan, **options):
    return np.asarray(anyratio.apply_plan(pixels, plan, **options).image)


@given(generate_plans("custom"), st.sampled_from([3, 4]))
def test_render_painter_determines_exactly_the_invented_pixels(plan, channel_count):
    black, white = (
        render_pixels(
            make_noise(channel_count),
            plan,
            painter=lambda job, value=value: np.full_like(job.canvas, value),
        )
        for value in (0, 255)
    )
    hole = plan.invented()
    assert (black[hole] == 0).all()
    assert (white[hole] == 255).all()
    assert np.array_equal(black[~hole], white[~hole])


@given(generate_plans("white"))
def test_render_uniform_source_stays_uniform(plan):
    color = (13, 77, 201)
    pixels = render_pixels(np.full((*SHAPE, 3), color, np.uint8), plan)
    assert (pixels[~plan.invented()] == color).all()


@given(st.sampled_from(["white", "blur", "patch"]).flatmap(generate_plans))
def test_render_color_under_transparency_is_never_visible(plan):
    source = make_noise(4)
    is_transparent = source[..., 3] < 120
    source[..., 3] = 255
    composites = []
    for hidden_color in ((255, 0, 255, 0), (0, 255, 0, 0)):
        source[is_transparent] = hidden_color
        composites.append(anyratio.apply_plan(source, plan).image.convert("RGBA").convert("RGBa"))
    assert composites[0].tobytes() == composites[1].tobytes()


@pytest.mark.parametrize(("fill", "is_repainted"), [("patch", False), ("blur", True)])
def test_render_animation_repaints_margins_only_for_per_frame_fills(fill, is_repainted):
    frames = [make_noise(3), make_noise(3, seed=1) // 2]
    file = io.BytesIO()
    Image.fromarray(frames[0]).save(file, "PNG", append_images=[Image.fromarray(frames[1])])
    plan = anyratio.Plan(
        SIZE, Box.from_size(SIZE), (60, 60), margins=Margins(0, 20, 0, 0), fill=fill
    )
    first, second = map(np.asarray, anyratio.apply_plan(file.getvalue(), plan).frames)
    assert np.array_equal([first[20:], second[20:]], frames)
    assert np.array_equal(first[:20], second[:20]) != is_repainted


@pytest.mark.parametrize(
    ("painter", "actual"),
    [
        (lambda job: None, "NoneType"),
        (lambda job: job.canvas.tolist(), "list"),
        (lambda job: job.canvas / 255, r"float64 \(60, 60, 3\)"),
    ],
)
def test_render_invalid_painter_output_raises_with_actual_type(painter, actual):
    with pytest.raises(anyratio.ModelError, match=rf"shape \(60, 60, 3\), got {actual}$"):
        anyratio.fit(make_noise(3), "1:1", "extend", painter=painter)


def test_render_reference_has_white_in_place_of_transparent_pixels():
    source = np.full((*SHAPE, 4), (255, 0, 255, 0), np.uint8)
    source[10:30, 20:40] = (13, 77, 201, 255)
    references = []

    def record_reference(job):
        references.append(job.reference)
        return job.canvas

    anyratio.fit(source, "1:1", "extend", painter=record_reference)
    assert np.array_equal(references[0], np.where(source[..., 3:], source[..., :3], 255))
