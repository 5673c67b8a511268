"""PruneRepaint: shrink within a budget, mark the scars, and add margins for the rest."""

from dataclasses import replace

from anyratio.core.fills import get_fill_spec
from anyratio.core.geometry import Box, get_other_axis
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan, orient_along_axis
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.planning.strategies import seam_carving
from anyratio.planning.strategies.extend import with_fill, with_margins
from anyratio.planning.strategies.squeeze import squeeze

_PAPER_OVERLAP = 5  # rows of the photo that the paper repaints beside each margin


def plan_retarget(
    scene: Scene, target: Target, settings: PlanOptions, energy: seam_carving.Energy
) -> Plan:
    axis = target.find_excess_axis(scene.size)
    length = target.compute_largest_size(scene.size)[axis]
    box, shrink, scars = Box.from_size(scene.size), None, None
    if length < scene.size[axis] and settings.shrink_method == "squeeze":
        box, shrink = squeeze(scene, axis, length, settings.subject_tolerance)
    elif length < scene.size[axis]:
        columns = seam_carving.carve_proxy(scene, axis, length, energy, settings.subject_tolerance)
        shrink = seam_carving.as_shrink(columns, scene, axis, length)
        scars = seam_carving.scars(columns, scene, axis, settings)
    plan = with_margins(Plan(scene.size, box, box.size, shrink), scene, target, settings)

    # A blur, a colour or a still patch in an animation would be worse than the scar.
    if (
        scars is None
        or scene.analysis.motion is not None
        or not get_fill_spec(plan.fill).is_inpainting
    ):
        return plan
    if settings.preset == "paper" and any(plan.margins):
        across = orient_along_axis(scars, get_other_axis(axis))
        across[:, :_PAPER_OVERLAP] = across[:, -_PAPER_OVERLAP:] = True
    return with_fill(replace(plan, repaint=scars), scene, settings) if scars.any() else plan
