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

_UNKNOWN = dict.fromkeys([
    "output", "method", "box", "size", "source_size", "focus",
    "object_position", "subject_kept", "invented", "fill", "alternative",
])  # fmt: skip
_PLAN, _MASK = ".plan.json", ".invented.png"
# A worker's peak, measured on camera photos. `auto` may choose any of the others.
_BYTES_A_PIXEL = {"crop": 8, "carve": 13, "retarget": 26, "extend": 36, "auto": 36}


def _blank_row(path: Path, target: Target, error: str | None = None) -> Row:
    remarks: Row = {"review": [], "notes": [], "error": error}
    return {"input": str(path), "target": target.name, **_UNKNOWN, **remarks}


def _failure(path: Path, target: Target, error: str) -> JobOutput:
    return JobOutput(target.name, _blank_row(path, target, error), {}, part=target.name)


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
    pictures: bool = True
    plans: bool = False
    invented_masks: bool = False
    template: Template = field(default_factory=Template)
    previews: bool = field(default=False, compare=False)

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
                failures.append(_failure(path, target, format_error(path, error)))
        if len(failures) == len(self.targets):  # spares decoding a long animation
            return JobResult(failures)
        scene = pipeline.analyze_photo(
            photo,
            finder=load_finder(self.weights),
            cropper=load_cropper(self.cropper) if self.cropper else None,
            max_pixels=self.limits.max_pixels,
            hints={"subject": self.subject, "keep": self.keep, "focus": self.focus},
        )

        def attempt(target: Target) -> list[JobOutput]:
            try:
                decisions = pipeline.plan_request(
                    scene, self.make_request(target), self.alternatives
                )
                return [
                    outcome
                    for number, decision in enumerate(decisions, 1)
                    for outcome in self._carry_out(path, scene, target, decision, number)
                ]
            except AnyratioError as error:
                return [_failure(path, target, format_error(path, error))]

        threads = min(resources.get_thread_count(), len(self.targets))
        with ThreadPoolExecutor(threads) as pool:
            made = pool.map(attempt, self.targets) if threads > 1 else map(attempt, self.targets)
            outcomes = [outcome for some in made for outcome in some]
        preview = source_preview(scene) if self.previews else None
        return JobResult(outcomes, preview, compute_signature(scene.proxy, path))

    def _carry_out(
        self, path: Path, scene: Scene, target: Target, decision: Decision, number: int
    ) -> list[JobOutput]:
        """An outcome for each format, from one rendering. The plan and mask go with the first."""
        plan, mark = decision.plan, f"_alt{number}" if number > 1 else ""
        row = (
            _blank_row(path, target)
            | describe_decision(scene, target, decision)
            | {"alternative": number}
        )
        before, after = self.template.format_affixes(target, plan.size, plan.method)
        after += mark
        blank = JobOutput(target.name + mark, row, {}, prefix=before, part=target.name)
        outcomes = [blank]
        if self.pictures:
            result = pipeline.render_decision(scene, self.make_request(target), decision)
            shown = blank._replace(preview=result_preview(result, picture=self.previews))
            formats = self.formats if self.formats and not target.format else [result.format]
            outcomes = [self._encoded(shown, result, name, after) for name in formats]
        first = outcomes[0]
        if self.plans:
            first.files[after + _PLAN] = plan.to_json().encode()
        if self.invented_masks:
            first.files[after + _MASK] = encode_map(plan.invented())
        absent = [
            after + x for x in (_PLAN, _MASK) if self.pictures and after + x not in first.files
        ]
        return [first._replace(invalidates=absent), *outcomes[1:]]

    def _encoded(
        self, outcome: JobOutput, result: Result, format_name: str, after: str
    ) -> JobOutput:
        data, _, review, notes = pipeline.encode_result(result, format_name)
        return outcome._replace(
            row=outcome.row | {"review": review, "notes": notes},
            files={after + FORMAT_SUFFIXES[format_name][0]: data},
        )

    def make_failure(self, path: Path, error: str) -> JobResult:
        return JobResult([_failure(path, target, error) for target in self.targets])

    def get_parts(self) -> list[str]:
        return [target.name for target in self.targets]

    def select_parts(self, parts: Collection[str]) -> Self:
        return replace(self, targets=tuple(t for t in self.targets if t.name in parts))

    def estimate_memory(self, pixels: int) -> int:
        largest = max([pixels, *(t.size[0] * t.size[1] for t in self.targets if t.size)])
        method = self.settings.method if self.settings.alter else "crop"
        return WORKER_BYTES + _BYTES_A_PIXEL[method] * largest

    @property
    def requires_gpu(self) -> bool:
        return get_fill_spec(self.settings.fill).needs_gpu

    @property
    def writes_files(self) -> bool:
        return self.pictures or self.plans or self.invented_masks
