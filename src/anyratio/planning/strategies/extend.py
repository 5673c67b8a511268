"""Reach a ratio by adding margins: their distribution between the sides, and their fill."""

from dataclasses import replace

import numpy as np

from anyratio.core.fills import get_fill_spec
from anyratio.core.geometry import Axis, Box, Margins, get_other_axis, orient_along_axis
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.planning import borders, regions

_MAX_COMPLEXITY_SHIFT = 0.15  # the fraction of the total margin that can move to the simpler side


def compute_start_margin(scene: Scene, box: Box, axis: Axis, total_margin: int, fill: str) -> int:
    """Divide a margin between the two ends of an axis.

    Args:
        scene: The analyzed photo.
        box: The window, in source pixels.
        axis: The axis to extend.
        total_margin: The positive length to add, in source pixels.
        fill: The fill's name or color.

    Returns:
        The left or top margin. The remainder goes on the opposite side.
    """
    if not get_fill_spec(fill).is_inpainting and not scene.backdrop:
        return total_margin // 2  # visible bars look best when symmetric
    is_start_truncated, is_end_truncated = borders.find_truncated_sides(scene, box, axis)
    if is_start_truncated and is_end_truncated:
        return total_margin // 2
    if is_start_truncated or is_end_truncated:
        return total_margin if is_end_truncated else 0
    # Center the subject, then shift margin to the simpler border, which is easier to outpaint.
    protected = regions.compute_protected_mask(scene)[scene.get_proxy_slices(box)]
    indices = np.flatnonzero(orient_along_axis(protected, axis).any(0))
    scale = scene.size[axis] / scene.proxy_size[axis]
    offset = (box.size[axis] - (indices[0] + indices[-1] + 1) * scale) / 2 if len(indices) else 0
    start_complexity, end_complexity = borders.measure_border_complexity(scene, box, axis)
    fraction = 0.5 + np.clip(offset / total_margin, -0.5, 0.5)
    fraction += _MAX_COMPLEXITY_SHIFT * (end_complexity - start_complexity)
    return round(float(np.clip(fraction, 0, 1)) * total_margin)


def assign_fill(plan: Plan, scene: Scene, options: PlanOptions) -> Plan:
    """Set the fill, seed and exclusion mask, with a fallback where the fill would fail."""
    plan = replace(plan, fill=options.fill, seed=options.seed)
    if not plan.paints:
        return plan
    excluded = regions.compute_exclusion_mask(scene)
    fallback = get_fill_spec(plan.fill).fallback
    if fallback is None or options.is_paper_preset:
        return replace(plan, barred=excluded)
    # Patches need some background to copy, and cannot continue a subject.
    has_background = not excluded[scene.get_proxy_slices(plan.box)].all()
    needs_fallback = not has_background or borders.has_margin_at_subject(scene, plan)
    color = scene.backdrop and scene.backdrop.color
    if scene.backdrop and color and (needs_fallback or scene.backdrop.is_trimmed or not color[3]):
        return replace(plan, fill="#" + bytes(color).hex(), repaint=None)
    if needs_fallback:
        return replace(plan, fill=fallback, repaint=None)
    return replace(plan, barred=excluded)


def add_margins(plan: Plan, scene: Scene, target: Target, options: PlanOptions) -> Plan:
    """Return ``plan`` with the margins that bring its shrunken window to the target's ratio."""
    size = canvas_size = plan.shrunken_size
    axis = get_other_axis(target.find_excess_axis(size))
    if target.compute_largest_size(size) != size:
        canvas_size = target.match_ratio(size, axis)
    total_margin = canvas_size[axis] - size[axis]
    start_margin = total_margin // 2
    if total_margin and not options.is_paper_preset:
        start_margin = compute_start_margin(scene, plan.box, axis, total_margin, options.fill)
    margins = Margins.from_axis(axis, start_margin, total_margin - start_margin)
    return assign_fill(replace(plan, margins=margins, size=canvas_size), scene, options)


def plan_extend(scene: Scene, target: Target, options: PlanOptions) -> Plan:
    """Return a plan, at source scale, that keeps every pixel and adds margins."""
    plan = Plan(scene.size, Box.from_size(scene.size), scene.size)
    return add_margins(plan, scene, target, options)
