"""The geometry of a thumbor URL, rounded as thumbor rounds it."""

import math
from typing import NamedTuple

from anyratio.core.geometry import AXES, Box, Point, Size
from anyratio.server.thumbor.url import ThumborOptions, parse_corners

_MAX_STRETCH = 0.01  # thumbor does not crop between nearly equal ratios


class Layout(NamedTuple):
    """The source box, the size that it is resized to, and the size that ``fill`` pads to."""

    box: Box
    size: Size
    canvas_size: Size


def find_region(options: ThumborOptions, photo_size: Size) -> Box:
    """Return the manual crop within the photo, or the whole photo if that crop is empty."""
    frame = Box.from_size(photo_size)
    region = options.crop.intersect(frame) if options.crop else frame
    return region if region.area else frame


def compute_layout(options: ThumborOptions, photo_size: Size, focus: Point | None = None) -> Layout:
    """Compute the geometry for a photo.

    Args:
        options: The URL's operations.
        photo_size: The upright width and height.
        focus: The point to center on, in source pixels. A ``focal`` filter outranks it.
    """
    region = find_region(options, photo_size)
    requested = [
        region.size[axis] if side == "orig" else side
        for axis, side in zip(AXES, options.size, strict=True)
    ]
    if options.get_filter("no_upscale") is not None:
        requested = list(map(min, requested, photo_size))
    size = _complete_size((requested[0], requested[1]), region.size)
    if options.is_fit_in:
        return _fit_inside(options, region, size)
    if _has_similar_ratio(size, region.size):
        return Layout(region, size, size)
    return Layout(_crop_around(region, size, _find_center(options, region, focus)), size, size)


def _complete_size(requested: Size, source_size: Size) -> Size:
    """Replace a side of zero with the proportional length."""
    (width, height), (source_width, source_height) = requested, source_size
    if not (width or height):
        return source_size
    return (
        width or max(1, round(height * source_width / source_height)),
        height or max(1, round(width * source_height / source_width)),
    )


def _has_similar_ratio(first: Size, second: Size) -> bool:
    a, b = first[0] / first[1], second[0] / second[1]
    return round(a, 2) == round(b, 2) and math.isclose(a, b, rel_tol=_MAX_STRETCH)


def _find_center(options: ThumborOptions, region: Box, focus: Point | None) -> Point:
    """Return the point to center on, relative to ``region``."""
    focal = options.get_filter("focal")
    point = parse_corners(focal).center if focal else focus
    if point and all(region[axis] <= point[axis] <= region[axis + 2] for axis in AXES):
        return point[0] - region[0], point[1] - region[1]
    return options.alignment[0] * region.size[0], options.alignment[1] * region.size[1]


def _crop_around(region: Box, size: Size, center: Point) -> Box:
    (width, height), (region_width, region_height) = size, region.size
    if width * region_height > height * region_width:
        lengths = region_width, max(1, round(region_width * height / width))
    else:
        lengths = math.ceil(region_height * width / height), region_height
    x0, y0 = (
        region[axis]
        + min(max(0, round(int(center[axis]) - length / 2)), region.size[axis] - length)
        for axis, length in zip(AXES, lengths, strict=True)
    )
    return Box(x0, y0, x0 + lengths[0], y0 + lengths[1])


def _fit_inside(options: ThumborOptions, region: Box, bounds: Size) -> Layout:
    width, height = region.size
    if options.is_adaptive and (width - height) * (bounds[0] - bounds[1]) < 0:
        bounds = bounds[1], bounds[0]
    scale = (max if options.is_full else min)(bounds[0] / width, bounds[1] / height)
    if scale >= 1 and not options.is_full:
        scale = scale if options.get_filter("upscale") is not None and all(options.size) else 1
        offset = 1e-5  # the upscale filter truncates
    else:
        offset = 0.5 + 1e-5
    size = max(1, int(width * scale + offset)), max(1, int(height * scale + offset))
    canvas = [max(bounds[axis], size[axis]) if options.size[axis] else size[axis] for axis in AXES]
    return Layout(region, size, (canvas[0], canvas[1]))
