"""The one renderer: window, shrink, margins, paint."""

import numpy as np
from PIL import Image

from anyratio.core.errors import ModelError
from anyratio.core.fills import get_fill_spec, parse_fill_color
from anyratio.core.geometry import Box, Size
from anyratio.core.plan import Plan
from anyratio.core.protocols import Painter, PaintJob, Source
from anyratio.imageops.resize import resize_image, resize_mask

_MAX_PIXEL_ART_SIDE, _MAX_PIXEL_ART_COLORS = 256, 32
_REFERENCE_AREA = 256 * 256
_STRIPE_AREA = (
    250_000  # pixels moved between Pillow and NumPy at a time, so that they stay in cache
)


def render_frames(photo: Source, plan: Plan, painter: Painter | None) -> list[Image.Image]:
    """Every frame of the photo through the plan."""
    frames = (_reshape(frame, plan) for frame in photo.decode_frames(plan.scale))
    if not plan.paints:
        return list(frames)
    assert painter is not None
    reference = photo.make_thumbnail(_REFERENCE_AREA).convert("RGB")
    results = [_paint(next(frames), plan, painter, reference)]
    for frame in frames:
        # A blur changes smoothly with the picture. Any other paint would flicker, so it is held.
        results.append(
            _paint(frame, plan, painter, reference)
            if get_fill_spec(plan.fill).is_per_frame
            else _restore(results[0].copy(), frame, plan)
        )
    return results


def _is_pixel_art(image: Image.Image) -> bool:
    """Whether an image is small, with so few colors that its hard edges are deliberate."""
    max_colors = min(_MAX_PIXEL_ART_COLORS, max(2, image.width * image.height // 8))
    return max(image.size) <= _MAX_PIXEL_ART_SIDE and image.getcolors(max_colors) is not None


def _reshape(source: Image.Image, plan: Plan) -> Image.Image:
    window = plan.box.rescale(plan.source_size, source.size)
    full_size = plan.window_size == plan.box.size and source.size == plan.source_size
    if plan.shrink is None and plan.paints and full_size and plan.box.size == source.size:
        picture = source  # painting only reads it
    elif plan.shrink is None and plan.scale >= 2 and _is_pixel_art(source):
        picture = source.resize(plan.window_size, Image.Resampling.NEAREST, window)
    elif plan.shrink is None:
        picture = resize_image(source, plan.window_size, window)
    else:
        from anyratio.render.warp import shrink  # numba loads only for a shrink

        if full_size:
            picture = shrink(source, plan.box, plan)  # spares a full-size copy
        else:
            picture = shrink(
                resize_image(source, plan.window_size, window),
                Box.from_size(plan.window_size),
                plan,
            )
    color = parse_fill_color(plan.fill)
    return picture.convert("RGBA") if plan.paints and color and color[3] < 255 else picture


def _paint(
    picture: Image.Image, plan: Plan, painter: Painter, reference: Image.Image
) -> Image.Image:
    inner, hole = plan.inner, plan.invented()
    if not hole.any():  # the margins round to nothing at this size
        return picture.copy()
    canvas = np.zeros((*hole.shape, len(picture.getbands())), np.uint8)
    for stripe in _stripes(picture.size):
        canvas[inner.slices][stripe.slices] = np.asarray(picture.crop(stripe))
    barred = np.zeros_like(hole) if plan.barred is None else plan.transform_array(plan.barred)
    painted = painter(PaintJob(canvas, hole, barred, inner, np.asarray(reference), plan.seed))
    if getattr(painted, "shape", None) != canvas.shape or painted.dtype != np.uint8:
        raise ModelError(f"the painter must return a uint8 array of shape {canvas.shape}")
    del canvas, barred  # at 50 megapixels these weigh on the peak

    result = Image.new(picture.mode, plan.size, None)
    for stripe in _stripes(plan.size):
        if hole[stripe.slices].any():
            result.paste(Image.fromarray(painted[stripe.slices]), stripe[:2])
    return _restore(result, picture, plan)


def _stripes(size: Size) -> list[Box]:
    width, height = size
    rows = 1 + _STRIPE_AREA // width
    return [Box(0, top, width, min(top + rows, height)) for top in range(0, height, rows)]


def _restore(painted: Image.Image, picture: Image.Image, plan: Plan) -> Image.Image:
    """Put the real pixels back."""
    inner = plan.inner
    real = None if plan.repaint is None else Image.fromarray(~resize_mask(plan.repaint, inner.size))
    painted.paste(picture, inner[:2], real)
    return painted
