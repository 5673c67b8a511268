"""Color quantization for GIF and indexed PNG.

GIF frames share a palette, undithered, until the scene changes, so that nothing flickers.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageStat

from anyratio.imageops.alpha import flatten_alpha

_BACKGROUND_INDEX, _TRANSPARENT_INDEX = 254, 255
_SAMPLE_PIXELS = 250_000  # pixels, over all frames
_MAX_PALETTE_ERROR = 4.0  # gray levels
_MAX_ERROR_RATIO = 0.7  # a new palette must reduce the error to this fraction


def quantize_gif_frames(frames: Sequence[Image.Image]) -> list[Image.Image]:
    """Return indexed copies of RGB or RGBA frames, exact if each fits one palette."""
    has_alpha = frames[0].mode == "RGBA"
    rgb_frames = [frame.convert("RGB") for frame in frames]
    if all(frame.getcolors(256 - has_alpha) for frame in rgb_frames):
        indexed = [
            frame.quantize(256 - has_alpha, Image.Quantize.MEDIANCUT) for frame in rgb_frames
        ]
    else:
        indexed = list(_quantize_with_shared_palettes(rgb_frames, frames))
    for indexed_frame, frame in zip(indexed, frames, strict=True):
        indexed_frame.info = {}
        if has_alpha:
            indexed_frame.putpalette(bytes(indexed_frame.getpalette() or ()).ljust(768, b"\0"))
            indexed_frame.paste(
                _TRANSPARENT_INDEX, frame.getchannel("A").point(lambda alpha: 255 * (alpha < 128))
            )
            indexed_frame.info["transparency"] = _TRANSPARENT_INDEX
    return indexed


def _quantize_with_shared_palettes(
    rgb_frames: list[Image.Image], frames: Sequence[Image.Image]
) -> Iterator[Image.Image]:
    side = min(160, max(32, math.isqrt(_SAMPLE_PIXELS // len(frames))))
    samples = [
        flatten_alpha(frame.resize((side, side), Image.Resampling.NEAREST)) for frame in frames
    ]
    combined = Image.fromarray(np.concatenate([np.asarray(sample) for sample in samples]))
    palette = _build_palette(combined)
    # Pillow's mapping is off by a few levels, which would show on a white background.
    color_counts: list[Any] = combined.getcolors(combined.width * combined.height) or []
    _, background_color = max(color_counts)
    background = Image.new("RGB", frames[0].size, background_color)
    dither = Image.Dither.NONE if len(frames) > 1 else Image.Dither.FLOYDSTEINBERG
    for frame, sample in zip(rgb_frames, samples, strict=True):
        if (error := _measure_error(sample, palette)) > _MAX_PALETTE_ERROR:
            frame_palette = _build_palette(
                flatten_alpha(frame.resize((128, 128), Image.Resampling.NEAREST))
            )
            palette = (
                frame_palette
                if _measure_error(sample, frame_palette) < _MAX_ERROR_RATIO * error
                else palette
            )
        indexed_frame = frame.quantize(palette=palette, dither=dither)
        colors = bytes(palette.getpalette() or ()).ljust(3 * _BACKGROUND_INDEX, b"\0")
        indexed_frame.putpalette(
            colors[: 3 * _BACKGROUND_INDEX] + background.crop((0, 0, 1, 1)).tobytes()
        )
        difference = ImageChops.difference(frame, background).convert("L", (255, 255, 255, 0))
        indexed_frame.paste(_BACKGROUND_INDEX, difference.point(lambda level: 0 if level else 255))
        yield indexed_frame


def _build_palette(sample: Image.Image) -> Image.Image:
    return sample.quantize(_BACKGROUND_INDEX, Image.Quantize.MEDIANCUT)


def _measure_error(sample: Image.Image, palette: Image.Image) -> float:
    mapped = sample.quantize(palette=palette, dither=Image.Dither.NONE).convert("RGB")
    return float(np.mean(ImageStat.Stat(ImageChops.difference(sample, mapped)).mean))


def quantize_png(image: Image.Image, *, is_exact: bool) -> Image.Image:
    """Return an indexed copy of an RGB or RGBA image, or the image itself if that would show.

    With ``is_exact`` or transparency, only an image of at most 256 colors is converted.
    """
    if not image.getcolors(256):
        if is_exact or image.mode == "RGBA":
            return image
        return image.quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    packed = np.asarray(image.convert("RGBA")).view(np.uint32)[..., 0]
    colors = np.unique(packed)
    indexed = Image.fromarray(np.searchsorted(colors, packed).astype(np.uint8))
    indexed.putpalette(colors.tobytes(), "RGBA" if image.mode == "RGBA" else "RGBX")
    return indexed
