"""Measure what a plan does to a scene. `auto` weighs these figures and `review` words them."""

from dataclasses import dataclass

import numpy as np

from anyratio.core.geometry import AXES, Box
from anyratio.core.plan import FULL_SHIFT, Plan, orient_along_axis
from anyratio.core.scene import Scene, cache_per_scene
from anyratio.core.target import Target
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.planning import regions
from anyratio.planning.strategies import extend

_BODY = 0.06  # how much a portrait's body counts, beside its head or any other subject
_EXTREMITY = 0.6  # how much a share of the subject's length counts, beside a share of its area
_MIN_MASK_KEPT = 0.98
_STRETCH = 3.0  # the area of margin that a unit of background can supply
_PROMINENT_TEXT = 0.015  # share of the photo


@dataclass(frozen=True)
class PlanMetrics:
    """Shares from 0 to 1, unless a name says otherwise."""

    subject_kept: float
    subject_lost: float  # as it would be missed: a portrait's body counts for little
    keep_cut: bool
    keep_narrowed: bool
    is_focus_lost: bool
    is_mask_cut: bool  # part of the user's subject mask is missing
    faces_cut: float  # this and the next are sums of face weights
    faces_left_out: float
    head_cut: float  # the most that any main face's head, with its hair, has lost
    face_narrowed: bool
    text_harmed: float  # scaled by how prominent the lettering is
    hidden: float  # of what must be seen, outside the safe zone
    squeezed: float
    invented: float
    implausible: float  # the margins, each counted by how hard its edge is to continue
    invents_subject: bool


@cache_per_scene
def bodies(scene: Scene) -> Mask:
    """Where a portrait may be cut: below each chin. On a backdrop the clothes are the point."""
    faces = [] if scene.backdrop or scene.has_user_mask else scene.main_faces
    zones = [face.expand(3, -1.05, 3, 12) for face in faces]
    return regions.rasterize_boxes(scene, zones) & ~regions.rasterize_boxes(
        scene, map(regions.expand_face_to_head, scene.main_faces)
    )


@cache_per_scene
def certainty(scene: Scene) -> float:
    """1 for a subject with a firm outline; near 0 for the blotches that scenery gives."""
    if scene.has_user_mask:
        return 1.0
    firm, faint = (
        int(np.count_nonzero(regions.compute_subject_map(scene) > level)) for level in (0.9, 0.25)
    )
    return float(np.clip((firm / max(1, faint) - 0.25) / 0.4, 0, 1))


@cache_per_scene
def _worth(scene: Scene) -> FloatArray:
    worth = regions.compute_subject_map(scene) ** 2 * (
        regions.compute_subject_mask(scene) & regions.compute_solid_subject_mask(scene)
    )
    worth[bodies(scene)] *= _BODY
    return worth


def must_be_seen(scene: Scene) -> Mask:
    """What an overlay may not cover: faces or else the subject, lettering, the user's boxes."""
    seen = regions.rasterize_boxes(scene, [*scene.main_faces, *regions.collect_user_boxes(scene)])
    if not scene.main_faces and certainty(scene) > 0.5:
        seen |= _worth(scene) > 0
    return seen | regions.compute_text_mask(scene) if text_prominence(scene) > 0.5 else seen


@cache_per_scene
def text_prominence(scene: Scene) -> float:
    return min(
        1.0, np.count_nonzero(regions.compute_text_mask(scene)) / scene.text.size / _PROMINENT_TEXT
    )


def compute_retained_mask(scene: Scene, plan: Plan) -> Mask:
    """The proxy's pixels that are still there after the window and the shrinking."""
    if plan.shrink is None:
        return regions.rasterize_boxes(scene, [plan.box])
    axis, length, shifts = plan.shrink.axis, plan.shrink.length, plan.shrink.shifts
    start, end = plan.box.span(axis)
    cell, removed = length / shifts.shape[1], end - start - length
    centers = (np.arange(shifts.shape[1]) + 0.5) * cell + shifts * (removed / FULL_SHIFT)
    # Cells are not exactly a pixel wide, so the point between two unshifted ones counts too.
    between = centers + cell / 2 * (np.diff(shifts, axis=1, append=shifts[:, -1:]) == 0)
    scale, last = scene.proxy_size[axis] / scene.size[axis], scene.proxy_size[axis] - 1
    marks = np.zeros((len(shifts), last + 1), bool)
    for places in (centers, between - 1e-3):
        np.put_along_axis(marks, ((start + places) * scale).astype(int).clip(max=last), True, 1)
    survived = np.zeros(scene.subject.shape, bool)
    orient_along_axis(survived, axis)[:] = marks
    return survived


def _share(region: Mask, within: Mask) -> float:
    count = np.count_nonzero(region)
    return np.count_nonzero(region & within) / count if count else 1.0


