"""PruneRepaint: shrink within a budget, mark the scars, and add margins for the rest."""

from dataclasses import replace

from anyratio.core.geometry import Box, other
from anyratio.core.plan import Plan, along_rows
from anyratio.core.scene import Scene
from anyratio.core.settings import Settings, imitates
from anyratio.core.target import Target
from anyratio.plan import seams
from anyratio.plan.margins import with_fill, with_margins
from anyratio.plan.squeeze import squeeze

_PAPER_OVERLAP = 5  # rows of the photo that the paper repaints beside each margin


def plan_retarget(scene: Scene, target: Target, settings: Settings, energy: seams.Energy) -> Plan:
    axis = target.long_axis(scene.size)
    length = target.largest_within(scene.size)[axis]
    box, shrink, scars = Box.whole(scene.size), None, None
    if length < scene.size[axis] and settings.shrinker == "squeeze":
        box, shrink = squeeze(scene, axis, length, settings.subject_tolerance)
    elif length < scene.size[axis]:
        columns = seams.carve_proxy(scene, axis, length, energy, settings.subject_tolerance)
        shrink = seams.as_shrink(columns, scene, axis, length)
        scars = seams.scars(columns, scene, axis, settings)
    plan = with_margins(Plan(scene.size, box, box.size, shrink), scene, target, settings)

    # A blur, a colour or a still patch in an animation would be worse than the scar.
    if scars is None or scene.motion is not None or not imitates(plan.fill):
        return plan
    if settings.preset == "paper" and any(plan.margins):
        across = along_rows(scars, other(axis))
        across[:, :_PAPER_OVERLAP] = across[:, -_PAPER_OVERLAP:] = True
    return with_fill(replace(plan, repaint=scars), scene, settings) if scars.any() else plan
