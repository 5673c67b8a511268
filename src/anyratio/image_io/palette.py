"""Frames for GIF: exact if they fit a palette, else on palettes that change only with the scene.

With one palette and no dithering a colour maps alike in every frame, so nothing flickers.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageChops, ImageStat

from anyratio.image_io.color_management import flatten_alpha

_PINNED, _CLEAR = 254, 255  # palette entries: a plain background's colour, and transparency
_SAMPLED = 250_000  # pixels, over all frames
_GOOD_ERROR = 4.0  # grey levels
_WORTH_CHANGING = 0.7  # the share of the error that a new palette may leave


def quantize_gif_frames(frames: Sequence[Image.Image]) -> list[Image.Image]:
    clear = frames[0].mode == "RGBA"
    solid = [frame.convert("RGB") for frame in frames]
    if all(frame.getcolors(256 - clear) for frame in solid):
        indexed = [frame.quantize(256 - clear, Image.Quantize.MEDIANCUT) for frame in solid]
    else:
        indexed = list(_approximated(solid, frames))
    for picture, frame in zip(indexed, frames, strict=True):
        picture.info = {}
        if clear:
            picture.putpalette(bytes(picture.getpalette() or ()).ljust(768, b"\0"))
            picture.paste(_CLEAR, frame.getchannel("A").point(lambda alpha: 255 * (alpha < 128)))
            picture.info["transparency"] = _CLEAR
    return indexed


def _approximated(solid: list[Image.Image], frames: Sequence[Image.Image]) -> Iterator[Image.Image]:
    side = min(160, max(32, math.isqrt(_SAMPLED // len(frames))))
    samples = [
        flatten_alpha(frame.resize((side, side), Image.Resampling.NEAREST)) for frame in frames
    ]
    together = Image.fromarray(np.concatenate([np.asarray(sample) for sample in samples]))
    palette = _palette_of(together)
    # Pillow's mapping is a few levels out, which would show on a white background.
    counted: list[Any] = together.getcolors(together.width * together.height) or []
    _, commonest = max(counted)
    plain = Image.new("RGB", frames[0].size, commonest)
    dither = Image.Dither.NONE if len(frames) > 1 else Image.Dither.FLOYDSTEINBERG
    for frame, sample in zip(solid, samples, strict=True):
        if (error := _error(sample, palette)) > _GOOD_ERROR:
            own = _palette_of(flatten_alpha(frame.resize((128, 128), Image.Resampling.NEAREST)))
            palette = own if _error(sample, own) < _WORTH_CHANGING * error else palette
        picture = frame.quantize(palette=palette, dither=dither)
        colors = bytes(palette.getpalette() or ()).ljust(3 * _PINNED, b"\0")
        picture.putpalette(colors[: 3 * _PINNED] + plain.crop((0, 0, 1, 1)).tobytes())
        differs = ImageChops.difference(frame, plain).convert("L", (255, 255, 255, 0))
        picture.paste(_PINNED, differs.point(lambda gap: 0 if gap else 255))
        yield picture


def _palette_of(sample: Image.Image) -> Image.Image:
    return sample.quantize(_PINNED, Image.Quantize.MEDIANCUT)


def _error(sample: Image.Image, palette: Image.Image) -> float:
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
