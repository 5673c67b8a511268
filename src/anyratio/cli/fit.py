"""anyratio fit"""

from pathlib import Path
from typing import Annotated

from typer import Option

from anyratio.batch.executors.ray import Cluster
from anyratio.batch.jobs.fit import FitJob
from anyratio.batch.naming import DEFAULT_TEMPLATE, Template
from anyratio.cli.console import run_and_report
from anyratio.cli.options import (
    Cropper,
    Force,
    Json,
    Listed,
    MaxPixels,
    Quality,
    Ray,
    Sources,
    TargetsFile,
    Timeout,
    Weights,
    Workers,
)
from anyratio.cli.pipes import PIPE
from anyratio.config.targets import load_targets, resolve_targets
from anyratio.core.errors import UsageError
from anyratio.core.geometry import parse_numbers
from anyratio.core.options import (
    CUSTOM_FILL,
    DEFAULTS,
    QUALITY,
    Method,
    PlanOptions,
    Preset,
    ShrinkMethod,
    parse_byte_count,
    parse_format,
)
from anyratio.planning.planner import MAX_ALTERNATIVES, validate_request


def fit(
    inputs: Sources = None,
    *,
    to: Annotated[
        list[str],
        Option(metavar="TARGET", help="16:9, 1080x1350, 800w, free, or a name such as story."),
    ],
    out: Annotated[
        str | None,
        Option(
            "--out",
            "-o",
            metavar="DIR",
            help="A folder, an s3:// address, or - for standard output.  [default: fitted]",
        ),
    ] = None,
    name: Annotated[
        str,
        Option(metavar="TEMPLATE", help="From {stem}, {target}, {width}, {height} and {method}."),
    ] = DEFAULT_TEMPLATE,
    listed: Listed = None,
    force: Force = False,
    method: Annotated[
        Method, Option(case_sensitive=False, help="How to reach the shape.")
    ] = DEFAULTS.method,
    fill: Annotated[
        str, Option(help="For margins: patch, blur, diffusion, transparent or a colour.")
    ] = DEFAULTS.fill,
    as_json: Json = False,
    format: Annotated[
        list[str] | None,
        Option(help="jpg, png, webp, avif, gif or tif, or several.  [default: the source's]"),
    ] = None,
    quality: Quality = QUALITY,
    max_bytes: Annotated[
        str | None, Option(metavar="SIZE", help="Lower the quality to fit this, such as 200kB.")
    ] = None,
    no_enlarge: Annotated[
        bool, Option("--no-enlarge", help="Give a smaller picture rather than scale one up.")
    ] = False,
    zoom: Annotated[bool, Option("--zoom", help="Let a crop tighten on its subject.")] = False,
    area: Annotated[
        float | None, Option(metavar="SHARE", help="The share of the photo that a crop holds.")
    ] = DEFAULTS.area,
    alternatives: Annotated[
        int, Option(min=1, max=MAX_ALTERNATIVES, help="Up to this many different crops.")
    ] = 1,
    report: Annotated[
        bool, Option("--report", help="Also write report.html, doubtful results first.")
    ] = False,
    no_alter: Annotated[
        bool, Option("--no-alter", help="Only ever crop, for news and archives.")
    ] = False,
    whole: Annotated[
        bool, Option("--whole", help="Keep the subject whole and centred, as for products.")
    ] = False,
    targets_file: TargetsFile = None,
    plan_only: Annotated[
        bool, Option("--plan-only", help="Print the JSON lines; write no pictures.")
    ] = False,
    save_plans: Annotated[
        bool, Option("--save-plans", help="Also write plans for 'anyratio render'.")
    ] = False,
    subject: Annotated[
        Path | None,
        Option(
            metavar="MASK", exists=True, dir_okay=False, help="Your own subject, white on black."
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="X0,Y0,X1,Y1", help="A box to keep whole, in pixels or as shares."),
    ] = None,
    focus: Annotated[
        str | None, Option(metavar="X,Y", help="A point to centre on, in pixels or as shares.")
    ] = None,
    invented_mask: Annotated[
        bool, Option("--invented-mask", help="Also write each result's painted pixels as a PNG.")
    ] = False,
    preset: Annotated[
        Preset, Option(help="'paper' carves and retargets as published.")
    ] = DEFAULTS.preset,
    shrink: Annotated[
        ShrinkMethod | None, Option(help="How retarget narrows.  [default: squeeze; paper: seams]")
    ] = DEFAULTS.shrink,
    tolerance: Annotated[
        float | None,
        Option(help="Share of the subject that retarget may remove.  [default: 0; paper: 0.3]"),
    ] = DEFAULTS.tolerance,
    window: Annotated[
        int, Option(help="Pixels in which removed seams are counted.")
    ] = DEFAULTS.window,
    threshold: Annotated[
        int, Option(help="Seams in a window that make a scar.")
    ] = DEFAULTS.threshold,
    seed: Annotated[int, Option(help="For the painters.")] = DEFAULTS.seed,
    weights: Weights = None,
    cropper: Cropper = None,
    max_pixels: MaxPixels = DEFAULTS.max_pixels,
    max_ratio: Annotated[
        float, Option(min=1, help="The limit on a target's longer side over its shorter.")
    ] = DEFAULTS.max_ratio,
    workers: Workers = None,
    ray: Ray = None,
    timeout: Timeout = None,
) -> None:
    """Fit photos to one or more shapes."""
    settings = PlanOptions(
        method, fill, seed, preset, shrink, tolerance, window, threshold, not no_alter, whole,
        zoom, area, not no_enlarge, max_pixels, max_ratio,
    )  # fmt: skip
    targets = resolve_targets(to, load_targets(targets_file) if targets_file else None)
    if settings.fill == CUSTOM_FILL:
        raise UsageError(f"fill {fill!r} stands for your own painter, which only Python can pass")
    if plan_only and report:
        raise UsageError("--report shows pictures, and --plan-only makes none")
    for target in targets:
        validate_request(target, settings)
    job = FitJob(
        targets=targets,
        settings=settings,
        formats=tuple(dict.fromkeys(map(parse_format, ",".join(format).split(","))))
        if format
        else (),
        quality=quality,
        max_bytes=None if max_bytes is None else parse_byte_count(max_bytes),
        alternatives=alternatives,
        subject=subject,
        keep=tuple(parse_numbers("--keep", box, 4) for box in keep) if keep else None,
        focus=parse_numbers("--focus", focus, 2) if focus else None,
        weights=weights,
        cropper=cropper,
        pictures=not plan_only,
        plans=save_plans,
        invented_masks=invented_mask,
        template=Template.parse(name, targets),
        previews=report,
    )
    as_json = as_json or plan_only
    piped_through = inputs == [PIPE] and not (as_json or report)
    run_and_report(
        job,
        inputs or [],
        out or (PIPE if piped_through else "fitted"),
        Cluster(ray, workers) if ray else workers,
        as_json=as_json,
        list_file=listed,
        with_report=report,
        force=force,
        resumable=not plan_only,
        timeout=timeout,
    )