def _subject_lost(scene: Scene, survived: Mask) -> float:
    worth = _worth(scene)
    missing = worth * ~survived
    # Against the whole subject, so that a hand beside a head does not count as half of it.
    area = float(missing.sum()) / max(1, int(np.count_nonzero(regions.compute_subject_mask(scene))))
    if not area:
        return 0.0
    # Legs, horns and wing tips have little area, but they are missed.
    length = max(
        _share(
            np.asarray(regions.compute_subject_mask(scene).any(axis)),
            np.asarray((missing > 0.8).any(axis) & ~survived.any(axis)),
        )
        for axis in AXES
    )
    return max(area, _EXTREMITY * float(length))


def _hidden(scene: Scene, target: Target, plan: Plan, survived: Mask) -> float:
    seen = must_be_seen(scene) & survived if any(target.safe) else None
    if seen is None or not seen.any():
        return 0.0
    width, height = plan.canvas_size
    left, top, right, bottom = np.multiply(target.safe, (width, height) * 2) - plan.margins
    safe = plan.box.inset(round(left), round(top), round(right), round(bottom))
    return 1 - _share(seen, regions.rasterize_boxes(scene, [safe]))


def _text_harmed(scene: Scene, survived: Mask) -> float:
    if not text_prominence(scene):
        return 0.0
    text = regions.compute_text_mask(scene)
    lost = 1 - _share(text, survived)
    # Half a word is worse than none, however little is missing.
    sliced = lost > 0.01 and bool(
        (regions.dilate_mask(text & ~survived, 1) & text & survived).any()
    )
    # A watermark or a distant sign may be left out whole; a caption may not.
    missed = np.clip(np.count_nonzero(text & ~survived) / text.size / _PROMINENT_TEXT - 0.6, 0, 1)
    return 0.6 * sliced * text_prominence(scene) + 0.4 * float(missed)


def _implausible(scene: Scene, plan: Plan) -> float:
    if not any(plan.margins):
        return 0.0
    # A wide margin made from a sliver of background comes out as streaks.
    background = plan.box.area * (
        1 - regions.compute_exclusion_mask(scene)[scene.get_proxy_slices(plan.box)].mean()
    )
    wanted = Box.from_size(plan.canvas_size).area - Box.from_size(plan.shrunken_size).area
    scarcity = float(np.clip(wanted / (background + 1) / _STRETCH, 1, 2.5))
    return sum(
        margin / plan.canvas_size[axis] * min(1.0, busy * scarcity)
        for axis in AXES
        if any(plan.margins[axis::2])
        for margin, busy in zip(
            plan.margins[axis::2], extend.busyness(scene, plan.box, axis), strict=True
        )
    )


def measure_plan(scene: Scene, target: Target, plan: Plan) -> PlanMetrics:
    survived = compute_retained_mask(scene, plan)

    def inside(box: Box) -> float:
        return box.intersect(plan.box).area / box.area

    def narrowed(box: Box) -> bool:
        return (
            plan.shrink is not None
            and inside(box) == 1
            and not survived[scene.get_proxy_slices(box)].all()
        )

    faces = [
        (inside(face), weight) for face, weight in zip(scene.faces, scene.face_weights, strict=True)
    ]
    heads = [
        regions.expand_face_to_head(face).intersect(Box.from_size(scene.size))
        for face in scene.main_faces
    ]
    subject_kept, focus = (
        _share(regions.compute_subject_mask(scene), survived),
        scene.overrides.focus,
    )
    return PlanMetrics(
        subject_kept=subject_kept,
        is_focus_lost=focus is not None
        and not all(plan.box[axis] <= focus[axis] <= plan.box[axis + 2] for axis in AXES),
        is_mask_cut=scene.has_user_mask and subject_kept < _MIN_MASK_KEPT,
        subject_lost=_subject_lost(scene, survived),
        keep_cut=any(inside(box) < 1 for box in scene.overrides.keep),
        keep_narrowed=any(map(narrowed, scene.overrides.keep)),
        faces_cut=sum(weight for share, weight in faces if 0.1 < share < 0.98),
        faces_left_out=sum(weight for share, weight in faces if share <= 0.1),
        head_cut=max((1 - inside(head) for head in heads if inside(head) > 0.2), default=0.0),
        face_narrowed=any(map(narrowed, scene.main_faces)),
        text_harmed=_text_harmed(scene, survived),
        hidden=_hidden(scene, target, plan, survived),
        squeezed=1 - Box.from_size(plan.shrunken_size).area / plan.box.area,
        invented=plan.invented_fraction,
        implausible=_implausible(scene, plan),
        invents_subject=extend.invents_subject(scene, plan),
    )
