"""The library within the operator's limits. Every route reaches it through here."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from fastapi import Depends, HTTPException, Request

from anyratio import api
from anyratio.config.targets import apply_file_constraints, load_targets, resolve_targets
from anyratio.core.errors import PhotoError, UsageError
from anyratio.core.limits import compute_pixel_cost, validate_output_size
from anyratio.core.options import CUSTOM_FILL, QUALITY, PlanOptions
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.description import describe_decision
from anyratio.image_io.source import Photo
from anyratio.output_constraints import collect_encoding_flags
from anyratio.perception.crop_scorer import load_cropper
from anyratio.perception.finder import DEFAULT_FINDER_DIRECTORY, OnnxFinder, load_finder
from anyratio.planning.planner import Decision, make_decision, validate_request
from anyratio.server.cached_source import KeptPhoto
from anyratio.server.config import MEGA, ServerConfig
from anyratio.server.encoding import encode
from anyratio.server.metrics import Metrics
from anyratio.server.parameters import FitParameters, Hints
from anyratio.server.pictures import Picture
from anyratio.server.scenes import SceneCache
from anyratio.server.work import PixelBudget, Value, WorkQueue, stop_if_unwanted

SCENE_SHARE = 0.75  # of the cache; renditions have the rest
_PIXELS_AT_ONCE = 120 * MEGA  # of results; painting needs up to 36 bytes for each


class Order(NamedTuple):
    """A request's parameters, checked and allowed."""

    target: Target
    settings: PlanOptions
    quality: int = QUALITY


class Service:
    """``order`` and ``scenes.get`` are quick. The other methods belong inside a job for ``run``."""

    def __init__(self, config: ServerConfig) -> None:
        self.config = config
        self.catalogue = load_targets(config.targets_file)
        self.work = WorkQueue(config.workers, config.queue, config.timeout)
        self.scenes = SceneCache(round(config.cache_mb * MEGA * SCENE_SHARE))
        self.metrics = Metrics()
        self.metrics.jobs.set_function(lambda: len(self.work))
        self.metrics.cached.labels("scenes").set_function(lambda: self.scenes.nbytes)
        self._rendering = PixelBudget(_PIXELS_AT_ONCE)
        self._finder = load_finder(config.weights)
        self._one_thread_finder = OnnxFinder(config.weights or DEFAULT_FINDER_DIRECTORY, threads=1)
        self._cropper = load_cropper(config.cropper) if config.cropper else None

    async def run(self, request: Request, job: Callable[[], Value]) -> Value:
        def then_trim() -> Value:
            try:
                return job()
            finally:
                self.scenes.trim()

        return await self.work.run(request, then_trim)

    def order(self, asked: FitParameters) -> Order:
        settings = replace(asked.settings(), max_pixels=self.config.max_output_pixels)
        self.check_fill(settings.fill)
        target, *others = resolve_targets([asked.to], self.catalogue)
        if others:
            names = ", ".join(member.name for member in (target, *others))
            raise UsageError(f"{asked.to!r} is a set; ask for each of {names}")
        validate_request(target, settings)
        return Order(
            apply_file_constraints(target, asked.format, asked.max_bytes), settings, asked.quality
        )

    def check_fill(self, fill: str) -> None:
        if fill == CUSTOM_FILL:
            raise UsageError(
                f"fill {fill!r} stands for your own painter, which only Python can pass"
            )
        if fill == "diffusion" and not self.config.allow_diffusion:
            raise HTTPException(403, "fill 'diffusion' needs a server with --allow-diffusion")

    def analyse(self, source: bytes | Path) -> Scene:
        """Its ``photo`` is a KeptPhoto."""
        photo = KeptPhoto(source, self.config.max_pixels)
        # A lone job may use every core. Among others, extra threads would only wait on each other.
        finder = self._finder if len(self.work) <= 1 else self._one_thread_finder
        scene = api.analyse(photo.opened(), finder=finder, cropper=self._cropper)
        self.metrics.analyses.inc()
        return replace(scene, photo=photo)

    def uploaded(self, data: bytes) -> Scene:
        """Its key in ``scenes`` is its digest, which only the photo's holder can know."""
        key = hashlib.sha256(data).hexdigest()
        return self.scenes.get_or_analyse(key, lambda: self.analyse(data))

    def corrected(self, scene: Scene, asked: Hints, subject: bytes | None = None) -> Scene:
        if subject is not None:
            try:
                Photo(subject, max_pixels=self.config.max_pixels)
            except PhotoError as error:
                raise type(error)(f"subject{str(error).removeprefix('photo')}") from error
        return api.analyse(scene, subject=subject, **asked.hints())

    def fit(self, scene: Scene, order: Order, decision: Decision | None = None) -> Picture:
        """The bytes that the command writes. ``decision`` replaces the planners' own."""
        target, limit = order.target, self.config.max_output_pixels
        stop_if_unwanted()
        decision = decision or make_decision(scene, target, order.settings)
        plan, photo = decision.plan, scene.photo
        self.check_fill(plan.fill)
        photo = photo.opened(plan.scale) if isinstance(photo, KeptPhoto) else photo
        # Before it is carved, the window is made at the output's scale.
        largest, frames = (
            max(plan.size, plan.window_size, key=compute_pixel_cost),
            photo.frames(plan.scale),
        )
        validate_output_size(largest, len(frames), limit)
        with self._rendering.taking(compute_pixel_cost(largest, len(frames))):
            stop_if_unwanted()
            result = api.render_decision(
                replace(scene, photo=photo), target, decision, max_pixels=limit
            )
            stop_if_unwanted()
            data = encode(result, order.quality)
        review = decision.review + collect_encoding_flags(result, result.format, len(data))
        self.metrics.results.labels(plan.method, str(bool(review)).lower()).inc()
        row = describe_decision(scene, target, decision) | {"review": review, "notes": result.notes}
        return Picture(data, result.format, target.slug, row)


async def _service(request: Request) -> Service:
    return request.app.state.service


ServiceOf = Annotated[Service, Depends(_service)]
