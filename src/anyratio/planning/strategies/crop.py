"""Place a window: every position is scored, with running sums.

The order of concerns is the user's boxes, then faces, then the subject, then balance.
Lengths here are shares of the window, so the costs mean the same at any size.
"""

import numpy as np
from numpy.typing import NDArray

from anyratio.core.geometry import AXES, Axis, Box
from anyratio.core.plan import Plan, orient_along_axis
from anyratio.core.scene import Scene, cache_per_scene
from anyratio.core.target import Target
from anyratio.planning.metrics import certainty
from anyratio.planning.regions import (
    compute_hard_constraint_mask,
    compute_protected_mask,
    compute_subject_map,
    compute_text_mask,
    expand_face_to_head,
)
from anyratio.planning.structure import sharpness

Line = NDArray[np.float64]

_KEEP = 1e5
_DETAIL, _RIM = 0.8, 0.6
_FOCUS = 50.0
_SAFE_ZONE = 0.35  # every cost counts again, this much, for the part that no overlay covers
_NOISE = 0.03  # of the subject map
_FACE_LOST, _FACE_CUT, _HAIR_CUT, _FACE_CRAMPED = 3.0, 4.0, 0.8, 1.5
_SLICE, _TEXT_SLICE, _GRAZE, _BALANCE = 0.18, 0.18, 0.5, 0.25
_PEER, _LEAD = 0.7, 1.6
_SUBJECT_POSITIONS = 701
_LEEWAY, _COMPOSITION = 0.05, 0.3
_LEAST_ROOM, _COMPOSED_POSITIONS = 0.03, 17
_ROOM = 0.07  # around a head
_GRAZE_REACH = 0.04
_TOP_BIAS = 1.5  # how much more the top of a subject counts than its feet
_LEAST_SUBJECT = 0.0006  # share of the photo below which a map is too faint to steer


def plan_crop(scene: Scene, target: Target) -> Plan:
    """The largest window of the target's shape."""
    axis = target.find_excess_axis(scene.size)
    length = target.compute_largest_size(scene.size)[axis]
    start = _composed(scene, axis, length, compute_position_costs(scene, target, axis, length))
    box = Box.from_size(scene.size).with_span(axis, start, start + length)
    return Plan(scene.size, box, box.size)


@cache_per_scene
def _clearly_matters(scene: Scene) -> Box | None:
    sure = certainty(scene) > 0.5
    return scene.compute_mask_bounds(
        compute_protected_mask(scene)
        if sure
        else compute_hard_constraint_mask(scene, scene.faces) | compute_text_mask(scene)
    )


def _composed(scene: Scene, axis: Axis, length: int, costs: Line) -> int:
    """The cropper chooses among the positions next to the best that cost hardly more.

    It can neither choose between subjects nor cut into one, and with no room it does not run.
    """
    best = int(np.argmin(costs))
    dear = np.flatnonzero(costs > costs[best] + _LEEWAY)
    low, high = dear[dear < best].max(initial=-1) + 1, dear[dear > best].min(initial=len(costs)) - 1
    if held := _clearly_matters(scene):
        first, last = held.span(axis)
        low, high = max(low, min(best, last - length)), min(high, max(best, first))
    if high - low < max(2, _LEAST_ROOM * length) or scene.backdrop:
        return best
    starts = np.linspace(low, high, _COMPOSED_POSITIONS)
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(starts), 1))
    boxes[:, axis::2] = (starts[:, None] + (0, length)) / scene.size[axis]
    scores = np.interp(np.arange(low, high + 1), starts, scene.composition.scores(boxes))
    return int(low + np.argmin(costs[low : high + 1] - _COMPOSITION * np.nan_to_num(scores)))


def compute_position_costs(scene: Scene, target: Target, axis: Axis, length: int) -> Line:
    """The cost of starting a window of ``length`` at each pixel along an axis."""
    costs = _costs(scene, axis, length)
    lead, trail = (int(share * length) for share in target.safe[axis::2])
    if lead or trail:
        costs += _SAFE_ZONE * _costs(scene, axis, length - lead - trail)[lead : lead + len(costs)]
    return costs


@cache_per_scene
def _profiles(scene: Scene) -> list[tuple[Line, ...]]:
    """For each axis and each step along it: the mean subject, its worth, and the lettering."""
    subject = (compute_subject_map(scene) - _NOISE).clip(min=0)
    text = np.maximum(compute_text_mask(scene), (scene.text - 0.3) / 2, dtype=np.float32)
    # Eyes and other sharp detail are worth more than a flank, and the middle more than the rim.
    sharp = sharpness(scene) + 1
    typical = float(np.sum(subject * sharp) / (subject.sum() + 1e-6)) + 1e-6
    worth = subject * (1 - _DETAIL + _DETAIL / typical * sharp)
    for axis in AXES:
        lines = orient_along_axis(worth, axis)
        lines *= 1 - _RIM * np.linspace(-1, 1, lines.shape[1], dtype=np.float32) ** 2
    return [
        tuple(layer.mean(axis).astype(float) for layer in (subject, worth, text)) for axis in AXES
    ]


