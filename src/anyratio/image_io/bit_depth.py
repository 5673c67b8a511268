"""Reduce deep images to 8 bits without losing shadow levels."""

import io
import math
import re
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from anyratio.image_io import icc
from anyratio.image_io.decoding import open_image

_MAX_LINEAR_GAMMA = 1.5  # below it, 8 bits have too few shadow levels
_DEEP_RAW_MODE = re.compile(r"(RGB[AX]?;16)([BLN])")


def _get_raw_mode(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else str(tile.args[0])


def read_bit_depth(image: Image.Image) -> int:
    """Return the bits per sample of an image that has not been loaded yet."""
    if image.format == "TIFF":
        return int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 1)))
    tiles = getattr(image, "tile", ()) if image.format == "PNG" else ()
    is_deep = image.mode.startswith("I;16") or any(";16" in _get_raw_mode(tile) for tile in tiles)
    return 16 if is_deep else int(image.info.get("bit_depth", 8))


def is_12_bit(image: Image.Image) -> bool:
    """Return whether a 16-bit image has unscaled sensor values, which display as nearly black."""
    values = np.asarray(image)
    maximum = (values[..., :3] if "RGB" in image.mode else values).max()
    return bool(0 < maximum < (4096 if image.mode.startswith("I") else 16))


def choose_encoding(image: Image.Image, profile: bytes | None) -> tuple[float | None, bytes | None]:
    """Decide whether a 16-bit image needs ``encode_as_srgb`` before it is quantized.

    Returns:
        The source's gamma, or None if it does not; and the profile of the 8-bit pixels.
    """
    tiles = getattr(image, "tile", ())
    is_readable = image.mode.startswith("I;16") or (
        tiles and all(_DEEP_RAW_MODE.fullmatch(_get_raw_mode(tile)) for tile in tiles)
    )
    gamma = icc.estimate_gamma(profile) if profile and is_readable else math.inf
    if profile is None or gamma > _MAX_LINEAR_GAMMA:
        return None, profile
    return gamma, icc.replace_tone_curve(profile)


def encode_as_srgb(data: bytes, gamma: float) -> Image.Image:
    """Decode a 16-bit PNG or TIFF, apply the sRGB tone curve, and only then round to 8 bits."""
    light = np.linspace(0, 1, 65536) ** gamma
    levels = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    table = np.rint(255 * levels).astype(np.uint8)
    image = open_image(io.BytesIO(data))
    if image.mode.startswith("I;16"):
        return Image.fromarray(table[np.asarray(image)])
    # Pillow keeps each sample's high byte. Declaring the opposite byte order yields the low one.
    swapped: Any = open_image(io.BytesIO(data))
    for index, tile in enumerate(swapped.tile):
        mode = _get_raw_mode(tile)
        mode = mode[:-1] + ("L" if mode[-1] == "B" else "B")
        args = mode if isinstance(tile.args, str) else (mode, *tile.args[1:])
        swapped.tile[index] = tile._replace(args=args)
    pixels = np.array(image)
    pixels[..., :3] = table[pixels[..., :3].astype(np.uint16) << 8 | np.asarray(swapped)[..., :3]]
    return Image.fromarray(pixels)


def quantize_gray(image: Image.Image) -> Image.Image:
    """Convert deep grayscale to 8 bits, which Pillow would clip. Other modes pass unchanged."""
    if not image.mode.startswith(("I", "F")):
        return image
    values, tags = np.asarray(image), getattr(image, "tag_v2", {})
    bits = tags.get(ExifTags.Base.BitsPerSample, (16,))[0]
    if bits == 32 and image.mode == "I" and tags.get(ExifTags.Base.SampleFormat, (1,))[0] == 1:
        values = values.view(np.uint32)
    # 32-bit files seldom use the full range, so white is the lowest level that holds their values.
    whites = [2**bits - 1] if image.mode.startswith("I;") else [1, 255, 2**16 - 1, 2**32 - 1]
    white = next((level for level in whites if values.max() <= level), whites[-1])
    if tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # zero is white
        values = white - values
    gray = Image.fromarray((values * np.float32(255 / white) + 0.5).clip(0, 255).astype(np.uint8))
    if "transparency" in image.info:
        gray.putalpha(Image.fromarray(values != image.info["transparency"]))
    return gray
