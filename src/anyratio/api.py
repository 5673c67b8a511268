"""Wires the stages: read, perceive, plan, render."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from anyratio.config.corrections import load_corrections
from anyratio.config.targets import apply_file_constraints, resolve_targets
from anyratio.core.errors import UsageError
from anyratio.core.limits import validate_output_size
from anyratio.core.options import (
    CUSTOM_FILL,
    DEFAULTS,
    Method,
    PlanOptions,
    Preset,
    ShrinkMethod,
    parse_fill_color,
)
from anyratio.core.plan import Plan
from anyratio.core.protocols import Composition, CropProposer, Painter, SubjectFinder
from anyratio.core.scene import PROXY_AREA, Scene
from anyratio.core.target import Target
from anyratio.image_io import color_management, encoding
from anyratio.image_io.masks import read_subject_mask
from anyratio.image_io.source import Photo, PhotoLike
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.output_constraints import apply_output_constraints, collect_encoding_flags
from anyratio.perception import overrides
from anyratio.perception.crop_scorer import load_cropper
from anyratio.perception.finder import load_finder
from anyratio.perception.scene_builder import build_scene
from anyratio.perception.temporal import analyze_animation
from anyratio.planning.planner import Decision, make_decision, make_decisions, validate_request
from anyratio.render import painters, renderer
from anyratio.result import Result

MaskLike = PhotoLike | ArrayLike
Boxes = Sequence[overrides.Numbers] | overrides.Numbers


def analyse(
    photo: PhotoLike | Photo | Scene,
    *,
    subject: MaskLike | None = None,
    keep: Boxes | None = None,
    focus: overrides.Numbers | None = None,
    finder: SubjectFinder | None = None,
    cropper: CropProposer | None = None,
    max_pixels: int = DEFAULTS.max_pixels,
) -> Scene:
    """Find a photo's subject, faces and lettering, once for any number of targets.

    ``subject`` (a mask), ``keep`` (boxes) and ``focus`` (a point) override what is
    found, and any corrections saved beside the photo.
    """
    hinted = {"subject": subject, "keep": keep, "focus": focus}
    given = {key: value for key, value in hinted.items() if value is not None}
    if isinstance(photo, Scene):
        if finder:
            raise UsageError("a scene is already analysed; give its photo to use another finder")
        return apply_corrections(replace(photo, cropper=cropper) if cropper else photo, given)
    source = _opened(photo, max_pixels)
    saved = load_corrections(source.path) if source.path else {}
    if subject is not None:
        saved.pop("focus", None)  # it would outrank the mask
    scene = _perceive(source, finder or load_finder(), cropper or _shipped_cropper)
    return apply_corrections(
        apply_corrections(scene, {k: saved[k] for k in saved if k not in given}), given
    )


def apply_corrections(scene: Scene, corrections: Mapping[str, Any]) -> Scene:
    """Lay corrections, keyed as in a sidecar, over a scene. New hints undo boxes drawn before."""
    if "subject" in corrections:
        scene = overrides.override_subject(scene, _mask_values(corrections["subject"]))
    if "keep" in corrections:
        scene = overrides.override_keep_boxes(scene, corrections["keep"])
    if "focus" in corrections:
        scene = overrides.override_focus(scene, corrections["focus"])
    if corrections.keys() & {"subject", "keep", "focus"}:
        undrawn = {name: choice._replace(box=None) for name, choice in scene.choices.items()}
        scene = replace(scene, choices=undrawn)
    if "method" in corrections:
        scene = replace(scene, chosen_method=corrections["method"])
    return (
        overrides.override_targets(scene, corrections["targets"])
        if "targets" in corrections
        else scene
    )


def fit(
    photo: PhotoLike | Scene,
    target: str | Target,
    method: Method = DEFAULTS.method,
    *,
    fill: str = DEFAULTS.fill,
    subject: MaskLike | None = None,
    keep: Boxes | None = None,
    focus: overrides.Numbers | None = None,
    preset: Preset = DEFAULTS.preset,
    shrink: ShrinkMethod | None = DEFAULTS.shrink,
    tolerance: float | None = DEFAULTS.tolerance,
    window: int = DEFAULTS.window,
    threshold: int = DEFAULTS.threshold,
    seed: int = DEFAULTS.seed,
    alter: bool = DEFAULTS.alter,
    whole: bool = DEFAULTS.whole,
    zoom: bool = DEFAULTS.zoom,
    area: float | None = DEFAULTS.area,
    enlarge: bool = DEFAULTS.enlarge,
    format: str | None = None,
    max_bytes: int | None = None,
    max_pixels: int = DEFAULTS.max_pixels,
    max_ratio: float = DEFAULTS.max_ratio,
    painter: Painter | None = None,
) -> Result:
    """Fit a photo (path, bytes, PIL image, array or Scene) to a ratio, a size, a name or "free"."""
    settings = PlanOptions(
        method, fill if painter is None else CUSTOM_FILL, seed, preset, shrink, tolerance, window,
        threshold, alter, whole, zoom, area, enlarge, max_pixels, max_ratio,
    )  # fmt: skip
    target = apply_file_constraints(_one_target(target), format, max_bytes)
    validate_request(target, settings)
    scene = analyse(photo, subject=subject, keep=keep, focus=focus, max_pixels=max_pixels)
    result = render_decision(
        scene, target, make_decision(scene, target, settings), painter, max_pixels
    )
    size = len(result.encode()) if target.max_bytes else 0
    result.review.extend(collect_encoding_flags(result, result.format, size))
    return result


def make_plan(
    photo: PhotoLike | Scene, target: str | Target, method: Method = DEFAULTS.method, **options: Any
) -> Plan:
    """Plan a fit and render nothing. The options are ``fit``'s."""
    return alternatives(photo, target, 1, method, **options)[0]


