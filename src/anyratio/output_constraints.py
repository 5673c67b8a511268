"""Apply a target's and a request's rules for color, background, format and file size."""

from dataclasses import replace

from PIL import Image

from anyratio.core.fills import parse_fill_color
from anyratio.core.formats import ANIMATED_FORMATS
from anyratio.core.options import EncodeOptions
from anyratio.core.target import Target
from anyratio.image_io import color_management
from anyratio.image_io.encoding import DEFAULT_QUALITIES
from anyratio.imageops.alpha import flatten_alpha
from anyratio.result import Result


def apply_output_constraints(result: Result, target: Target, options: EncodeOptions) -> Result:
    """Return ``result`` with its color, format and encoding settings decided.

    The target's ``format`` outranks the request's, and the lower byte limit holds.
    """
    max_bytes = min((int(x) for x in (target.max_bytes, options.max_bytes) if x), default=None)
    profile = result.metadata.profile or b""
    is_profile_large = max_bytes and len(profile) > max_bytes / 4
    needs_srgb = profile and (target.srgb or target.background or is_profile_large)
    background = parse_fill_color(target.background) if target.background else None

    def convert_frame(frame: Image.Image) -> Image.Image:
        if needs_srgb:
            frame = color_management.convert_profile(frame, profile, to_srgb=True)
            frame.info = {}
        if background and background[3] == 255:
            return flatten_alpha(frame, background[:3])
        return frame

    requested_format = target.format or options.format
    result = replace(
        result,
        frames=[convert_frame(frame) for frame in result.frames],
        metadata=replace(
            result.metadata,
            profile=None if needs_srgb else result.metadata.profile,
            dpi=_choose_dpi(result, target, options),
            keep_private=options.keep_metadata,
        ),
        format=requested_format or result.format,
        quality=options.quality,
        max_bytes=max_bytes,
    )
    return result if requested_format else _choose_format(result, target.accepts)


def _choose_dpi(result: Result, target: Target, options: EncodeOptions) -> float | None:
    """A print that was not enlarged gets a lower dpi, so that it keeps its physical size."""
    if target.print_size and result.plan.size != target.size:
        return round(result.plan.size[0] / target.print_size[0], 1)
    return options.dpi or target.dpi or result.metadata.dpi


def _choose_format(result: Result, accepted: tuple[str, ...]) -> Result:
    """Replace a default format that the platform rejects, or that cannot meet the byte limit."""
    if len(result.frames) > 1:  # to lose the animation would be worse than a rejected format
        if accepted and result.format not in accepted:
            note = f"{result.format} keeps the animation, but the target accepts only "
            result = replace(result, notes=[*result.notes, note + " or ".join(accepted)])
        accepted = ()
    if accepted and result.format not in accepted:
        can_keep_alpha = "PNG" in accepted and not color_management.is_opaque(result.image)
        result = replace(result, format="PNG" if can_keep_alpha else accepted[0])
    is_lossless = result.format not in DEFAULT_QUALITIES
    if not (result.max_bytes and is_lossless and len(result.encode()) > result.max_bytes):
        return result
    is_plain = color_management.is_opaque(result.image) and len(result.frames) == 1
    lossy_formats = ("JPEG", "WEBP") if is_plain else ("WEBP", "JPEG")
    allowed = (name for name in lossy_formats if name in (accepted or lossy_formats))
    return replace(result, format=next(allowed, result.format))


def collect_encoding_flags(result: Result, format_name: str, byte_count: int) -> list[str]:
    """Return the review flags that depend on the encoded file's format and size."""
    limit = result.max_bytes or byte_count
    is_animation_lost = len(result.frames) > 1 and format_name not in ANIMATED_FORMATS
    flags = {
        f"larger than {limit:,} bytes": byte_count > limit,
        "only the first frame of an animation": is_animation_lost,
    }
    return [flag for flag, is_raised in flags.items() if is_raised]
