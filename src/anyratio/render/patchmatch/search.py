"""Coarse-to-fine search for a source for every patch of the hole."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyratio.imageops.arrays import FloatArray, Mask, Pixels
from anyratio.render.patchmatch.filters import dilate, double, pool, weighted_mean
from anyratio.render.patchmatch.guide import Guide
from anyratio.render.patchmatch.match import LINE, PATCH, Indices, Sums, improve, settle, vote
from anyratio.render.patchmatch.proxy import Proxy

ROUNDS = (2, 3, 3)  # of search and voting at each level, finest first; one more at the start
HARD_ROUNDS = 2  # with twice the tries, at a level that starts from random sources
DENSE_CELLS = 12_000  # a hole this small can afford a patch at every second cell, not fourth
DEEP_SHARE = 0.005  # of all patches, wholly in the hole
FEWEST_SOURCES = 0.15  # share of a coarse level's photo that must offer whole patches
NEAR_PULL, FAR_PULL, PULL_DEPTH = 0.25, 0.48, 0.15  # how hard the guide draws the picture to itself


@dataclass(frozen=True)
class Matches:
    tops: Indices  # of the lattice's rows of patches
    lefts: Indices  # of its columns
    active: Mask  # patches that touch the hole
    field: Indices  # top left cell of each patch's source
    picture: Pixels  # the features that the patches agree on


@dataclass(frozen=True)
class _Level:
    guide: FloatArray
    pull: FloatArray
    known: Mask
    source: Mask
    hole: Mask
    inner: tuple[int, int, int, int]

    @cached_property
    def valid(self) -> Mask:
        """Corners of the patches that may be copied."""
        return _over_patches(np.logical_and, self.source)

    @property
    def is_deep(self) -> bool:
        return bool(_over_patches(np.logical_and, self.hole & ~self.known).mean() > DEEP_SHARE)

    def halved(self) -> "_Level":
        count = pool(np.ones_like(self.pull))
        x0, y0, x1, y1 = self.inner
        return _Level(
            weighted_mean(pool(self.guide), count),
            pool(self.pull) / count,
            pool(self.known) == count,
            pool(self.source) == count,
            pool(self.hole) > 0,
            ((x0 + 1) // 2, (y0 + 1) // 2, x1 // 2, y1 // 2),
        )


def search(proxy: Proxy, guide: Guide, seed: int) -> Matches | None:
    """Match every patch that touches the hole; None if not one whole patch may be copied."""
    pull = NEAR_PULL + (FAR_PULL - NEAR_PULL) * np.minimum(guide.depth / PULL_DEPTH, 1)
    hole = dilate(dilate(proxy.hole))
    levels = [_Level(guide.features, pull, proxy.known, proxy.source, hole, proxy.inner)]
    if not levels[0].valid.any():
        return None
    # A coarser level helps only while many patches are out of touch with the real pixels.
    while len(levels) < len(ROUNDS) and levels[-1].is_deep:
        coarser = levels[-1].halved()
        if coarser.valid.sum() <= FEWEST_SOURCES * coarser.source.sum():
            break
        levels.append(coarser)

    random = np.random.default_rng(seed % 2**64)
    matches = None
    for index in reversed(range(len(levels))):
        matches = _solve(levels[index], matches, ROUNDS[index] + (matches is None), random)
    return matches


def _solve(
    level: _Level, coarse: Matches | None, rounds: int, random: np.random.Generator
) -> Matches:
    valid = level.valid
    spacing = 1 if np.count_nonzero(level.hole) <= DENSE_CELLS else 2
    stride = 1 << spacing
    sources = np.column_stack(np.divmod(np.flatnonzero(valid), valid.shape[1]))
    tops, lefts = (np.arange(0, n + stride - 1, stride).clip(max=n - 1) for n in valid.shape)
    active = np.ascontiguousarray(_over_patches(np.logical_or, level.hole)[tops][:, lefts])
    field = sources[random.integers(len(sources), size=active.shape)]
    guide = np.add(level.guide, 0.5, out=np.empty(level.guide.shape, np.uint8), casting="unsafe")
    guide[..., -1] = 1  # see `settle`
    picture = guide.copy()
    if coarse is not None:
        inherited = _inherit(coarse, tops, lefts).clip(0, np.array(valid.shape) - 1)
        usable = valid[inherited[..., 0], inherited[..., 1]]
        field[usable] = inherited[usable]
        np.copyto(
            _cells(picture), double(_cells(coarse.picture), picture.shape), where=~level.known
        )
    uses = np.zeros([n // stride + 1 for n in valid.shape], np.int64)
    np.add.at(uses, tuple(field[active].T // stride), 1)

    total, shifts = np.zeros(picture.shape, np.uint16), np.zeros(LINE, np.int16)
    lines, total_lines = picture.reshape(len(picture), -1), total.reshape(len(total), -1)

    def agree(voters: Mask, sums: Sums) -> None:
        vote(field, voters, tops, lefts, lines, sums, shifts, total_lines)
        settle(total, guide, level.pull, level.known, picture)

    if coarse is not None:
        agree(active & usable, _color_sums(picture))
    for turn in range(rounds):
        effort = 2 if coarse is None and turn < HARD_ROUNDS else 1
        sums = _color_sums(picture)
        for backward in (False, True):
            improve(
                field, active, tops, lefts, picture.ravel(), sums, valid, sources, uses,
                spacing, level.inner, backward, effort, int(random.integers(2**48)),
            )  # fmt: skip
        agree(active, sums)
    return Matches(tops, lefts, active, field, picture)


def _inherit(coarse: Matches, tops: Indices, lefts: Indices) -> Indices:
    """Give each patch the offset of the coarser patch whose centre is nearest."""
    i, j = (
        np.searchsorted(old[:-1] + old[1:] + PATCH, new + PATCH // 2)
        for old, new in ((coarse.tops, tops), (coarse.lefts, lefts))
    )
    field: Indices = 2 * coarse.field[i][:, j]
    field[..., 0] += (tops - 2 * coarse.tops[i])[:, None]
    field[..., 1] += lefts - 2 * coarse.lefts[j]
    return field


def _cells(picture: Pixels) -> NDArray[np.uint64]:
    """A view with each cell's features as one number, which NumPy moves far faster."""
    return picture.view(np.uint64)[..., 0]


def _color_sums(picture: Pixels) -> Sums:
    colors = picture.view(np.uint32)[..., :1].copy().view(np.uint8)
    return _over_patches(np.add, colors.astype(np.uint16))


def _over_patches(combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
    """Combine the cells of the patch at each corner where one fits."""
    span = 1
    while span < PATCH:
        values = combine(values[span:], values[:-span])
        values = combine(values[:, span:], values[:, :-span])
        span *= 2
    return values
