"""Reduces one analyzed frame to the few numbers that planning a shot needs."""

from typing import NamedTuple

import numpy as np

from anyratio.core.geometry import Axis, Box, Size
from anyratio.core.options import PlanOptions
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.planning import regions
from anyratio.planning.planner import make_decision
from anyratio.planning.strategies.crop import compute_position_costs
from anyratio.video.plan import BLUR_FILL, round_down_to_even
from anyratio.video.spectators import FilteredScenes
from anyratio.video.trajectory import POSITION_COUNT

_CLEARANCE_FRACTION = 0.03  # of the content's size, on each side
_MIN_PERSON_CONFIDENCE = 0.5


class Verdict(NamedTuple):
    """The photo planner's decision for one frame."""

    crop_flags: tuple[str, ...]  # of its best crop
    wide_box: Box | None = None  # the content that it would keep instead, in source pixels
    wide_subject_kept: float = 1.0


class Sample(NamedTuple):
    """One frame's scores for one target."""

    content: Box  # the analyzed part of the frame, in source pixels
    costs: FloatArray  # (POSITION_COUNT,) across `content`
    masses: FloatArray  # the fraction of the subject map in each of those windows
    verdict: Verdict | None


class NeutralComposition:
    """A ``CropProposer`` without a preference, since the path decides the final position."""

    box = np.array([0, 0, 1, 1], np.float32)

    def __init__(self, rgb: Pixels, subject: FloatArray) -> None:
        pass

    def scores(self, boxes: FloatArray) -> FloatArray:
        return np.zeros(len(boxes), np.float32)


def compute_window(target: Target, content_size: Size) -> tuple[Axis, Size]:
    """Return the axis of travel and the size of the largest window."""
    size = target.compute_largest_size(content_size)
    # Without a fixed size, the window is the output, and an even one needs no resampling.
    size = (max(2, size[0]), max(2, size[1])) if target.size else round_down_to_even(size)
    return target.find_excess_axis(content_size), size


def make_sample(
    scenes: FilteredScenes,
    content: Box,
    target: Target,
    options: PlanOptions,
    *,
    with_verdict: bool,
) -> Sample:
    """Score the windows of ``target`` on ``scenes``, which show ``content`` at any scale."""
    scene = scenes.tracked
    axis, window_size = compute_window(target, content.size)
    extent = scene.size[axis]
    length = min(extent, max(1, round(window_size[axis] * extent / content.size[axis])))
    starts = np.linspace(0, extent - length, POSITION_COUNT)
    costs = compute_position_costs(scene, target, axis, length)
    profile = (regions.compute_subject_map(scene) ** 2).sum(axis) + 1e-6
    prefix_sums = np.concatenate([[0], profile.cumsum()]) / profile.sum()
    edges = np.linspace(0, extent, len(prefix_sums))
    masses = np.interp(starts + length, edges, prefix_sums) - np.interp(starts, edges, prefix_sums)
    return Sample(
        content,
        np.interp(starts, np.arange(len(costs)), costs).astype(np.float32),
        masses.astype(np.float32),
        _make_verdict(scenes.required, content, target, options) if with_verdict else None,
    )


def _make_verdict(scene: Scene, content: Box, target: Target, options: PlanOptions) -> Verdict:
    # Only the shape and the safe zone apply; the other rules are for photos.
    target = Target(target.name, target.ratio, safe=target.safe)
    flags = make_decision(scene, target, PlanOptions(method="crop")).review
    if not (flags and options.method == "auto" and options.alter):
        return Verdict(tuple(flags))
    plan, subject_kept, *_ = make_decision(scene, target, PlanOptions(fill=BLUR_FILL))
    box = plan.box
    if plan.method == "crop":
        bounds = scene.compute_mask_bounds(regions.compute_protected_mask(scene))
        if not (bounds and _loses_person_or_text(scene, flags)):
            return Verdict(tuple(flags))
        box = bounds.expand(*[_CLEARANCE_FRACTION] * 4).intersect(Box.from_size(scene.size))
        subject_kept = 1.0
    x0, y0, x1, y1 = box.rescale_nearest(scene.size, content.size)
    left, top = content[:2]
    return Verdict(tuple(flags), Box(left + x0, top + y0, left + x1, top + y1), subject_kept)


def _loses_person_or_text(scene: Scene, flags: list[str]) -> bool:
    """Whether a crop that a photo tolerates would hide one side of a dialogue, or a title."""
    detections = scene.detections
    is_person = (detections.labels == "person") & (detections.confidences > _MIN_PERSON_CONFIDENCE)
    is_group_cut = "subject cut" in flags and is_person.sum() > 1
    return bool(is_group_cut) or "face left out" in flags or "lettering cut" in flags
