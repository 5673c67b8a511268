"""The reasons a person should look at a result, in plain words."""

import numpy as np

from anyratio.core.fills import get_fill_spec, parse_fill_color
from anyratio.core.geometry import Box
from anyratio.core.options import PlanOptions
from anyratio.core.plan import Plan
from anyratio.core.scene import MIN_MAIN_FACE_WEIGHT, Scene
from anyratio.core.target import Target
from anyratio.planning.metrics import PlanMetrics, certainty
from anyratio.planning.strategies.auto import product_box

_SUBJECT_LOST = 0.06
_FACE_CUT = 0.04  # even a passer-by's half face shows
_HEAD_CUT = 0.08
_TEXT_HARMED = 0.3
_HIDDEN = 0.1
_IMPLAUSIBLE = 0.2
_MOSTLY_MARGIN = 0.75
_ENLARGED = 2.0
_SAME_COLOR = 2  # grey levels


def _wrong_background(scene: Scene, target: Target) -> bool:
    wanted = target.background and parse_fill_color(target.background)
    found = scene.backdrop and scene.backdrop.color
    if not wanted or (found and found[3] == 0):
        return False
    return not found or max(abs(a - b) for a, b in zip(found, wanted, strict=True)) > _SAME_COLOR


def _vanishes(scene: Scene, target: Target) -> bool:
    """Whether a cut-out is the colour of the background that it is to be laid on."""
    wanted = target.background and parse_fill_color(target.background)
    if not (wanted and wanted[3] and scene.backdrop and scene.backdrop.color == (0, 0, 0, 0)):
        return False
    shown = scene.proxy[scene.subject > 0.99].astype(int)
    return bool(shown.size) and np.mean(np.abs(shown - wanted[:3]).max(1) < 16) > 0.6


def _misses_coverage(target: Target, plan: Plan, product: Box | None) -> bool:
    if not target.coverage:
        return False
    rooms = [side * (1 - sum(target.safe[axis::2])) for axis, side in enumerate(plan.canvas_size)]
    share = product and max(side / room for side, room in zip(product.size, rooms, strict=True))
    return not share or abs(share - target.coverage) > 0.03


def collect_review_flags(
    scene: Scene, target: Target, settings: PlanOptions, plan: Plan, harm: PlanMetrics
) -> list[str]:
    drawn = plan.method == "crop" and scene.overrides.get_target_override(target).box == plan.box
    harmed = "cut" if plan.shrink is None else "narrowed"
    lost, sure = harm.subject_lost > _SUBJECT_LOST, certainty(scene)
    painted = plan.paints and get_fill_spec(plan.fill).is_inpainting
    # Someone who set the focal point, or drew the box, has already said what may go.
    guessed = not drawn and (scene.overrides.focus is None or plan.shrink is not None)
    # For `auto`, a blur is one of the choices that it weighs; anywhere else it is a fallback.
    fell_back = get_fill_spec(settings.fill).fallback == plan.fill and settings.method != "auto"
    checks = {
        "keep box cut": harm.keep_cut,
        "keep box narrowed": harm.keep_narrowed,
        "focal point left out": harm.is_focus_lost,
        "face cut": harm.faces_cut > _FACE_CUT,
        "head cut": guessed and harm.head_cut > _HEAD_CUT and harm.faces_cut <= _FACE_CUT,
        "face left out": guessed and harm.faces_left_out > MIN_MAIN_FACE_WEIGHT,
        "face narrowed": harm.face_narrowed,
        f"subject {harmed}": harm.is_mask_cut or (guessed and lost and sure >= 0.5),
        "unsure of the subject": guessed and lost and 0.1 < sure < 0.5,
        f"lettering {harmed}": harm.text_harmed > _TEXT_HARMED,
        "outside the safe zone": harm.hidden > _HIDDEN,
        "much invented": (painted and harm.implausible > _IMPLAUSIBLE)
        or (harm.invented > _MOSTLY_MARGIN and not scene.backdrop),
        "subject runs off into a painted margin": painted and harm.invents_subject,
        "margins blurred, as the subject runs off": fell_back,
        "enlarged more than twice": plan.scale > _ENLARGED,
        "subject is the colour of the background": _vanishes(scene, target),
        f"background is not {target.background}": _wrong_background(scene, target),
        "product does not fill its share of the frame": _misses_coverage(
            target, plan, product_box(scene, target, settings) if target.coverage else None
        ),
    }
    return [reason for reason, holds in checks.items() if holds]
