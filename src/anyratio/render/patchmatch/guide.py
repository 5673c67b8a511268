"""The guide: a smooth estimate of the hole's features, which steers the search and the colors."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anyratio.imageops.arrays import FloatArray
from anyratio.imageops.filters import interpolate_push_pull
from anyratio.render.patchmatch.directional_interpolation import interpolate_along_edges
from anyratio.render.patchmatch.line_filters import compute_moving_mean, compute_moving_median
from anyratio.render.patchmatch.proxy import (
    COLOR_FEATURES,
    CONTRAST_INDEX,
    TEXTURE_FEATURES,
    Proxy,
)


class _ExtrapolationParams(NamedTuple):
    """How an edge of the photo is filtered as the distance from it grows."""

    median_growth: float  # cells of median radius per cell of distance
    blur_growth: float  # cells of blur radius per cell of distance
    max_distance: float  # in edge lengths; both radii are constant beyond it
    smoothness_exponent: float  # how much more the median weights cells with little texture
    band_weight: float  # 0..1: how far bands perpendicular to the edge use a narrow filter instead


# Scenes consist of horizontal bands: content at a side continues, but content at the top ends soon.
HORIZONTAL_PARAMS = _ExtrapolationParams(
    median_growth=0.45, blur_growth=0.05, max_distance=0.4, smoothness_exponent=0.0, band_weight=1.0
)
VERTICAL_PARAMS = _ExtrapolationParams(
    median_growth=2.0, blur_growth=0.5, max_distance=2.0, smoothness_exponent=1.0, band_weight=0.0
)
TEXTURE_SCALE = 22.0  # summed texture features below which a cell counts as smooth
BAND_LENGTH_FRACTION = 0.15  # of the photo, over which a band's color must persist
BAND_MEDIAN_GROWTH = 0.06
BAND_TOLERANCE_LEVELS = 16.0
KNOT_COUNT = 16  # distances at which a margin is computed; linear interpolation in between
GRADIENT_SPAN_FRACTION = 0.06  # of the photo, for each of two finite differences
GRADIENT_DECAY_FRACTION = 0.2  # of the photo: the decay length of an extrapolated gradient
MAX_GRADIENT_LEVELS = 30  # total color change that it may add


@dataclass(frozen=True)
class Guide:
    """Features for every cell of the proxy.

    Attributes:
        features: Shape (rows, columns, FEATURE_COUNT); the proxy's, estimated where it has none.
        color: Shape (channels, rows, columns); the color features, planar.
        texture: Shape (rows, columns); the sum of the texture features.
        distance: Shape (rows, columns); Chebyshev distance to the photo, in units of photo_scale.
    """

    features: FloatArray
    color: FloatArray
    texture: FloatArray
    distance: FloatArray


def build_guide(proxy: Proxy) -> Guide:
    """Interpolate the photo's unsampled cells, then extrapolate its edges into the margins."""
    x0, y0, x1, y1 = proxy.photo_box
    rows, columns = proxy.hole.shape
    photo_cells = np.s_[y0:y1, x0:x1]
    features = proxy.features.copy()
    missing, known = np.zeros((2, rows, columns), np.bool_)
    known[photo_cells] = proxy.sampled[photo_cells]
    missing[photo_cells] = proxy.hole[photo_cells] & ~known[photo_cells]
    features[photo_cells] = interpolate_push_pull(proxy.features[photo_cells], known[photo_cells])
    interpolate_along_edges(features, known, missing)

    for view, start, end, params in (
        (features[y0:y1].swapaxes(0, 1), x0, x1, HORIZONTAL_PARAMS),
        (features, y0, y1, VERTICAL_PARAMS),
    ):
        inside = view[start:end]
        for margin, inward_lines in ((view[:start][::-1], inside), (view[end:], inside[::-1])):
            if len(margin):
                margin[:] = _extrapolate_edge(inward_lines, len(margin), params)

    y, x = np.ogrid[:rows, :columns]
    dy, dx = np.abs(y - y.clip(y0, y1 - 1)), np.abs(x - x.clip(x0, x1 - 1))
    distance = np.maximum(dy / proxy.photo_scale, dx / proxy.photo_scale, dtype=np.float32)
    color = np.ascontiguousarray(np.moveaxis(features, 2, 0)[: proxy.channel_count])
    contrast, gradient_y, gradient_x = (features[..., CONTRAST_INDEX + i] for i in range(3))
    return Guide(features, color, contrast + gradient_y + gradient_x, distance)


