"""Crops that may be tighter than the largest window: free, zoomed, of an area, and alternatives.

The cropper ranks them, but only among those that keep what the plain crop keeps.
"""

import math

import numpy as np
from numpy.typing import NDArray

from anyratio.core.geometry import AXES, Box, Size, compute_box_iou
from anyratio.core.scene import MIN_MAIN_FACE_WEIGHT, Scene, cache_per_scene
from anyratio.core.target import Target
from anyratio.imageops.arrays import Mask
from anyratio.planning import regions
from anyratio.planning.metrics import bodies, certainty, must_be_seen, text_prominence
from anyratio.planning.strategies.crop import plan_crop

Boxes = NDArray[np.int64]  # rows of x0, y0, x1, y1 in source pixels
Values = NDArray[np.float64]

_SCALES = (1, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7, 0.63, 0.56)  # of the largest window's sides
_FREE_RATIOS = (9 / 16, 2 / 3, 4 / 5, 1, 4 / 3, 3 / 2, 16 / 9, 2.4)
_STEPS = np.linspace(0, 1, 5)
_FORBIDDEN = 1e4
_LOSS = 150.0  # in the cropper's score, for losing the whole subject or all the lettering
_CRAMPED, _RIM = 14.0, 0.14  # likewise, for any subject, certain or not, in or past the rim
_WORST_ALTERNATIVE = 8.0  # harm past which fewer crops are better than more
_TOP_BIAS = 3.0
_CLOSER = 1.5
_OFF_FOCUS = 30.0
_ROOM = 0.03  # around the subject, as a share of its size
_MOST_SCORED = 400
_OVERLAPS = (0.7, 0.8, 0.9)  # the most that alternatives share, eased until there are enough


def tightened(scene: Scene, target: Target, area: float | None) -> Box:
    """The best-composed crop of the target's shape, holding about ``area`` of the photo."""
    if target.ratio is None and area is None:
        return _free_box(scene)
    sizes = _sizes(scene, target, _SCALES if area is None else (), area)
    ranked = _ranked(scene, target, sizes)
    if not len(ranked):  # faces outrank the area: take the least that holds them
        ranked = _ranked(scene, target, _sizes(scene, target, np.arange(100, 5, -4) / 100, None))
        areas = (ranked[:, 2:] - ranked[:, :2]).prod(1) / Box.from_size(scene.size).area
        ranked = ranked[np.argsort(np.abs(areas - (area or 1)).round(2), kind="stable")]
    return Box(*ranked[0].tolist()) if len(ranked) else plan_crop(scene, target).box


def alternatives(scene: Scene, target: Target, area: float | None, first: Box | None) -> list[Box]:
    """Good crops, best first, that differ from ``first`` and from each other."""
    sizes = _sizes(scene, target, _SCALES if area is None else (), area)
    ranked = _ranked(scene, target, sizes, _WORST_ALTERNATIVE if area is None else _FORBIDDEN)
    found = [first or plan_crop(scene, target).box]
    overlap = compute_box_iou(ranked, np.array(found))[:, 0]
    for most in _OVERLAPS:
        while len(apart := np.flatnonzero(overlap < most)):
            found.append(Box(*ranked[apart[0]].tolist()))
            overlap = np.maximum(overlap, compute_box_iou(ranked, ranked[apart[:1]])[:, 0])
    return found[1:] if first else found


@cache_per_scene
def _precious(scene: Scene) -> Mask:
    """What a tighter crop should not lose. A portrait may lose its body."""
    if scene.overrides.focus is not None and not scene.has_user_mask:  # the point decides
        return np.zeros(scene.subject.shape, bool)
    subject = (
        regions.compute_subject_mask(scene)
        & regions.compute_solid_subject_mask(scene)
        & ~bodies(scene)
    )
    held = subject if certainty(scene) > 0.5 else np.zeros_like(subject)
    return held | regions.compute_text_mask(scene) if text_prominence(scene) > 0.3 else held


def _heads(scene: Scene) -> list[Box]:
    whole, faces = (
        Box.from_size(scene.size),
        scene.main_faces if scene.overrides.focus is None else [],
    )
    return [
        regions.expand_face_to_head(face).expand(0.1, 0.1, 0.1, 0.15).intersect(whole)
        for face in faces
    ]


def _holds(scene: Scene) -> list[Box]:
    """The box around all that matters, then around what is essential, if there is any."""
    essential = [*_heads(scene), *regions.collect_user_boxes(scene)]
    subject = scene.compute_mask_bounds(_precious(scene))
    groups = ([*essential, *([subject.expand(*[_ROOM] * 4)] if subject else [])], essential)
    return [Box.from_union(group).intersect(Box.from_size(scene.size)) for group in groups if group]


def _free_box(scene: Scene) -> Box:
    """The cropper's box, grown until it holds all that matters and cuts no face."""
    whole = Box.from_size(scene.size)
    shares = np.nan_to_num(scene.composition.box) * np.tile(scene.size, 2)
    proposed = Box(*np.rint(shares).astype(int).tolist()).intersect(whole)
    box = Box.from_union([proposed if proposed.area else whole, *_holds(scene)])
    while cut := [face for face in scene.faces if 0 < face.intersect(box).area < face.area]:
        box = Box.from_union([box, *map(regions.expand_face_to_head, cut)]).intersect(whole)
    return box


