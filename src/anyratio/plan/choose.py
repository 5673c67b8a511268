"""From a method's name to its planner, and to the verdict on its plan."""

from dataclasses import replace
from typing import NamedTuple

from anyratio.core.errors import UsageError
from anyratio.core.geometry import AXES, Box
from anyratio.core.limits import check_result
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.settings import DEFAULTS, Settings, check_whole
from anyratio.core.target import Target
from anyratio.plan import compose
from anyratio.plan.auto import plan_auto, product_box
from anyratio.plan.crop import plan_crop
from anyratio.plan.harm import Harm, measure
from anyratio.plan.margins import plan_extend
from anyratio.plan.retarget import plan_retarget
from anyratio.plan.review import reasons
from anyratio.plan.seams import Energy, plan_carve

MOST_ALTERNATIVES = 50


class Decision(NamedTuple):
    plan: Plan
    subject_kept: float
    review: list[str]


def check_request(target: Target, settings: Settings) -> None:
    """Refuse what is wrong whatever the photo."""
    if target.ratio is None and not target.keeps_shape and settings.method not in {"auto", "crop"}:
        raise UsageError(
            f"target 'free' is a crop; method {settings.method} needs a ratio or a size"
        )
    if target.ratio and max(target.ratio, 1 / target.ratio) > settings.max_ratio:
        raise UsageError(f"target {target.name!r} is past the limit of {settings.max_ratio:g}:1")
    if target.size:
        check_result(target.size, 1, settings.max_pixels)


def decide(scene: Scene, target: Target, settings: Settings) -> Decision:
    check_request(target, settings)
    choice = scene.choice_for(target)
    if choice.box and settings.method in {"auto", "crop"} and not settings.whole:
        return _judged(scene, target, settings, _crop(scene, _shaped(choice.box, target)))
    if settings.method == "auto" and settings.alter and not (settings.whole or settings.tightens):
        settings = replace(settings, method=choice.method or scene.chosen_method)
    if target.background or (choice.fill and settings.fill == DEFAULTS.fill):
        settings = replace(settings, fill=target.background or choice.fill or settings.fill)
    return _judged(scene, target, settings, *_plan(scene, target, settings))


def decide_several(scene: Scene, target: Target, settings: Settings, count: int) -> list[Decision]:
    """The usual decision, then different crops. Fewer than ``count`` if no more keep the faces."""
    check_whole("alternatives", count, 1, MOST_ALTERNATIVES)
    first = decide(scene, target, settings)
    if count == 1 or target.keeps_shape:
        return [first]
    taken = first.plan.box if first.plan.method == "crop" else None
    boxes = compose.alternatives(scene, target, settings.area, taken)[: count - 1]
    return [first, *(_judged(scene, target, settings, _crop(scene, box)) for box in boxes)]


def _crop(scene: Scene, box: Box) -> Plan:
    return Plan(scene.size, box, box.size)


def _shaped(box: Box, target: Target) -> Box:
    """A box that someone drew, trimmed evenly if it is more than a pixel off the shape."""
    if any(abs(target.matched(box.size, a)[a] - box.size[a]) <= 1 for a in AXES):
        return box
    axis = target.long_axis(box.size)
    length = target.largest_within(box.size)[axis]
    start = box[axis] + (box.size[axis] - length) // 2
    return box.with_span(axis, start, start + length)


def _plan(scene: Scene, target: Target, settings: Settings) -> tuple[Plan, Harm | None]:
    """Planners work at the source's scale, so that every size of one shape gets one plan."""
    method = settings.method
    if target.keeps_shape:
        return _crop(scene, Box.whole(scene.size)), None
    if target.ratio is None or settings.area is not None:
        return _crop(scene, compose.tightened(scene, target, settings.area)), None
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
        return _crop(scene, compose.tightened(scene, target, None)), None
    return plan_crop(scene, target), None


def _judged(
    scene: Scene, target: Target, settings: Settings, plan: Plan, harm: Harm | None = None
) -> Decision:
    harm = harm or measure(scene, target, plan)
    width, height = plan.size
    size = target.output_size(plan.size)
    if size and (settings.enlarge or (size[0] <= width and size[1] <= height)):
        plan = replace(plan, size=size)
    elif size is None:
        plan = replace(plan, ratio=target.ratio or width / height)
    check_result(plan.size, 1, settings.max_pixels)
    review = reasons(scene, target, settings, plan, harm) + scene.photo_review
    return Decision(plan, harm.subject_kept, review)
