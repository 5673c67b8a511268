"""Encode images with their profile and metadata."""

import io
import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from anyratio.core.errors import OutputError
from anyratio.core.formats import ANIMATED_FORMATS, FORMAT_SUFFIXES
from anyratio.core.metadata import Metadata
from anyratio.core.validation import validate_integer
from anyratio.image_io import color_management, xmp
from anyratio.image_io.animation import Animation, build_animation_options, retime_animation
from anyratio.image_io.metadata import build_exif, build_xmp
from anyratio.image_io.palette import quantize_gif_frames, quantize_png
from anyratio.imageops.alpha import flatten_alpha
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.runtime.atomic_write import write_atomic

# Of equal perceptual quality, as measured by benchmarks/quality/encoders.py.
DEFAULT_QUALITIES = {"JPEG": 90, "WEBP": 92, "AVIF": 83}

_ENCODER_OPTIONS: dict[str, dict[str, Any]] = {
    # On photos, level 3 is within a few percent of the default's size, in a third of the time.
    "PNG": {"compress_level": 3},
    "WEBP": {"method": 2},
    # The output depends on the thread count, so it is fixed.
    "AVIF": {"speed": 9, "max_threads": 2},
    "TIFF": {"compression": "tiff_lzw"},
}
_TIFF_XMP, _TIFF_PREDICTOR = 700, 317
# GIF readers parse XMP as length-prefixed blocks. From any offset, this trailer leads to the end.
_GIF_XMP_TRAILER = bytes([1, *range(255, -1, -1), 0])


def choose_default_format(source_format: str | None, image: Image.Image, *, animated: bool) -> str:
    """Return the source's format where suitable, else JPEG for HEIC and PNG for the rest."""
    name = "JPEG" if source_format == "HEIF" else source_format
    is_unsuitable = (name == "JPEG" and image.mode == "RGBA") or (name == "GIF" and not animated)
    return name if name in FORMAT_SUFFIXES and not is_unsuitable else "PNG"


def encode_image(
    image: Image.Image | Animation,
    format_name: str,
    quality: int | None,
    metadata: Metadata,
    source_type: str | None = None,
) -> bytes:
    """Return the bytes of an image file.

    Args:
        image: RGB, RGBA or L. A format without animation gets the first frame.
        format_name: A key of ``FORMAT_SUFFIXES``.
        quality: 1 to 100, or None for the format's default.
        metadata: The source's.
        source_type: The IPTC digital source type to record.

    Raises:
        OutputError: If the format cannot hold the image.
    """
    if quality is not None:
        validate_integer("quality", quality, 1, 100)
    animation = None
    if isinstance(image, Animation) and format_name in ANIMATED_FORMATS:
        animation = retime_animation(image, format_name)
        frames = animation.frames
    else:
        frames = image.frames[:1] if isinstance(image, Animation) else [image]
    packet = build_xmp(metadata, source_type, include_exif=format_name == "GIF")
    options = _build_metadata_options(format_name, metadata, packet)
    options |= _ENCODER_OPTIONS.get(format_name, {})
    if format_name in DEFAULT_QUALITIES:
        options["quality"] = quality or DEFAULT_QUALITIES[format_name]
        options["subsampling"] = metadata.subsampling
    if format_name == "WEBP" and metadata.is_lossless_webp and quality is None:
        options |= {"lossless": True, "quality": 25}  # which then means effort
    if format_name == "JPEG":
        frames = [flatten_alpha(frames[0])]
    if format_name == "PNG" and metadata.is_indexed and not animation:
        frames = [quantize_png(frames[0], is_exact=source_type is not None)]
        options["compress_level"] = 6
    if format_name == "GIF":
        frames = quantize_gif_frames(
            [color_management.convert_profile(f, metadata.profile, to_srgb=True) for f in frames]
        )
    if animation:
        options |= build_animation_options(animation._replace(frames=frames), format_name)
    buffer = io.BytesIO()
    try:
        frames[0].save(buffer, format_name, **options)
    except (OSError, ValueError, RuntimeError, struct.error) as error:
        size = f"{frames[0].width}x{frames[0].height}"
        raise OutputError(f"cannot encode {size} as {format_name}: {error}") from error
    data = buffer.getvalue()
    if format_name == "GIF" and packet:
        return b"GIF89a" + data[6:-1] + xmp.GIF_EXTENSION + packet + _GIF_XMP_TRAILER + data[-1:]
    return data


def _build_metadata_options(format_name: str, metadata: Metadata, packet: bytes) -> dict[str, Any]:
    if format_name == "GIF":
        return {}
    exif = build_exif(metadata)
    options: dict[str, Any] = {"icc_profile": metadata.profile}
    if metadata.dpi:
        options["dpi"] = metadata.dpi, metadata.dpi
    if format_name == "TIFF":
        tags: dict[int, Any] = {**exif, _TIFF_PREDICTOR: 2} | (
            {_TIFF_XMP: packet} if packet else {}
        )
        # libtiff writes no sub-directories; the date tags are also valid in the main one.
        return options | {"tiffinfo": tags.pop(ExifTags.IFD.Exif, {}) | tags}
    if format_name == "PNG" and packet:
        options["pnginfo"] = PngImagePlugin.PngInfo()
        options["pnginfo"].add_itxt("XML:com.adobe.xmp", packet)
    return options | {"exif": exif.tobytes() if exif else b"", "xmp": packet}


def encode_map(values: FloatArray | Mask) -> bytes:
    """Return an (H, W) map in 0..1 as a grayscale PNG."""
    gray = (
        values * np.uint8(255) if values.dtype == bool else np.rint(values * 255).astype(np.uint8)
    )
    return encode_image(Image.fromarray(gray), "PNG", None, Metadata())


def write_output_file(path: Path, data: bytes) -> None:
    """Write atomically, creating parent directories. Raise OutputError on failure."""
    try:
        write_atomic(path, data, os.urandom(6).hex())
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror}") from error