def _sizes(
    scene: Scene, target: Target, scales: Values | tuple[float, ...], area: float | None
) -> list[Size]:
    shapes = [target]
    if target.ratio is None:
        own = [width / height for width, height in (_free_box(scene).size, scene.size)]
        shapes = [Target("", ratio) for ratio in (*own, *_FREE_RATIOS)]
    sizes = []
    for shape in shapes:
        width, height = largest = shape.compute_largest_size(scene.size)
        wanted = list(scales) or [math.sqrt((area or 1) * math.prod(scene.size) / (width * height))]
        if target.ratio is None and wanted[0] > 1.01:
            continue  # this shape cannot hold that much
        # Never fewer pixels than an exact size needs.
        least = max(np.divide(target.size or (1, 1), largest))
        for scale in np.clip(wanted, least, 1):
            size = shape.compute_largest_size(
                (max(1, round(width * scale)), max(1, round(height * scale)))
            )
            enough = target.size is None or min(np.subtract(size, target.size)) >= 0
            sizes.append(size if enough else target.size if least <= 1 and target.size else largest)
    return list(dict.fromkeys(sizes))


def _placed(scene: Scene, sizes: list[Size], plain: Box) -> Boxes:
    """Each size on a grid over the photo, and on finer grids around what matters."""
    lengths, placed = np.array(sizes)[:, None], []
    spare = scene.size - lengths
    grid = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(1, -1, 2)
    for hold in (Box.from_size(scene.size), plain, *(h.intersect(plain) for h in _holds(scene))):
        low, high = np.clip(hold[2:] - lengths, 0, spare), np.clip(hold[:2], 0, spare)
        starts = np.rint(low + (high - low) * grid).astype(np.int64)
        placed.append(np.concatenate([starts, starts + lengths], -1).reshape(-1, 4))
    return np.unique(np.concatenate(placed), axis=0)


def _inside(boxes: Boxes, part: Box) -> Values:
    sides = np.minimum(boxes[:, 2:], part[2:]) - np.maximum(boxes[:, :2], part[:2])
    return sides.clip(min=0).prod(1) / max(1, part.area)


def _held(scene: Scene, layer: Mask | Values, boxes: NDArray[np.number]) -> Values:
    """The share of a proxy-sized layer in each box."""
    sums = np.pad(layer.cumsum(0).cumsum(1), (1, 0))
    x0, y0, x1, y1 = np.rint(boxes * np.tile(np.divide(scene.proxy_size, scene.size), 2)).T.astype(
        int
    )
    return (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / max(1, sums[-1, -1])


def _harm(scene: Scene, target: Target, boxes: Boxes) -> Values:
    """What each box loses that the first one keeps, in units of the cropper's score."""

    def worse(kept: Values) -> Values:
        return (kept[0] - kept).clip(min=0)

    precious = _precious(scene)
    # What cannot all fit loses its feet, not its head.
    below = 1 - precious.sum(1).cumsum() / max(1, np.count_nonzero(precious))
    harm = _LOSS * worse(_held(scene, precious * (1 + _TOP_BIAS * below[:, None] ** 2), boxes))
    lengths = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    inward = lengths * (1, 1, -1, -1)
    if scene.overrides.focus is None:
        subject = regions.compute_subject_mask(scene) & ~bodies(scene)
        harm += _CRAMPED * worse(_held(scene, subject, boxes + _RIM * inward))
    for box in scene.overrides.keep:
        harm += _FORBIDDEN * (worse(_inside(boxes, box)) > 0)
    for face, weight in zip(scene.faces, scene.face_weights, strict=True):
        inside, needed = (
            _inside(boxes, face),
            weight > MIN_MAIN_FACE_WEIGHT and scene.overrides.focus is None,
        )
        broken = (inside > 0) & (inside < 1) & ((inside < inside[0]) | (inside[0] == 0))
        harm += _FORBIDDEN * (broken | (needed & (inside < inside[0])))
    for head in _heads(scene):
        harm += _LOSS * worse(_inside(boxes, head))
    if any(target.safe):
        clear = boxes + inward * target.safe
        harm += _LOSS * worse(_held(scene, must_be_seen(scene), clear))
    if scene.overrides.focus is not None:
        offsets = ((boxes[:, :2] + boxes[:, 2:]) / 2 - scene.overrides.focus) / lengths[:, :2]
        harm += _OFF_FOCUS * np.hypot(*(offsets[:, axis] for axis in AXES))
    return harm


def _ranked(
    scene: Scene, target: Target, sizes: list[Size], most_harm: float = _FORBIDDEN
) -> Boxes:
    """Boxes of these sizes, best first, less any that cut a face or a keep box."""
    plain = plan_crop(scene, target).box
    boxes = _placed(scene, sizes, plain)
    harm = _harm(scene, target, np.vstack([plain, boxes]))[1:]
    allowed = np.flatnonzero(harm < most_harm)
    if not len(allowed):
        return boxes[allowed]
    # Scoring is the costly part, so it is spent on the least harmful, thinned evenly.
    allowed = allowed[harm[allowed] <= np.sort(harm[allowed])[:_MOST_SCORED][-1]]
    allowed = allowed[:: 1 + len(allowed) // (3 * _MOST_SCORED)]
    shares = (boxes[allowed] / np.tile(scene.size, 2)).astype(np.float32)
    merit = np.nan_to_num(scene.composition.scores(shares)).clip(-20, 20) - harm[allowed]
    if certainty(scene) > 0.5:
        # The cropper learned that most crops are large, but a clear subject earns a closer one.
        merit -= _CLOSER * np.log((shares[:, 2:] - shares[:, :2]).prod(1))
    return boxes[allowed[np.argsort(-merit, kind="stable")]]
