"""PruneRepaint: shrink within a budget, mark seam artifacts, and add margins for the rest."""

from dataclasses import replace

from anyratio.core.fills import get_fill_spec
from anyratio.core.geometry import Box, get_other_axis, orient_along_axis
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.planning.strategies import seam_carving
from anyratio.planning.strategies.extend import add_margins, assign_fill
from anyratio.planning.strategies.squeeze import compute_squeeze

_PAPER_OVERLAP_ROWS = 5  # proxy rows that the paper repaints beside each margin


def plan_retarget(
    scene: Scene, target: Target, options: PlanOptions, energy: seam_carving.Energy
) -> Plan:
    """Return a plan at source scale. ``energy`` applies only when shrinking by seams."""
    axis = target.find_excess_axis(scene.size)
    length = target.compute_largest_size(scene.size)[axis]
    box, shrink, artifacts = Box.from_size(scene.size), None, None
    if length < scene.size[axis] and options.shrink_method == "squeeze":
        box, shrink = compute_squeeze(scene, axis, length, options.subject_tolerance)
    elif length < scene.size[axis]:
        columns = seam_carving.carve_proxy(scene, axis, length, energy, options.subject_tolerance)
        shrink = seam_carving.convert_columns_to_shrink(columns, scene, axis, length)
        artifacts = seam_carving.compute_seam_artifact_mask(columns, scene, axis, options)
    plan = add_margins(Plan(scene.size, box, box.size, shrink), scene, target, options)

    # A blur, a color, or a static patch in an animation looks worse than the artifact.
    can_repaint = get_fill_spec(plan.fill).is_inpainting and scene.analysis.motion is None
    if artifacts is None or not can_repaint:
        return plan
    if options.is_paper_preset and any(plan.margins):
        lines = orient_along_axis(artifacts, get_other_axis(axis))
        lines[:, :_PAPER_OVERLAP_ROWS] = lines[:, -_PAPER_OVERLAP_ROWS:] = True
    if not artifacts.any():
        return plan
    return assign_fill(replace(plan, repaint=artifacts), scene, options)
