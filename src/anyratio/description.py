"""A decision as plain data: the JSON of the command line and of the service."""

from typing import Any

from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.planning.planner import Decision
from anyratio.planning.strategies.crop import plan_crop


def describe_decision(scene: Scene, target: Target, decision: Decision) -> dict[str, Any]:
    plan = decision.plan
    # A browser can only take the largest window, so any other plan gives the best crop's position.
    largest = plan.method == "crop" and plan.box.size == target.compute_largest_size(scene.size)
    shown = plan if largest or not target.ratio else plan_crop(scene, target)
    return {
        "method": plan.method,
        "box": plan.box,
        "size": plan.size,
        "source_size": plan.source_size,
        "focus": scene.focus,
        "object_position": shown.object_position if target.ratio else None,
        "subject_kept": round(decision.subject_kept, 4),
        "invented": round(plan.invented_fraction, 6),
        "fill": plan.fill if plan.paints else None,
        "review": decision.review,
        "notes": [*scene.photo.notes, *decision.notes],
    }
