"""Encoding, and writing a file so that it is either whole or absent."""

import io
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, PngImagePlugin

from anyratio.core.errors import OutputError
from anyratio.core.options import ANIMATED_FORMATS, FORMAT_SUFFIXES, QUALITY, validate_integer
from anyratio.image_io import color_management
from anyratio.image_io.animation import Animation, playable, saving_options
from anyratio.image_io.metadata import GIF_XMP, Metadata
from anyratio.image_io.palette import paletted
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.runtime.atomic_write import write_atomic

LOSSLESS_FORMATS = {"GIF", "PNG", "TIFF"}  # or at least deaf to quality

_OPTIONS: dict[str, dict[str, Any]] = {
    # Level 3 is within a few percent of the default's size on photos, in a third of the time.
    "PNG": {"compress_level": 3},
    "WEBP": {"method": 2},
    # The encoder's bytes depend on its threads, so their number is fixed.
    "AVIF": {"speed": 9, "max_threads": 2},
    "TIFF": {"compression": "tiff_lzw"},
}
_TIFF_XMP, _TIFF_PREDICTOR = 700, 317
# Readers take XMP for GIF's length-prefixed blocks; wherever they land, this leads to the end.
_GIF_XMP_END = bytes([1, *range(255, -1, -1), 0])


def choose_default_format(source_format: str | None, image: Image.Image, *, animated: bool) -> str:
    """The source's format where that is sensible, else JPEG for HEIC and PNG for the rest."""
    name = "JPEG" if source_format == "HEIF" else source_format
    poor = (name == "JPEG" and image.mode == "RGBA") or (name == "GIF" and not animated)
    return name if name in FORMAT_SUFFIXES and not poor else "PNG"


def encode_image(
    picture: Image.Image | Animation,
    format_name: str,
    quality: int,
    metadata: Metadata,
    source_type: str | None = None,
    *,
    lossless: bool = False,
) -> bytes:
    """A format that holds no animation gets the first frame."""
    validate_integer("quality", quality, 1, 100)
    if isinstance(picture, Animation) and format_name in ANIMATED_FORMATS:
        animation = playable(picture, format_name)
        frames = animation.frames
    else:
        animation, frames = (
            None,
            picture.frames[:1] if isinstance(picture, Animation) else [picture],
        )
    xmp = metadata.xmp(source_type, with_exif=format_name == "GIF")
    options = _tags(format_name, metadata, xmp) | _OPTIONS.get(format_name, {})
    if format_name not in LOSSLESS_FORMATS:
        options["quality"] = quality
    if format_name == "WEBP" and lossless:
        options |= {"lossless": True, "quality": 25}  # which then means effort
    if format_name == "JPEG":
        frames = [color_management.flatten_alpha(frames[0])]
    if format_name == "GIF":
        frames = paletted(
            [color_management.convert_profile(f, metadata.profile, to_srgb=True) for f in frames]
        )
    if animation:
        options |= saving_options(animation._replace(frames=frames), format_name)
    buffer = io.BytesIO()
    try:
        frames[0].save(buffer, format_name, **options)
    except (OSError, ValueError, RuntimeError, struct.error) as error:
        size = f"{frames[0].width}x{frames[0].height}"
        raise OutputError(f"cannot encode {size} as {format_name}: {error}") from error
    data = buffer.getvalue()
    if format_name == "GIF" and xmp:
        return b"GIF89a" + data[6:-1] + GIF_XMP + xmp + _GIF_XMP_END + data[-1:]
    return data


def _tags(format_name: str, metadata: Metadata, xmp: bytes) -> dict[str, Any]:
    """The options that carry the profile and the credits."""
    if format_name == "GIF":
        return {}
    options: dict[str, Any] = {"icc_profile": metadata.profile}
    if format_name == "TIFF":
        tags = {**metadata.exif_tags(), _TIFF_PREDICTOR: 2} | ({_TIFF_XMP: xmp} if xmp else {})
        return options | {"tiffinfo": tags}
    if format_name == "PNG" and xmp:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", xmp)
    return options | {"exif": metadata.exif(), "xmp": xmp}


def encode_map(values: FloatArray | Mask) -> bytes:
    """A 0..1 map as a grey PNG."""
    gray = (
        values * np.uint8(255) if values.dtype == bool else np.rint(values * 255).astype(np.uint8)
    )
    return encode_image(Image.fromarray(gray), "PNG", QUALITY, Metadata())


def write_output_file(path: Path, data: bytes) -> None:
    try:
        write_atomic(path, data, os.urandom(6).hex())
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
