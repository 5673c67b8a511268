"""Reach a ratio by adding margins, on the sides that can take them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyratio.core.fills import get_fill_spec
from anyratio.core.geometry import AXES, Axis, Box, Margins, get_other_axis
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan, orient_along_axis
from anyratio.core.scene import Scene, cache_per_scene
from anyratio.core.target import Target
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.imageops.resize import smooth_map
from anyratio.planning import regions, structure

_RUNS_OFF = 0.025  # share of an edge that the subject must cover
_DOUBTFUL_EDGE = 0.3  # or that what might be subject must cover
_CALM_PULL = 0.35  # most of the margin that moves to the calmer side
_BUSY = 3.0  # grey levels a pixel, once fine grain is smoothed away


def _edges(layer: NDArray[Any], axis: Axis, depth: float) -> list[NDArray[Any]]:
    lines = orient_along_axis(layer, axis)
    band = 1 + int(depth * lines.shape[1])
    return [lines[:, :band], lines[:, -band:]]


@cache_per_scene
def _solid(scene: Scene) -> Mask:
    faces = [face.expand(-0.05, 0.06, -0.05, 0) for face in scene.main_faces]
    solid = regions.compute_subject_mask(scene) & regions.compute_solid_subject_mask(
        scene
    ) | regions.rasterize_boxes(scene, faces)
    # Margins are painted once for all frames, so they cannot continue what moves.
    return solid if scene.analysis.motion is None else solid | scene.analysis.motion


def runs_off(scene: Scene, box: Box, axis: Axis) -> list[bool]:
    """Whether the subject leaves the box at the start, and at the end, of an axis."""
    if scene.backdrop and scene.backdrop.is_trimmed:
        return [False, False]
    # The network's maps fade in the last few cells, except on a backdrop, where edges are sharp.
    bands = _edges(
        _solid(scene)[scene.get_proxy_slices(box)], axis, 0.003 if scene.backdrop else 0.012
    )
    doubts = _edges(scene.subject[scene.get_proxy_slices(box)], axis, 0.03)
    return [
        bool(
            band.any(1).mean() > _RUNS_OFF
            or (not scene.backdrop and np.mean(doubt.min(1) > 0.15) > _DOUBTFUL_EDGE)
        )
        for band, doubt in zip(bands, doubts, strict=True)
    ]


@cache_per_scene
def _background_detail(scene: Scene) -> tuple[FloatArray, Mask]:
    """The subject's own outline is no obstacle to painting, so only the rest is measured."""
    coarse = smooth_map(structure.scene_luma(scene), 4)
    return np.hypot(*structure.gradients(coarse)), ~regions.dilate_mask(
        regions.compute_protected_mask(scene), 5
    )


def busyness(scene: Scene, box: Box, axis: Axis) -> list[float]:
    """How hard each end is to continue: 0 for sky or a wall, near 1 for a street or a crowd."""
    cells = scene.get_proxy_slices(box)
    detail, background = _background_detail(scene)
    bands = zip(
        _edges(detail[cells], axis, 0.06), _edges(background[cells], axis, 0.06), strict=True
    )
    means = [band[free].mean() if free.any() else np.inf for band, free in bands]
    return [float(1 - np.exp(-((mean / _BUSY) ** 1.5))) for mean in means]


def margin_before(scene: Scene, box: Box, axis: Axis, extra: int, fill: str) -> int:
    """How much of ``extra`` goes before the box along an axis; the rest goes after it."""
    blocked = runs_off(scene, box, axis)
    if not get_fill_spec(fill).is_inpainting and not scene.backdrop:
        return extra // 2  # bands that show as bands look best even
    if any(blocked):
        return extra // 2 if all(blocked) else extra * blocked[1]
    # Centre the subject, then lean towards the calmer edge, which is easier to continue.
    held = np.flatnonzero(
        orient_along_axis(
            regions.compute_protected_mask(scene)[scene.get_proxy_slices(box)], axis
        ).any(0)
    )
    cell = scene.size[axis] / scene.proxy_size[axis]
    off_center = (box.size[axis] - (held[0] + held[-1] + 1) * cell) / 2 if len(held) else 0
    before, after = busyness(scene, box, axis)
    share = 0.5 + np.clip(off_center / extra, -0.5, 0.5) + _CALM_PULL * (after - before)
    return round(float(np.clip(share, 0, 1)) * extra)


def invents_subject(scene: Scene, plan: Plan) -> bool:
    """Whether a margin adjoins the subject."""
    return any(
        margin and blocked
        for axis in AXES
        if any(plan.margins[axis::2])
        for margin, blocked in zip(
            plan.margins[axis::2], runs_off(scene, plan.box, axis), strict=True
        )
    )


def with_fill(plan: Plan, scene: Scene, settings: PlanOptions) -> Plan:
    """Say how a plan's margins and scars are to be painted."""
    plan = replace(plan, fill=settings.fill, seed=settings.seed)
    if not plan.paints:
        return plan
    barred = regions.compute_exclusion_mask(scene)
    fallback = get_fill_spec(plan.fill).fallback
    if fallback is None or settings.preset == "paper":
        return replace(plan, barred=barred)
    # Patches cannot continue a subject, and they need some background to copy.
    hopeless = barred[scene.get_proxy_slices(plan.box)].all() or invents_subject(scene, plan)
    color = scene.backdrop and scene.backdrop.color
    if scene.backdrop and color and (hopeless or scene.backdrop.is_trimmed or not color[3]):
        return replace(plan, fill="#" + bytes(color).hex(), repaint=None)
    return replace(plan, fill=fallback, repaint=None) if hopeless else replace(plan, barred=barred)


def with_margins(plan: Plan, scene: Scene, target: Target, settings: PlanOptions) -> Plan:
    """Complete a plan with whatever margins its window still needs."""
    size = canvas = plan.shrunken_size
    axis = get_other_axis(target.find_excess_axis(size))
    if target.compute_largest_size(size) != size:
        canvas = target.match_ratio(size, axis)
    extra = canvas[axis] - size[axis]
    even = settings.preset == "paper" or not extra
    before = extra // 2 if even else margin_before(scene, plan.box, axis, extra, settings.fill)
    margins = Margins.along(axis, before, extra - before)
    return with_fill(replace(plan, margins=margins, size=canvas), scene, settings)


def plan_extend(scene: Scene, target: Target, settings: PlanOptions) -> Plan:
    return with_margins(
        Plan(scene.size, Box.from_size(scene.size), scene.size), scene, target, settings
    )
