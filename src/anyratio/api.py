"""Wires the stages: read, perceive, plan, render."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from anyratio.config.corrections import corrections_for
from anyratio.config.targets import resolve, with_file_rules
from anyratio.core.arrays import Map, Pixels
from anyratio.core.errors import UsageError
from anyratio.core.limits import check_result
from anyratio.core.plan import Plan
from anyratio.core.protocols import Composition, CropProposer, Painter, SubjectFinder
from anyratio.core.scene import PROXY_AREA, Scene
from anyratio.core.settings import (
    CUSTOM_FILL,
    DEFAULTS,
    Method,
    Preset,
    Settings,
    Shrinker,
    fill_colour,
)
from anyratio.core.target import Target
from anyratio.delivery import deliver, file_reasons
from anyratio.perceive import hints
from anyratio.perceive.analyse import build_scene
from anyratio.perceive.cropper import load_cropper
from anyratio.perceive.finder import load_finder
from anyratio.perceive.moving import across_frames
from anyratio.photo import colour, write
from anyratio.photo.masks import read_subject_mask
from anyratio.photo.read import Photo, PhotoLike
from anyratio.plan.choose import Decision, check_request, decide, decide_several
from anyratio.render import painters, renderer
from anyratio.result import Result

MaskLike = PhotoLike | ArrayLike
Boxes = Sequence[hints.Numbers] | hints.Numbers


def analyse(
    photo: PhotoLike | Photo | Scene,
    *,
    subject: MaskLike | None = None,
    keep: Boxes | None = None,
    focus: hints.Numbers | None = None,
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
        return corrected(replace(photo, cropper=cropper) if cropper else photo, given)
    source = _opened(photo, max_pixels)
    saved = corrections_for(source.path) if source.path else {}
    if subject is not None:
        saved.pop("focus", None)  # it would outrank the mask
    scene = _perceive(source, finder or load_finder(), cropper or _shipped_cropper)
    return corrected(corrected(scene, {k: saved[k] for k in saved if k not in given}), given)


def corrected(scene: Scene, corrections: Mapping[str, Any]) -> Scene:
    """Lay corrections, keyed as in a sidecar, over a scene. New hints undo boxes drawn before."""
    if "subject" in corrections:
        scene = hints.with_subject(scene, _mask_values(corrections["subject"]))
    if "keep" in corrections:
        scene = hints.with_keep(scene, corrections["keep"])
    if "focus" in corrections:
        scene = hints.with_focus(scene, corrections["focus"])
    if corrections.keys() & {"subject", "keep", "focus"}:
        undrawn = {name: choice._replace(box=None) for name, choice in scene.choices.items()}
        scene = replace(scene, choices=undrawn)
    if "method" in corrections:
        scene = replace(scene, chosen_method=corrections["method"])
    return hints.with_choices(scene, corrections["targets"]) if "targets" in corrections else scene


def fit(
    photo: PhotoLike | Scene,
    target: str | Target,
    method: Method = DEFAULTS.method,
    *,
    fill: str = DEFAULTS.fill,
    subject: MaskLike | None = None,
    keep: Boxes | None = None,
    focus: hints.Numbers | None = None,
    preset: Preset = DEFAULTS.preset,
    shrink: Shrinker | None = DEFAULTS.shrink,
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
    settings = Settings(
        method, fill if painter is None else CUSTOM_FILL, seed, preset, shrink, tolerance, window,
        threshold, alter, whole, zoom, area, enlarge, max_pixels, max_ratio,
    )  # fmt: skip
    target = with_file_rules(_one_target(target), format, max_bytes)
    check_request(target, settings)
    scene = analyse(photo, subject=subject, keep=keep, focus=focus, max_pixels=max_pixels)
    result = carry_out(scene, target, decide(scene, target, settings), painter, max_pixels)
    size = len(result.encode()) if target.max_bytes else 0
    result.review.extend(file_reasons(result, result.format, size))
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
    target, settings = with_file_rules(_one_target(target), *rules), Settings(method, **options)
    scene = analyse(photo, max_pixels=settings.max_pixels, **hinted)
    return [decision.plan for decision in decide_several(scene, target, settings, count)]


def apply_plan(
    photo: PhotoLike | Photo | Scene,
    plan: Plan,
    *,
    painter: Painter | None = None,
    max_pixels: int = DEFAULTS.max_pixels,
) -> Result:
    """Carry out a plan, on its own photo or on a larger or smaller copy of it."""
    source = _opened(photo, max_pixels)
    plan = plan.rescaled(source.size)
    _, durations, plays = source.animation or ((), (), 0)
    check_result(plan.size, len(durations) or 1, max_pixels)
    if plan.paints and painter is None:
        painter = _painter_for(plan.fill, source)
    frames = renderer.render(source, plan, painter)
    for frame in frames:
        frame.info = {"icc_profile": source.metadata.profile} if source.metadata.profile else {}
    return Result(
        frames=frames,
        plan=plan,
        review=list(source.review),
        subject_kept=None,
        format=write.default_format(source.format, frames[0], animated=bool(durations)),
        source_type=_source_type(plan, painter),
        metadata=source.metadata,
        source_path=source.path,
        durations=durations,
        plays=plays,
        lossless=source.lossless_webp,
    )


def carry_out(
    scene: Scene,
    target: Target,
    decision: Decision,
    painter: Painter | None = None,
    max_pixels: int = DEFAULTS.max_pixels,
) -> Result:
    plan, subject_kept, review = decision
    painter = painter if plan.fill == CUSTOM_FILL else None
    result = apply_plan(scene, plan, painter=painter, max_pixels=max_pixels)
    return deliver(replace(result, review=list(review), subject_kept=subject_kept), target)


def _one_target(asked: str | Target) -> Target:
    target, *others = resolve([asked])
    if others:
        names = ", ".join(member.name for member in (target, *others))
        raise UsageError(f"{asked!r} is a set; fit each of {names} in turn")
    return target


def _opened(photo: PhotoLike | Photo | Scene, max_pixels: int) -> Photo:
    source = photo.photo if isinstance(photo, Scene) else photo
    return source if isinstance(source, Photo) else Photo(source, max_pixels)  # type: ignore[arg-type]


def _shipped_cropper(rgb: Pixels, subject: Map) -> Composition:
    """Loads the network only once a plan needs it."""
    return load_cropper()(rgb, subject)


def _perceive(photo: Photo, finder: SubjectFinder, cropper: CropProposer) -> Scene:
    def scene_of(frame: int) -> Scene:
        proxy = photo.thumbnail(PROXY_AREA, frame)
        alpha = proxy.getchannel("A") if proxy.mode == "RGBA" else None
        rgb = colour.convert(proxy.convert("RGB"), photo.metadata.profile, to_srgb=True)
        return build_scene(photo, rgb, alpha, finder, cropper)

    scene = across_frames(photo, scene_of) if photo.animation else scene_of(0)
    return replace(scene, photo_review=photo.review)


def _mask_values(mask: MaskLike) -> ArrayLike:
    flat = isinstance(mask, list | tuple) or (isinstance(mask, np.ndarray) and mask.ndim != 3)
    return mask if flat else read_subject_mask(mask)  # type: ignore[arg-type, return-value]


def _painter_for(fill: str, photo: Photo) -> Painter:
    named = fill_colour(fill)
    if named is None:
        return painters.named_painter(fill)
    # Colours are named in sRGB, but painted among pixels in the photo's own profile.
    swatch = colour.convert(
        Image.new("RGB", (1, 1), named[:3]), photo.metadata.profile, to_srgb=False
    )
    return painters.colour_painter((*swatch.tobytes(), named[3]))


def _source_type(plan: Plan, painter: Painter | None) -> str | None:
    """The term from IPTC's digital source type vocabulary."""
    if plan.method == "crop":
        return None
    if plan.paints and (plan.fill == "diffusion" or getattr(painter, "generative", False)):
        return "compositeWithTrainedAlgorithmicMedia"
    if plan.paints and plan.fill in {"patch", CUSTOM_FILL}:
        return "composite"
    return "algorithmicallyEnhanced"
