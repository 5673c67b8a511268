"""Recognise studio shots, slides and cut-outs by their border, and find what stands on them."""

import numpy as np

from anyratio.core.scene import Backdrop
from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.imageops.resize import smooth_map

_SAME, _DIFFERENT, _OFF_THE_SWEEP = 5, 12, 40  # grey levels from the backdrop's colour
_WHITE = 250
_PLAIN_BORDER = 0.8  # leaves room for a model who runs off one side
_SMOOTH_BORDER, _SMOOTH_STEP, _SMOOTH_RANGE = 0.9, 3, 35
_FLAT_BORDER, _FLAT_AREA = 0.8, 0.35
_DUST = 0.007  # share of its neighbourhood that a mark must cover
_SMALLEST = 16  # pixels a side, under which a border says nothing
_CORNERS = [0, 0, -1, -1], [0, -1, 0, -1]


def _border(layer: Pixels | FloatArray) -> FloatArray:
    """Once around the picture, a pixel in from the very edge, which is often a stray line."""
    sides = layer[1, 1:-1], layer[1:-1, -2], layer[-2, -2:0:-1], layer[-2:0:-1, 1]
    return np.concatenate(sides).astype(np.float32)


def find_backdrop(rgb: Pixels, opacity: FloatArray | None, subject: FloatArray) -> Backdrop | None:
    if min(rgb.shape[:2]) < _SMALLEST:
        return None
    if opacity is not None and (
        np.mean(_border(opacity) < 0.02) > 0.3 or opacity[_CORNERS].max() < 0.02
    ):
        return _plain((0, 0, 0, 0), opacity > 0.04)

    if rgb[_CORNERS].min() >= _WHITE:  # a product trimmed to its outline leaves only the corners
        level = round(float(rgb[_CORNERS].mean()))
        white = _plain(
            (level, level, level, 255), _standing_out(rgb, np.full(3, level), _DIFFERENT)
        )
        if white.is_trimmed:
            return white

    border = _border(rgb)
    color = np.sort(border, axis=0)[len(border) // 2]  # np.median costs 10 ms to import its parts
    distance = np.abs(border - color).max(1)
    if np.mean(distance <= _SAME) > _PLAIN_BORDER:
        red, green, blue = (round(value) for value in color.tolist())
        foreground = _standing_out(rgb, color, _DIFFERENT)
        if _is_framed(foreground, subject):
            return None
        # Snow or a night sky is only nearly one colour, and a flat margin would show beside it.
        plain = _plain((red, green, blue, 255), foreground)
        return plain if np.mean(distance <= 1) > _PLAIN_BORDER else plain._replace(is_trimmed=False)
    steps = np.abs(border - np.roll(border, 3, axis=0)).max(1)
    if np.mean(steps <= 1) > _FLAT_BORDER and _has_few_colors(rgb):
        # A screenshot or a slide. Small print is too fine for the network, so every mark counts.
        gray = rgb[..., 1].astype(np.float32)
        return Backdrop(None, np.abs(gray - smooth_map(gray, 3)) > _SAME)
    if np.mean((steps <= _SMOOTH_STEP) & (distance <= _SMOOTH_RANGE)) > _SMOOTH_BORDER:
        return Backdrop(None, _dusted(_standing_out(rgb, color, _OFF_THE_SWEEP)))
    return None


def _has_few_colors(rgb: Pixels) -> bool:
    """Whether three exact colours cover much of the picture, which a camera does not give."""
    counts = np.unique(rgb[::4, ::4].reshape(-1, 3) @ [65536, 256, 1], return_counts=True)[1]
    return bool(np.sort(counts)[-3:].sum() > _FLAT_AREA * counts.sum())


def _plain(color: tuple[int, int, int, int], foreground: Mask) -> Backdrop:
    sides = foreground[:2], foreground[-2:], foreground[:, :2], foreground[:, -2:]
    trimmed = sum(side.any() for side in sides) >= 3 and not foreground[_CORNERS].any()
    return Backdrop(color, _dusted(foreground), bool(trimmed))


def _dusted(foreground: Mask) -> Mask:
    """Without lone specks, unless specks are all there is."""
    reach = max(foreground.shape) / 12
    dense = smooth_map(foreground.astype(np.float32), reach) > _DUST
    near = foreground & (smooth_map(dense.astype(np.float32), reach / 2) > 0)
    return near if near.any() else foreground


def _is_framed(foreground: Mask, subject: FloatArray) -> bool:
    """A thin border or a letterbox leaves a solid rectangle that is more than the subject."""
    rows, columns = foreground.mean(1) > 0.3, foreground.mean(0) > 0.3
    area, longest = rows.mean() * columns.mean(), max(rows.mean(), columns.mean())
    if area < (0.45 if longest > 0.97 else 0.72):
        return False
    inside = np.ix_(rows, columns)
    return bool(foreground[inside].mean() > 0.88 and subject[inside].mean() < 0.75)


def _standing_out(rgb: Pixels, color: FloatArray, levels: int) -> Mask:
    different = np.zeros(rgb.shape[:2], bool)
    for channel, value in enumerate(color):
        different |= np.abs(rgb[..., channel] - np.int16(value)) > levels
    return different
