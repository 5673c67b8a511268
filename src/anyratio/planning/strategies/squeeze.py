"""Narrow a photo by squeezing whole columns of background, and trimming its ends.

Unlike seams, a squeeze leaves level and upright lines straight and has no scars.
"""

import numpy as np
from numpy.typing import NDArray

from anyratio.core.geometry import Axis, Box
from anyratio.core.plan import FULL_SHIFT, Shrink, orient_along_axis
from anyratio.core.scene import Scene
from anyratio.imageops.resize import smooth_map
from anyratio.planning import regions, structure
from anyratio.planning.strategies.seam_carving import SALIENCY_FLOOR, compute_salient_mask

Line = NDArray[np.float64]

_MOST, _LEAST = 0.85, 0.2  # share that an empty column, and a busy one, can lose unnoticed
_BUSY = 4.0  # grey levels a pixel, in a column's most detailed part
_GAP_EXTRA = 0.35  # of what is left of a gap between subjects, before margins are invented
_CLEARANCE = 0.02  # kept beside the subject, as a share of its span
_RAMP = 0.03  # share of the length over which the squeeze eases in


def _capacity(scene: Scene, axis: Axis) -> Line:
    """The share of each column that can go unnoticed, if it holds nothing that matters."""
    along, across = structure.gradients(orient_along_axis(structure.scene_luma(scene), axis))
    detail = smooth_map(np.abs(along), 12).max(0)
    slanting = structure.straight_lines(along, across)[0].max(0)
    capacity = _LEAST + (_MOST - _LEAST) * np.exp(-detail / _BUSY)
    return np.asarray(capacity * (1 - 0.7 * slanting), float)


def _eased(capacity: Line) -> Line:
    """Lower the capacity until it changes gently; an abrupt change shows as a crease."""
    slope = np.arange(len(capacity)) / max(1.0, _RAMP * len(capacity))
    rising = np.minimum.accumulate(capacity - slope) + slope
    falling = np.minimum.accumulate((capacity + slope)[::-1])[::-1] - slope
    return np.asarray(np.minimum(rising, falling).round(9).clip(min=0))


def squeeze(
    scene: Scene, axis: Axis, length: int, tolerance: float, *, gaps_only: bool = False
) -> tuple[Box, Shrink | None]:
    """Get as near to ``length`` source pixels as what matters allows.

    With ``gaps_only``, the ends are trimmed but not squeezed, and gaps give only what they must.
    """
    cells = scene.proxy_size[axis]
    cell = scene.size[axis] / cells
    wanted = length / cell
    matters = regions.compute_protected_mask(scene)
    if not gaps_only:  # retargeting promises all that is salient, however faintly
        matters = matters | compute_salient_mask(scene.subject, SALIENCY_FLOOR)
    held = orient_along_axis(matters, axis).any(0)
    free = _capacity(scene, axis)
    unnoticed = _eased(free * ~held)
    removal = unnoticed * (not gaps_only)
    first = last = min(cells - 1, int(scene.focus[axis] / cell))
    if held.any():
        first, last = np.flatnonzero(held)[[0, -1]]
    span = slice(first, last + 1)

    # First the gaps between subjects give a little more, then the subject gives its tolerance.
    untouchable = orient_along_axis(
        regions.compute_hard_constraint_mask(scene, scene.faces), axis
    ).any(0)
    firmer = _eased((free + _GAP_EXTRA * (1 - free)) * ~held)
    for limit in (
        [unnoticed] if gaps_only else [firmer, np.maximum(firmer, tolerance * ~untouchable)]
    ):
        excess, spare = (1 - removal[span]).sum() - wanted, (limit - removal)[span].clip(min=0)
        if excess > 0 and spare.any():
            removal[span] += spare * min(1, excess / spare.sum())

    # The ends are trimmed in proportion, which keeps the subject where it was in the frame.
    kept = np.concatenate([[0], (1 - removal).cumsum()])
    before, after = kept[first], kept[-1] - kept[last + 1]
    room = wanted - (kept[last + 1] - kept[first])
    reached = room > -1e-6
    start, end = 0, cells
    if not reached:
        clearance = 1 + int(_CLEARANCE * (last - first))
        start, end = max(0, first - clearance), min(cells, last + 1 + clearance)
    elif max(room, 0) < before + after:
        least = min(room / 2, _CLEARANCE * wanted)
        lead = np.clip(
            room * before / (before + after), min(least, before), room - min(least, after)
        )
        # Rounded inwards, so that the window can only need less squeezing than was allowed.
        start = min(first, int(np.searchsorted(kept, kept[first] - lead)))
        end = max(last + 1, int(np.searchsorted(kept, kept[start] + wanted, "right")) - 1)

    low, high = round(start * cell), round(end * cell)
    removal = removal[start:end]
    if not reached:
        length = max(length, high - low - round(removal.sum() * cell))
    if high - low <= length or not removal.any():
        length = length if reached else high - low
        low = int(np.clip((low + high - length) // 2, 0, scene.size[axis] - length))
        return Box.from_size(scene.size).with_span(axis, low, low + length), None
    box = Box.from_size(scene.size).with_span(axis, low, high)
    return box, _as_shrink(removal * ((high - low - length) / cell / removal.sum()), axis, length)


def _as_shrink(removal: Line, axis: Axis, length: int) -> Shrink:
    removed = np.concatenate([[0], removal.cumsum()])
    kept = np.arange(len(removed)) - removed
    cells = max(1, round(kept[-1]))
    shifts = np.interp((np.arange(cells) + 0.5) * kept[-1] / cells, kept, removed) / removed[-1]
    return Shrink(axis, length, np.rint(shifts * FULL_SHIFT).astype(np.uint16)[None])
