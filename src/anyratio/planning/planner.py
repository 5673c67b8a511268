"""From a method's name to its planner, and to the verdict on its plan."""

from dataclasses import replace
from typing import NamedTuple

from anyratio.core.geometry import AXES, Box
from anyratio.core.options import CROP_METHODS, DEFAULTS, PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.core.validation import validate_integer
from anyratio.planning.metrics import PlanMetrics, measure_plan
from anyratio.planning.review import collect_review_flags
from anyratio.planning.strategies import zoom
from anyratio.planning.strategies.auto import plan_auto, product_box
from anyratio.planning.strategies.crop import plan_crop
from anyratio.planning.strategies.extend import plan_extend
from anyratio.planning.strategies.retarget import plan_retarget
from anyratio.planning.strategies.seam_carving import Energy, plan_carve

MAX_ALTERNATIVES = 50


class Decision(NamedTuple):
    plan: Plan
    subject_kept: float
    review: list[str]
    notes: list[str]


def make_decision(scene: Scene, target: Target, settings: PlanOptions) -> Decision:
    """Plan one result, applying the scene's overrides unless ``settings`` outrank them."""
    override = scene.overrides.get_target_override(target)
    if override.box and settings.method in CROP_METHODS and not settings.whole:
        return _judged(scene, target, settings, _crop(scene, _shaped(override.box, target)))
    method = override.method or scene.overrides.method
    if settings.method == "auto" and settings.alter and not (settings.whole or settings.is_zoomed):
        settings = replace(settings, method=method)
    if target.background or (override.fill and settings.fill == DEFAULTS.fill):
        settings = replace(settings, fill=target.background or override.fill or settings.fill)
    decision = _judged(scene, target, settings, *_plan(scene, target, settings))
    outranked = {
        "crop box": override.box,
        "method": method not in {"auto", settings.method, decision.plan.method},
        "fill": override.fill and override.fill != settings.fill,
    }
    decision.notes.extend(
        f"saved {name} not applied: the run's options outrank it"
        for name, is_outranked in outranked.items()
        if is_outranked
    )
    return decision


def make_decisions(
    scene: Scene, target: Target, settings: PlanOptions, count: int
) -> list[Decision]:
    """The usual decision, then different crops. Fewer than ``count`` if no more keep the faces."""
    validate_integer("alternatives", count, 1, MAX_ALTERNATIVES)
    first = make_decision(scene, target, settings)
    if count == 1 or target.is_source_shaped:
        return [first]
    taken = first.plan.box if first.plan.method == "crop" else None
    boxes = zoom.alternatives(scene, target, settings.area, taken)[: count - 1]
    return [first, *(_judged(scene, target, settings, _crop(scene, box)) for box in boxes)]


def _crop(scene: Scene, box: Box) -> Plan:
    return Plan(scene.size, box, box.size)


def _shaped(box: Box, target: Target) -> Box:
    """A box that someone drew, trimmed evenly if it is more than a pixel off the shape."""
    if any(abs(target.match_ratio(box.size, a)[a] - box.size[a]) <= 1 for a in AXES):
        return box
    axis = target.find_excess_axis(box.size)
    length = target.compute_largest_size(box.size)[axis]
    start = box[axis] + (box.size[axis] - length) // 2
    return box.with_span(axis, start, start + length)


def _plan(scene: Scene, target: Target, settings: PlanOptions) -> tuple[Plan, PlanMetrics | None]:
    """Planners work at the source's scale, so that every size of one shape gets one plan."""
    method = settings.method
    if target.is_source_shaped:
        return _crop(scene, Box.from_size(scene.size)), None
    if target.ratio is None or settings.area is not None:
        return _crop(scene, zoom.tightened(scene, target, settings.area)), None
    if method == "carve":
        return plan_carve(scene, target, Energy.of(settings)), None
    if method == "retarget":
        return plan_retarget(scene, target, settings, Energy.of(settings)), None
    if method == "extend":
        return plan_extend(scene, target, settings), None
    if method == "auto" and settings.alter:
        plan, harm = plan_auto(scene, target, settings)
        if not settings.zoom or plan.method != "crop" or product_box(scene, target, settings):
            return plan, harm
    if settings.zoom:
        return _crop(scene, zoom.tightened(scene, target, None)), None
    return plan_crop(scene, target), None


def _judged(
    scene: Scene, target: Target, settings: PlanOptions, plan: Plan, harm: PlanMetrics | None = None
) -> Decision:
    harm = harm or measure_plan(scene, target, plan)
    width, height = plan.size
    size = target.compute_output_size(plan.size)
    if size and (settings.enlarge or (size[0] <= width and size[1] <= height)):
        plan = replace(plan, size=size)
    elif size is None:
        plan = replace(plan, ratio=target.ratio or width / height)
    review = collect_review_flags(scene, target, settings, plan, harm) + scene.photo.review
    return Decision(plan, harm.subject_kept, review, [])
