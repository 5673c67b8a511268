"""Lay a frame of the target's shape over the photo, around what must be in it.

What the frame overlaps is the window, and what sticks out becomes margin.
"""

import math

import numpy as np

from anyratio.core.geometry import AXES, Axis, Box, Margins, Size, get_other_axis
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.planning.strategies.crop import compute_position_costs
from anyratio.planning.strategies.extend import margin_before, runs_off, with_fill

_PRODUCT_SHARE = 0.88  # of the frame, when it has to grow
_TIGHTEST = 0.96  # a product this close to the photo's own frame is left in it
_NEARLY_CENTERD = 0.02  # of the frame: not worth inventing a margin for


def _at_least(target: Target, lengths: list[float]) -> Size:
    """The smallest frame of the target's shape with both sides as long as given."""
    size = math.ceil(lengths[0] - 1e-9), math.ceil(lengths[1] - 1e-9)
    return (
        size
        if target.compute_largest_size(size) == size
        else target.match_ratio(size, get_other_axis(target.find_excess_axis(size)))
    )


def _as_plan(scene: Scene, settings: PlanOptions, frame: Box) -> Plan:
    box = frame.intersect(Box.from_size(scene.size))
    margins = Margins(*(abs(inner - outer) for inner, outer in zip(box, frame, strict=True)))
    return with_fill(Plan(scene.size, box, frame.size, margins=margins), scene, settings)


def frame_around(
    scene: Scene, target: Target, settings: PlanOptions, hold: Box, clear: Box | None = None
) -> Plan:
    """The least invention that has ``hold`` in the frame and ``clear`` in its safe zone."""
    safe = target.safe if clear else (0, 0, 0, 0)
    clear = clear or hold
    largest = target.compute_largest_size(scene.size)
    lengths = []
    for axis in AXES:
        (low, high), (first, last), (lead, trail) = hold.span(axis), clear.span(axis), safe[axis::2]
        needs = (
            (last - first) / (1 - lead - trail),
            (high - first) / (1 - lead),
            (last - low) / (1 - trail),
        )
        lengths.append(max(largest[axis], high - low, *needs))
    size = _at_least(target, lengths)

    frame = Box.from_size(scene.size)
    for axis in (
        target.find_excess_axis(scene.size),
        get_other_axis(target.find_excess_axis(scene.size)),
    ):
        length, (lead, trail) = size[axis], safe[axis::2]
        latest = min(hold[axis], round(clear[axis] - lead * length))
        earliest = min(
            latest, max(hold[axis + 2], round(clear[axis + 2] + trail * length)) - length
        )
        spare = scene.size[axis] - length
        if spare < 0:
            start = -margin_before(
                scene, frame.intersect(Box.from_size(scene.size)), axis, -spare, settings.fill
            )
        else:
            low, high = np.clip([earliest, latest], 0, spare)
            start = low + int(
                np.argmin(compute_position_costs(scene, target, axis, length)[low : high + 1])
            )
        start = int(np.clip(start, earliest, latest))
        frame = frame.with_span(axis, start, start + length)
    return _as_plan(scene, settings, frame)


def frame_product(scene: Scene, target: Target, settings: PlanOptions, product: Box) -> Plan:
    """The whole product, undistorted and centred. A side where it runs off gets no margin."""
    blocked = [runs_off(scene, Box.from_size(scene.size), axis) for axis in AXES]
    size = target.compute_largest_size(scene.size)

    def needed(axis: Axis, share: float) -> float:
        room = (1 - sum(target.safe[axis::2])) * share
        return product.size[axis] / (1 - (1 - room) * (1 - sum(blocked[axis]) / 2))

    if target.coverage or any(needed(axis, _TIGHTEST) > size[axis] for axis in AXES):
        size = _at_least(target, [needed(axis, target.coverage or _PRODUCT_SHARE) for axis in AXES])

    frame = Box.from_size(size)
    for axis in AXES:
        (lead, trail), spare = target.safe[axis::2], scene.size[axis] - size[axis]
        start = round(product.center[axis] - size[axis] * (1 + lead - trail) / 2)
        uninvented = int(np.clip(start, min(0, spare), max(0, spare)))
        if abs(uninvented - start) <= _NEARLY_CENTERD * size[axis] and not target.coverage:
            start = uninvented
        if blocked[axis][0] != blocked[axis][1]:
            start = max(start, 0) if blocked[axis][0] else min(start, spare)
        start = int(np.clip(start, product[axis + 2] - size[axis], product[axis]))
        frame = frame.with_span(axis, start, start + size[axis])
    return _as_plan(scene, settings, frame)
