"""A smooth guess at the hole, which says what kind of content belongs in each place."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from anyratio.imageops.arrays import FloatArray
from anyratio.render.patchmatch.bridge import bridge
from anyratio.render.patchmatch.filters import fill_gaps
from anyratio.render.patchmatch.proxy import COLOR, GRAIN, TEXTURE, Proxy
from anyratio.render.patchmatch.running import running_mean, running_median


class _Habit(NamedTuple):
    """How things that meet an edge go on beyond it."""

    spread: float  # cells along the edge that are consulted, per cell of depth
    softness: float  # cells of blur, likewise
    limit: float  # depth, in lengths of the edge, at which both stop growing
    calm_bias: float  # how strongly smooth stretches of the edge outvote busy ones
    band_loyalty: float  # how far a band that runs square to the edge escapes all this


# Scenes lie in level bands: what meets a side carries on, while what meets the top soon ends.
SIDEWAYS = _Habit(spread=0.45, softness=0.05, limit=0.4, calm_bias=0.0, band_loyalty=1.0)
UPRIGHT = _Habit(spread=2.0, softness=0.5, limit=2.0, calm_bias=1.0, band_loyalty=0.0)
CALM_TEXTURE = 22.0
BAND_SPAN = 0.15  # share of the photo that a band must cross
BAND_SPREAD = 0.06
BAND_TOLERANCE = 16.0  # levels
STATIONS = 16  # depths at which a margin is worked out; the rest is interpolated
SLOPE_SPAN = 0.06  # share of the photo over which a gradient is measured, twice
SLOPE_REACH = 0.2  # share of the photo over which it levels off
MOST_DRIFT = 30  # levels of colour that it may add


@dataclass(frozen=True)
class Guide:
    features: FloatArray  # the proxy's, with a guess wherever it has none
    color: FloatArray  # (channels, rows, columns): the same colours, as planes
    texture: FloatArray  # the sum of the texture features
    depth: FloatArray  # distance outside the photo, in units of the photo's size


def extrapolate(proxy: Proxy) -> Guide:
    x0, y0, x1, y1 = proxy.inner
    rows, columns = proxy.hole.shape
    photo = np.s_[y0:y1, x0:x1]
    features = proxy.features.copy()
    features[photo] = fill_gaps(proxy.features[photo], proxy.seen[photo])
    gaps = np.zeros_like(proxy.hole)
    gaps[photo] = proxy.hole[photo] & ~proxy.seen[photo]
    banks = np.zeros_like(gaps)
    banks[photo] = proxy.seen[photo]
    bridge(features, banks, gaps)

    sideways = features[y0:y1].swapaxes(0, 1)
    for view, start, end, habit in ((sideways, x0, x1, SIDEWAYS), (features, y0, y1, UPRIGHT)):
        inside = view[start:end]
        for margin, inward in ((view[:start][::-1], inside), (view[end:], inside[::-1])):
            if len(margin):
                margin[:] = _continue_edge(inward, len(margin), habit)

    y, x = np.ogrid[:rows, :columns]
    down, across = np.abs(y - y.clip(y0, y1 - 1)), np.abs(x - x.clip(x0, x1 - 1))
    depth = np.maximum(down / proxy.size, across / proxy.size, dtype=np.float32)
    color = np.ascontiguousarray(np.moveaxis(features, 2, 0)[: proxy.channels])
    texture = features[..., GRAIN] + features[..., GRAIN + 1] + features[..., GRAIN + 2]
    return Guide(features, color, texture, depth)


def _continue_edge(inward: FloatArray, depth: int, habit: _Habit) -> FloatArray:
    """Lines 1 to ``depth`` beyond ``inward[0]``, each a wider median of that edge.

    A median keeps a horizon sharp and a gradient whole, and closes off a treetop.
    """
    edge = np.ascontiguousarray(inward[0])
    slope = _steady_slope(inward)
    reach = SLOPE_REACH * len(inward)
    slope /= 1 + np.abs(slope).max(axis=1, keepdims=True) * reach / MOST_DRIFT
    stations = np.unique(np.geomspace(1, depth + 1, STATIONS).round()).astype(np.float32)
    say = (CALM_TEXTURE + edge[TEXTURE].sum(axis=1)) ** -habit.calm_bias
    band = habit.band_loyalty * _bandedness(inward)[:, None]
    lines = np.empty((len(stations), *edge.shape), np.float32)
    for line, distance in zip(lines, stations, strict=True):
        grown = min(distance, habit.limit * len(edge) + 1)
        wide = running_median(edge, habit.spread * (grown - 1), say)
        line[:] = running_mean(wide, habit.softness * grown)
        if habit.band_loyalty:
            narrow = running_median(edge, BAND_SPREAD * (grown - 1), say)
            line += (running_mean(narrow, BAND_SPREAD * grown / 4) - line) * band
        line[COLOR] += slope * (reach * (1 - np.exp(-distance / reach)))
    lines = lines.clip(0, 255)
    margin = np.empty((depth, *edge.shape), np.float32)
    for (near, first), (far, last) in pairwise(zip(stations, lines, strict=True)):
        between = margin[int(near) - 1 : int(far) - 1]
        shares = np.arange(far - near, dtype=np.float32) / (far - near)
        np.multiply(shares[:, None, None], last - first, out=between)
        between += first
    return margin


def _bandedness(inward: FloatArray) -> FloatArray:
    """0..1 along the edge: how far its colour persists into the photo, as a horizon's does."""
    color = inward[: 1 + round(BAND_SPAN * len(inward))][COLOR]
    planes = np.ascontiguousarray(np.moveaxis(color, 2, 0))
    change = np.abs(planes - planes[:, :1]).max(axis=0).mean(axis=0)
    return running_mean(1 / (1 + (change[:, None] / BAND_TOLERANCE) ** 4), 1)[:, 0]


def _steady_slope(inward: FloatArray) -> FloatArray:
    """Outward change of colour per cell, where two spans agree on it: a gradient, not an edge."""
    span = min(round(SLOPE_SPAN * len(inward)), (len(inward) - 1) // 2)
    outer, middle, inner = (inward[step * span][COLOR] for step in range(3))
    near, far = outer - middle, middle - inner
    agreed = np.clip(near, np.minimum(far, 0), np.maximum(far, 0)) / max(span, 1)
    agreed[:, 3] = 0
    # In texture, two spans agree by chance.
    agreed /= 1 + (inward[0][TEXTURE].sum(axis=1, keepdims=True) / (2 * CALM_TEXTURE)) ** 2
    typical = running_median(agreed, len(agreed) / 4, np.ones_like(agreed[:, 0]))
    return running_mean(typical, len(agreed) / 8)
