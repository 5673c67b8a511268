"""Render a thumbor URL through the pipeline, then apply its flips and filters."""

import math
import re
from dataclasses import replace

from PIL import Image, ImageOps

from anyratio import pipeline
from anyratio.core.errors import UsageError
from anyratio.core.fills import parse_fill_color
from anyratio.core.geometry import Size
from anyratio.core.limits import validate_output_size
from anyratio.core.options import EncodeOptions, Limits, PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.protocols import Source
from anyratio.core.request import FitRequest
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.imageops.alpha import flatten_alpha
from anyratio.output_constraints import apply_output_constraints
from anyratio.planning.planner import Decision
from anyratio.result import Result
from anyratio.server.thumbor.layout import Layout, compute_layout, find_region
from anyratio.server.thumbor.url import ThumborOptions

_COLOR_FILTERS = "background_color", "fill", "grayscale", "strip_icc"  # these need sRGB
_ALTERING_FILTERS = "fill", "grayscale"


def needs_analysis(options: ThumborOptions) -> bool:
    """Whether the URL leaves the position of a crop to the subject finder."""
    is_cropped = all(options.size) and not options.is_fit_in
    return options.is_smart and is_cropped and not options.get_filter("focal")


def plan_url(
    options: ThumborOptions, photo: Source, scene: Scene | None, limits: Limits
) -> tuple[Decision, Size]:
    """Plan a URL. ``scene`` is given if ``needs_analysis``.

    Returns:
        The decision, and the largest size that a filter can pad it to. Unless the subject
        chose the crop, ``subject_kept`` is NaN.

    Raises:
        UsageError: If the result would exceed ``limits``.
    """
    layout = compute_layout(options, photo.size, scene.focus if scene else None)
    has_fill = options.get_filter("fill") is not None
    canvas_size = layout.canvas_size if has_fill else layout.size
    validate_output_size(canvas_size, photo.frame_count, limits.max_pixels)
    if scene and find_region(options, photo.size).size == photo.size:
        return _plan_smart_crop(scene, layout, limits), canvas_size
    return Decision(
        Plan(photo.size, layout.box, layout.size), math.nan, list(photo.review), []
    ), canvas_size


def _plan_smart_crop(scene: Scene, layout: Layout, limits: Limits) -> Decision:
    target = Target.parse("{}x{}px".format(*layout.size))
    return pipeline.plan_request(
        scene, FitRequest((target,), PlanOptions(alter=False), limits=limits)
    )[0]


def render_url(
    options: ThumborOptions, photo: Source, decision: Decision, canvas_size: Size, limits: Limits
) -> Result:
    """Render the output of ``plan_url``.

    Raises:
        UsageError: If a filter's color, format or quality is invalid.
    """
    quality, names = options.get_filter("quality"), dict(options.filters).keys()
    encode_options = EncodeOptions(
        format=options.get_filter("format"),
        quality=int(quality) if quality else None,
        max_bytes=options.get_filter("max_bytes"),
    )
    result = pipeline.render_plan(photo, decision.plan, None, limits.max_pixels)
    target = Target("thumbor", None, srgb=any(name in names for name in _COLOR_FILTERS))
    result = apply_output_constraints(result, target, encode_options)
    is_altered = any(name in names for name in _ALTERING_FILTERS) or any(options.flips)
    metadata = result.metadata
    return replace(
        result,
        frames=[_apply_filters(frame, options, canvas_size) for frame in result.frames],
        review=list(decision.review),
        notes=[*result.notes, *decision.notes],
        source_type="algorithmicallyEnhanced" if is_altered else None,
        metadata=replace(metadata, exif_fields={}) if "strip_exif" in names else metadata,
    )


def _apply_filters(frame: Image.Image, options: ThumborOptions, canvas_size: Size) -> Image.Image:
    frame = ImageOps.mirror(frame) if options.flips[0] else frame
    frame = ImageOps.flip(frame) if options.flips[1] else frame
    for name, arguments in options.filters:
        if name == "grayscale":
            frame = frame.convert("LA").convert(frame.mode)
        elif name == "rotate":
            frame = frame.rotate(int(arguments), expand=True)
            canvas_size = canvas_size[::-1] if int(arguments) % 180 else canvas_size
        elif name == "background_color":
            frame = flatten_alpha(frame, _parse_color(name, arguments)[:3])
        elif name == "fill":
            frame = _pad_frame(frame, canvas_size, arguments)
    return frame


def _pad_frame(frame: Image.Image, size: Size, arguments: str) -> Image.Image:
    color_name, _, flag = arguments.partition(",")
    color = _parse_color("fill", color_name)
    if flag.strip().lower() in {"true", "1"} and color[3] == 255:
        frame = flatten_alpha(frame, color[:3])
    mode = frame.mode if color[3] == 255 else "RGBA"
    canvas = Image.new(mode, size, color[: len(mode)])
    canvas.paste(frame, ((size[0] - frame.width) // 2, (size[1] - frame.height) // 2))
    return canvas


def _parse_color(filter_name: str, text: str) -> tuple[int, int, int, int]:
    """Parse a color name, or hexadecimal digits without "#"."""
    color = parse_fill_color("#" * bool(re.fullmatch("[0-9a-fA-F]+", text)) + text.lower())
    if not color:
        raise UsageError(f"the filter {filter_name!r} needs a color, got {text!r}")
    return color
