"""One photo to all its targets, from one decode and one analysis."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from anyratio import pipeline
from anyratio.batch.jobs.base import WORKER_BYTES, Job, JobOutput, JobResult, Row, format_error
from anyratio.batch.naming import Template
from anyratio.batch.signature import compute_signature
from anyratio.core.errors import AnyratioError
from anyratio.core.fills import get_fill_spec
from anyratio.core.formats import FORMAT_SUFFIXES
from anyratio.core.options import EncodeOptions, Limits, PlanOptions
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.description import describe_decision
from anyratio.image_io.encoding import encode_map
from anyratio.image_io.source import Photo
from anyratio.perception.crop_scorer import load_cropper
from anyratio.perception.finder import load_finder
from anyratio.planning.planner import Decision
from anyratio.report import result_preview, source_preview
from anyratio.result import Result
from anyratio.runtime import resources

_EMPTY_FIELDS = dict.fromkeys([
    "output", "method", "box", "size", "source_size", "focus",
    "object_position", "subject_kept", "invented", "fill", "alternative",
])  # fmt: skip
_PLAN_SUFFIX, _MASK_SUFFIX = ".plan.json", ".invented.png"
# A worker's peak memory, measured on camera photos. `auto` may choose any of the others.
_BYTES_PER_PIXEL = {"crop": 8, "carve": 13, "retarget": 26, "extend": 36, "auto": 36}


def _make_row(path: Path, target: Target, error: str | None = None) -> Row:
    messages: Row = {"review": [], "notes": [], "error": error}
    return {"input": str(path), "target": target.name, **_EMPTY_FIELDS, **messages}


def _make_target_failure(path: Path, target: Target, error: str) -> JobOutput:
    return JobOutput(target.name, _make_row(path, target, error), {}, part=target.name)


@dataclass(frozen=True)
class FitJob(Job):
    targets: tuple[Target, ...]
    settings: PlanOptions
    formats: tuple[str, ...] = ()  # Pillow's names; none keeps the source's
    encode_options: EncodeOptions = field(default_factory=EncodeOptions)
    limits: Limits = field(default_factory=Limits)
    target_names: frozenset[str] = field(default=frozenset(), compare=False)
    alternatives: int = 1
    subject: Path | None = None
    keep: tuple[tuple[float, ...], ...] | None = None
    focus: tuple[float, ...] | None = None
    weights: Path | None = None
    cropper: Path | None = None
    save_images: bool = True
    save_plans: bool = False
    save_masks: bool = False
    template: Template = field(default_factory=Template)
    with_previews: bool = field(default=False, compare=False)

    def make_request(self, target: Target) -> pipeline.FitRequest:
        """Return the request for one target, in the first format. Raise UsageError if invalid."""
        encode = replace(self.encode_options, format=next(iter(self.formats), None))
        return pipeline.FitRequest(target, self.settings, encode, self.limits, self.target_names)

    def __call__(self, path: Path) -> JobResult:
        photo, failures = Photo(path, self.limits.max_pixels), []
        for target in self.targets:
            try:
                self.make_request(target).validate_frame_count(photo.frame_count)
            except AnyratioError as error:
                failures.append(_make_target_failure(path, target, format_error(path, error)))
        if len(failures) == len(self.targets):  # avoids decoding a long animation
            return JobResult(failures)
        scene = pipeline.analyze_photo(
            photo,
            finder=load_finder(self.weights),
            cropper=load_cropper(self.cropper) if self.cropper else None,
            max_pixels=self.limits.max_pixels,
            hints={"subject": self.subject, "keep": self.keep, "focus": self.focus},
        )

        def fit_target(target: Target) -> list[JobOutput]:
            try:
                decisions = pipeline.plan_request(
                    scene, self.make_request(target), self.alternatives
                )
                return [
                    output
                    for number, decision in enumerate(decisions, 1)
                    for output in self._make_outputs(path, scene, target, decision, number)
                ]
            except AnyratioError as error:
                return [_make_target_failure(path, target, format_error(path, error))]

        thread_count = min(resources.get_thread_count(), len(self.targets))
        with ThreadPoolExecutor(thread_count) as pool:
            groups = (
                pool.map(fit_target, self.targets)
                if thread_count > 1
                else map(fit_target, self.targets)
            )
            outputs = [output for group in groups for output in group]
        preview = source_preview(scene) if self.with_previews else None
        return JobResult(outputs, preview, compute_signature(scene.proxy, path))

    def _make_outputs(
        self, path: Path, scene: Scene, target: Target, decision: Decision, number: int
    ) -> list[JobOutput]:
        """Render once and encode each format. The first output carries the plan and mask."""
        plan, alternative_suffix = decision.plan, f"_alt{number}" if number > 1 else ""
        row = (
            _make_row(path, target)
            | describe_decision(scene, target, decision)
            | {"alternative": number}
        )
        prefix, suffix = self.template.format_affixes(target, plan.size, plan.method)
        suffix += alternative_suffix
        row_only = JobOutput(
            target.name + alternative_suffix, row, {}, prefix=prefix, part=target.name
        )
        outputs = [row_only]
        if self.save_images:
            result = pipeline.render_decision(scene, self.make_request(target), decision)
            with_preview = row_only._replace(
                preview=result_preview(result, picture=self.with_previews)
            )
            formats = self.formats if self.formats and not target.format else [result.format]
            outputs = [self._encode_output(with_preview, result, name, suffix) for name in formats]
        first = outputs[0]
        if self.save_plans:
            first.files[suffix + _PLAN_SUFFIX] = plan.to_json().encode()
        if self.save_masks:
            first.files[suffix + _MASK_SUFFIX] = encode_map(plan.invented())
        omitted = [
            suffix + x
            for x in (_PLAN_SUFFIX, _MASK_SUFFIX)
            if self.save_images and suffix + x not in first.files
        ]
        return [first._replace(invalidates=omitted), *outputs[1:]]

    def _encode_output(
        self, output: JobOutput, result: Result, format_name: str, suffix: str
    ) -> JobOutput:
        data, _, review, notes = pipeline.encode_result(result, format_name)
        return output._replace(
            row=output.row | {"review": review, "notes": notes},
            files={suffix + FORMAT_SUFFIXES[format_name][0]: data},
        )

    def make_failure(self, path: Path, error: str) -> JobResult:
        return JobResult([_make_target_failure(path, target, error) for target in self.targets])

    def get_parts(self) -> list[str]:
        return [target.name for target in self.targets]

    def select_parts(self, parts: Collection[str]) -> Self:
        return replace(self, targets=tuple(t for t in self.targets if t.name in parts))

    def estimate_memory(self, pixel_count: int) -> int:
        max_pixel_count = max(
            [pixel_count, *(t.size[0] * t.size[1] for t in self.targets if t.size)]
        )
        method = self.settings.method if self.settings.alter else "crop"
        return WORKER_BYTES + _BYTES_PER_PIXEL[method] * max_pixel_count

    @property
    def requires_gpu(self) -> bool:
        return get_fill_spec(self.settings.fill).needs_gpu

    @property
    def writes_files(self) -> bool:
        return self.save_images or self.save_plans or self.save_masks