def alternatives(
    photo: PhotoLike | Scene,
    target: str | Target,
    count: int,
    method: Method = DEFAULTS.method,
    **options: Any,
) -> list[Plan]:
    """The plan that ``fit`` would follow, then different good crops: at most ``count`` in all."""
    hinted = {key: options.pop(key, None) for key in ("subject", "keep", "focus")}
    rules = options.pop("format", None), options.pop("max_bytes", None)
    if options.pop("painter", None):
        options["fill"] = CUSTOM_FILL
    target, settings = (
        apply_file_constraints(_one_target(target), *rules),
        PlanOptions(method, **options),
    )
    scene = analyse(photo, max_pixels=settings.max_pixels, **hinted)
    return [decision.plan for decision in make_decisions(scene, target, settings, count)]


def apply_plan(
    photo: PhotoLike | Photo | Scene,
    plan: Plan,
    *,
    painter: Painter | None = None,
    max_pixels: int = DEFAULTS.max_pixels,
) -> Result:
    """Carry out a plan, on its own photo or on a larger or smaller copy of it."""
    source = _opened(photo, max_pixels)
    plan = plan.rescale(source.size)
    _, durations, plays = source.animation or ((), (), 0)
    validate_output_size(plan.size, len(durations) or 1, max_pixels)
    if plan.paints and painter is None:
        painter = _painter_for(plan.fill, source)
    frames = renderer.render_frames(source, plan, painter)
    for frame in frames:
        frame.info = {"icc_profile": source.metadata.profile} if source.metadata.profile else {}
    return Result(
        frames=frames,
        plan=plan,
        review=list(source.review),
        subject_kept=None,
        format=encoding.choose_default_format(source.format, frames[0], animated=bool(durations)),
        source_type=_source_type(plan, painter),
        metadata=source.metadata,
        source_path=source.path,
        durations=durations,
        plays=plays,
        lossless=source.lossless_webp,
    )


def render_decision(
    scene: Scene,
    target: Target,
    decision: Decision,
    painter: Painter | None = None,
    max_pixels: int = DEFAULTS.max_pixels,
) -> Result:
    plan, subject_kept, review = decision
    painter = painter if plan.fill == CUSTOM_FILL else None
    result = apply_plan(scene, plan, painter=painter, max_pixels=max_pixels)
    return apply_output_constraints(
        replace(result, review=list(review), subject_kept=subject_kept), target
    )


def _one_target(asked: str | Target) -> Target:
    target, *others = resolve_targets([asked])
    if others:
        names = ", ".join(member.name for member in (target, *others))
        raise UsageError(f"{asked!r} is a set; fit each of {names} in turn")
    return target


def _opened(photo: PhotoLike | Photo | Scene, max_pixels: int) -> Photo:
    source = photo.photo if isinstance(photo, Scene) else photo
    return source if isinstance(source, Photo) else Photo(source, max_pixels)  # type: ignore[arg-type]


def _shipped_cropper(rgb: Pixels, subject: FloatArray) -> Composition:
    """Loads the network only once a plan needs it."""
    return load_cropper()(rgb, subject)


def _perceive(photo: Photo, finder: SubjectFinder, cropper: CropProposer) -> Scene:
    def scene_of(frame: int) -> Scene:
        proxy = photo.thumbnail(PROXY_AREA, frame)
        alpha = proxy.getchannel("A") if proxy.mode == "RGBA" else None
        rgb = color_management.convert_profile(
            proxy.convert("RGB"), photo.metadata.profile, to_srgb=True
        )
        return build_scene(photo, rgb, alpha, finder, cropper)

    scene = analyze_animation(photo, scene_of) if photo.animation else scene_of(0)
    return replace(scene, photo_review=photo.review)


def _mask_values(mask: MaskLike) -> ArrayLike:
    flat = isinstance(mask, list | tuple) or (isinstance(mask, np.ndarray) and mask.ndim != 3)
    return mask if flat else read_subject_mask(mask)  # type: ignore[arg-type, return-value]


def _painter_for(fill: str, photo: Photo) -> Painter:
    named = parse_fill_color(fill)
    if named is None:
        return painters.load_painter(fill)
    # Colours are named in sRGB, but painted among pixels in the photo's own profile.
    swatch = color_management.convert_profile(
        Image.new("RGB", (1, 1), named[:3]), photo.metadata.profile, to_srgb=False
    )
    return painters.make_color_painter((*swatch.tobytes(), named[3]))


def _source_type(plan: Plan, painter: Painter | None) -> str | None:
    """The term from IPTC's digital source type vocabulary."""
    if plan.method == "crop":
        return None
    if plan.paints and (plan.fill == "diffusion" or getattr(painter, "generative", False)):
        return "compositeWithTrainedAlgorithmicMedia"
    if plan.paints and plan.fill in {"patch", CUSTOM_FILL}:
        return "composite"
    return "algorithmicallyEnhanced"