@cache_per_scene
def _even_handed_weights(scene: Scene) -> Line:
    """Faces that matter about equally count as equal, and the most central of them leads.

    Otherwise a near tie falls to small differences in the network's output, which lean
    towards lighter faces.
    """
    weights = np.array(scene.face_weights)
    if len(weights) > 1:
        peers = weights > _PEER * weights.max()
        off_center = np.hypot(
            *(np.array([face.center for face in scene.faces]) / scene.size - 0.5).T
        )
        weights[peers] = weights.max()
        weights[np.argmin(np.where(peers, off_center, np.inf))] *= _LEAD
    return weights


def _costs(scene: Scene, axis: Axis, length: int) -> Line:
    starts = np.arange(scene.size[axis] - length + 1) / length
    extent = scene.size[axis] / length
    cost = np.zeros_like(starts)
    for box in scene.overrides.keep:
        low, high = np.array(box.span(axis)) / length
        outside = _outside(starts, low, high)
        cost += _KEEP * (outside + ((outside > 1e-9) & (outside < 1)))
    if scene.overrides.focus is not None:
        offsets = np.abs(starts + 0.5 - scene.overrides.focus[axis] / length)
        if scene.has_user_mask and (bounds := scene.compute_mask_bounds(scene.subject > 0.5)):
            # The point stays in view, but gives up the center to keep the user's mask.
            low, high = np.array(bounds.span(axis)) / length
            cost += _KEEP / 10 * (offsets > 0.5) + 4 * _FOCUS * _outside(starts, low, high)
        return cost + _FOCUS * offsets
    for face, weight in zip(scene.faces, _even_handed_weights(scene), strict=True):
        cost += weight * _face_cost(starts, extent, face, axis, length)
    # The map has no detail finer than its cells, so a few hundred positions describe its cost.
    coarse = np.linspace(0, starts[-1], min(len(starts), _SUBJECT_POSITIONS))
    return cost + np.interp(starts, coarse, _subject_cost(scene, coarse, extent, axis))


def _outside(starts: Line, low: float, high: float) -> Line:
    """The share of a span that each window misses, out of what a window could hold."""
    overlap = (np.minimum(starts + 1, high) - np.maximum(starts, low)).clip(min=0)
    return 1 - overlap / min(high - low, 1)


def _face_cost(starts: Line, extent: float, face: Box, axis: Axis, length: int) -> Line:
    low, high = np.array(face.span(axis)) / length
    hair_low, hair_high = (np.array(expand_face_to_head(face).span(axis)) / length).clip(0, extent)
    lost = _outside(starts, low, high)
    # Half a face is worse than none; a sliver at the edge is nearly as good as none.
    cut = np.minimum(1, np.minimum(30 * lost, 8 * (1 - lost)))
    hair = np.minimum(1, 8 * _outside(starts, hair_low, hair_high))
    cramped = (starts - max(0, hair_low - _ROOM)).clip(min=0)
    cramped += (min(extent, hair_high + _ROOM) - starts - 1).clip(min=0)
    # This decides only when the head overfills the window: eyes and mouth stay in view.
    off_center = (starts + 0.5 - (low + high) / 2) ** 2 * 8 * np.clip(high - low - 0.6, 0, 1)
    framing = _HAIR_CUT * hair * (hair_high - hair_low <= 1) + _FACE_CRAMPED * cramped + off_center
    framing -= framing[lost <= lost.min() + 1e-9].min()
    return np.asarray(
        _FACE_LOST * lost + _FACE_CUT * cut + (1 - lost) * framing.clip(0, _FACE_LOST)
    )


def _subject_cost(scene: Scene, starts: Line, extent: float, axis: Axis) -> Line:
    subject, worth, text = _profiles(scene)[axis]
    count = len(subject)
    edges = np.linspace(0, extent, count + 1)
    centers = (edges[1:] + edges[:-1]) / 2

    def held(profile: Line) -> Line:
        running = np.concatenate([[0], profile.cumsum()]) / count
        return np.interp(starts + 1, edges, running) - np.interp(starts, edges, running)

    def sliced(profile: Line) -> Line:
        # The photo's own border is not our cut, so the cost fades out over its last cells.
        inward = np.minimum(centers, extent - centers) / extent * 50
        through = np.minimum(profile * inward.clip(max=1), 0.6 * profile.max()) / (
            0.6 * profile.max() + 0.01
        )
        return np.interp(starts, centers, through) + np.interp(starts + 1, centers, through)

    mass = worth + text
    weighted = mass
    if axis:
        # What cannot all fit loses its feet, not its head.
        above = (mass.cumsum() - mass / 2) / (mass.sum() + 1e-9)
        weighted = mass * (1 + _TOP_BIAS * (1 - above) ** 2)
    total = weighted.mean() + _LEAST_SUBJECT
    sigma = max(0.5, _GRAZE_REACH * count / extent)
    reach = int(2.5 * sigma)
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    spread = np.convolve(np.pad(weighted, reach, "symmetric"), bell / bell.sum(), "valid")

    # What the window holds should sit halfway between centred and where the photographer put it.
    centroid = (held(mass * centers) + _LEAST_SUBJECT * extent / 2) / (held(mass) + _LEAST_SUBJECT)
    ideal = 0.25 + 0.5 * centroid / extent
    return np.asarray(
        -(held(weighted) + _GRAZE * held(spread)) / total
        + _SLICE * sliced(subject)
        + _TEXT_SLICE * sliced(text)
        + _BALANCE * (centroid - starts - ideal) ** 2
    )
