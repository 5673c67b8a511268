"""Hold a result to its target's rules for colour, background, format and bytes."""

from dataclasses import replace

from PIL import Image

from anyratio.core.options import ANIMATED_FORMATS, parse_fill_color
from anyratio.core.target import Target
from anyratio.image_io import color_management
from anyratio.image_io.encoding import LOSSLESS_FORMATS
from anyratio.result import Result


def apply_output_constraints(result: Result, target: Target) -> Result:
    own = result.metadata.profile or b""
    bulky = target.max_bytes and len(own) > target.max_bytes / 4
    profile = own if target.srgb or target.background or bulky else None
    background = target.background and parse_fill_color(target.background)

    def prepared(frame: Image.Image) -> Image.Image:
        if profile:
            frame = color_management.convert_profile(frame, profile, to_srgb=True)
            frame.info = {}
        opaque = background and background[3] == 255
        return (
            color_management.flatten_alpha(frame, background[:3])
            if background and opaque
            else frame
        )

    result = replace(
        result,
        frames=[prepared(frame) for frame in result.frames],
        metadata=replace(result.metadata, profile=None) if profile else result.metadata,
        format=target.format or result.format,
        max_bytes=target.max_bytes,
    )
    # Quality cannot shrink a lossless file, so a format that nobody asked for gives way.
    negotiable = target.max_bytes and not target.format and result.format in LOSSLESS_FORMATS
    if negotiable and len(result.encode()) > (target.max_bytes or 0):
        plain = color_management.is_opaque(result.image) and len(result.frames) == 1
        result = replace(result, format="JPEG" if plain else "WEBP")
    return result


def collect_encoding_flags(result: Result, format_name: str, size: int) -> list[str]:
    """Reasons to look that arise only once a result is a file of some format and size."""
    limit = result.max_bytes or size
    checks = {
        f"larger than {limit:,} bytes": size > limit,
        "only the first frame of an animation": len(result.frames) > 1
        and format_name not in ANIMATED_FORMATS,
    }
    return [reason for reason, holds in checks.items() if holds]