def _extrapolate_edge(
    inward_lines: FloatArray, line_count: int, params: _ExtrapolationParams
) -> FloatArray:
    """Return ``line_count`` lines beyond ``inward_lines[0]``, each a wider median of that edge.

    A median preserves step edges and gradients, and removes narrow objects such as a treetop.
    """
    edge = np.ascontiguousarray(inward_lines[0])
    gradient = _estimate_outward_gradient(inward_lines)
    decay_length = GRADIENT_DECAY_FRACTION * len(inward_lines)
    gradient /= 1 + np.abs(gradient).max(axis=1, keepdims=True) * decay_length / MAX_GRADIENT_LEVELS
    knots = np.unique(np.geomspace(1, line_count + 1, KNOT_COUNT).round()).astype(np.float32)
    weights = (TEXTURE_SCALE + edge[TEXTURE_FEATURES].sum(axis=1)) ** -params.smoothness_exponent
    band_weights = params.band_weight * _compute_band_scores(inward_lines)[:, None]
    lines = np.empty((len(knots), *edge.shape), np.float32)
    for line, distance in zip(lines, knots, strict=True):
        clamped = min(distance, params.max_distance * len(edge) + 1)
        wide = compute_moving_median(edge, params.median_growth * (clamped - 1), weights)
        line[:] = compute_moving_mean(wide, params.blur_growth * clamped)
        if params.band_weight:
            narrow = compute_moving_median(edge, BAND_MEDIAN_GROWTH * (clamped - 1), weights)
            narrow = compute_moving_mean(narrow, BAND_MEDIAN_GROWTH * clamped / 4)
            line += (narrow - line) * band_weights
        line[COLOR_FEATURES] += gradient * (decay_length * (1 - np.exp(-distance / decay_length)))
    lines = lines.clip(0, 255)
    margin = np.empty((line_count, *edge.shape), np.float32)
    for (near, near_line), (far, far_line) in pairwise(zip(knots, lines, strict=True)):
        segment = margin[int(near) - 1 : int(far) - 1]
        fractions = np.arange(far - near, dtype=np.float32) / (far - near)
        np.multiply(fractions[:, None, None], far_line - near_line, out=segment)
        segment += near_line
    return margin


def _compute_band_scores(inward_lines: FloatArray) -> FloatArray:
    """Score each edge cell 0..1 by how constant its color stays toward the photo's interior."""
    color = inward_lines[: 1 + round(BAND_LENGTH_FRACTION * len(inward_lines))][COLOR_FEATURES]
    planes = np.ascontiguousarray(np.moveaxis(color, 2, 0))
    change = np.abs(planes - planes[:, :1]).max(axis=0).mean(axis=0)
    return compute_moving_mean(1 / (1 + (change[:, None] / BAND_TOLERANCE_LEVELS) ** 4), 1)[:, 0]


def _estimate_outward_gradient(inward_lines: FloatArray) -> FloatArray:
    """Return levels per cell, as the minmod of two finite differences, which rejects step edges."""
    line_count = len(inward_lines)
    span = min(round(GRADIENT_SPAN_FRACTION * line_count), (line_count - 1) // 2)
    outer, middle, inner = (inward_lines[step * span][COLOR_FEATURES] for step in range(3))
    near, far = outer - middle, middle - inner
    gradient = np.clip(near, np.minimum(far, 0), np.maximum(far, 0)) / max(span, 1)
    gradient[:, 3] = 0
    # In textured regions the two differences agree by chance.
    texture = inward_lines[0][TEXTURE_FEATURES].sum(axis=1, keepdims=True)
    gradient /= 1 + (texture / (2 * TEXTURE_SCALE)) ** 2
    median = compute_moving_median(gradient, len(gradient) / 4, np.ones_like(gradient[:, 0]))
    return compute_moving_mean(median, len(gradient) / 8)
