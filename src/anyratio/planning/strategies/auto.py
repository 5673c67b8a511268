"""Choose the least invasive plan that keeps what matters, by one explicit cost."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from anyratio.core.fills import get_fill_spec
from anyratio.core.geometry import Box
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.planning import regions
from anyratio.planning.frame import frame_around, frame_product
from anyratio.planning.metrics import (
    PlanMetrics,
    bodies,
    certainty,
    measure_plan,
    must_be_seen,
    text_prominence,
)
from anyratio.planning.strategies.crop import plan_crop
from anyratio.planning.strategies.extend import with_margins
from anyratio.planning.strategies.squeeze import squeeze

_ALTERING = 0.15  # paid once by any plan that is not a crop
_PLAIN_MARGIN = 0.27  # a blur or a colour deceives nobody, but it shows
_CLEARANCE = 0.035  # kept around what is held, as a share of its size


def cost(scene: Scene, plan: Plan, harm: PlanMetrics) -> float:
    """One unit is about as bad as losing a main face, or a quarter of a clear subject."""
    loss = (
        100 * (harm.keep_cut or harm.keep_narrowed or harm.is_focus_lost)
        + 2.0 * harm.faces_cut
        + 1.0 * harm.faces_left_out
        + 7.0 * min(max(harm.head_cut - 0.035, 0), 0.13)
        + 4.0 * harm.subject_lost * certainty(scene) ** 1.5
        + 1.5 * harm.text_harmed
        + 1.5 * harm.hidden
    )
    distortion = 0.25 * harm.squeezed
    invention = 0.3 * harm.invented
    if plan.paints and get_fill_spec(plan.fill).is_inpainting:
        invention += 1.4 * harm.implausible + 0.5 * harm.invents_subject
    elif plan.paints:
        invention += _PLAIN_MARGIN
    return loss + distortion + invention + _ALTERING * (distortion + invention > 0)


def product_box(scene: Scene, target: Target, settings: PlanOptions) -> Box | None:
    """Everything to keep whole, if this is a product shot or is to be treated as one."""
    plain = scene.backdrop and scene.backdrop.color
    asked = settings.whole or target.coverage
    if not (asked or (plain and scene.overrides.focus is None)):
        return None
    if scene.backdrop and plain:
        boxes = [*regions.collect_user_boxes(scene), *scene.main_faces]
        found = scene.compute_mask_bounds(
            regions.compute_subject_mask(scene) | regions.rasterize_boxes(scene, boxes)
        )
    else:
        found = (
            scene.compute_mask_bounds(regions.compute_protected_mask(scene))
            if certainty(scene) > 0.5
            else None
        )
    # With no clear subject, the only way to be sure of keeping it is to keep everything.
    return found or (Box.from_size(scene.size) if asked else None)


def _alternatives(scene: Scene, target: Target, settings: PlanOptions) -> Iterator[Plan]:
    """Frames around less and less of the scene, then a squeeze of its gaps."""
    busts = [face.expand(0.3, 0.25, 0.3, 0.35) for face in scene.main_faces]
    chosen = regions.rasterize_boxes(scene, [*busts, *regions.collect_user_boxes(scene)])
    subject = chosen | regions.compute_solid_subject_mask(scene)
    masks = [subject, chosen, chosen | subject & ~bodies(scene)]
    if text_prominence(scene):
        masks += [mask | regions.compute_text_mask(scene) for mask in masks]
    clear = scene.compute_mask_bounds(must_be_seen(scene)) if any(target.safe) else None
    # Patches smear a busy edge, and then a blurred margin looks better.
    fills = list(filter(None, [settings.fill, get_fill_spec(settings.fill).fallback]))
    for box in dict.fromkeys(filter(None, map(scene.compute_mask_bounds, masks))):
        hold = box.expand(*[_CLEARANCE] * 4).intersect(Box.from_size(scene.size))
        for fill, safe in itertools.product(fills, dict.fromkeys([None, clear])):
            yield frame_around(scene, target, replace(settings, fill=fill), hold, safe)

    axis = target.find_excess_axis(scene.size)
    length = target.compute_largest_size(scene.size)[axis]
    box, shrink = squeeze(scene, axis, length, tolerance=0, gaps_only=True)
    if shrink:
        yield with_margins(Plan(scene.size, box, box.size, shrink), scene, target, settings)


def plan_auto(scene: Scene, target: Target, settings: PlanOptions) -> tuple[Plan, PlanMetrics]:
    if product := product_box(scene, target, settings):
        plan = frame_product(scene, target, settings, product)
        return plan, measure_plan(scene, target, plan)
    crop = plan_crop(scene, target)
    options = [(crop, measure_plan(scene, target, crop))]
    # Whoever sets a focal point has said where to crop, unless their own rules are broken.
    harm = options[0][1]
    is_broken = harm.keep_cut or harm.is_focus_lost or harm.is_mask_cut or harm.hidden
    decided = scene.overrides.focus is not None and not is_broken
    if not decided and cost(scene, *options[0]) > _ALTERING:
        options += [
            (p, measure_plan(scene, target, p)) for p in _alternatives(scene, target, settings)
        ]
    return min(options, key=lambda option: cost(scene, *option))
