"""anyratio subject"""

from typing import Annotated

from typer import Option

from anyratio.batch.executors.ray import Cluster
from anyratio.batch.jobs.subject import SubjectJob
from anyratio.cli.console import run_and_report
from anyratio.cli.options import (
    ForceFlag,
    InputPaths,
    JsonFlag,
    ListFile,
    MaxPixels,
    RayAddress,
    Timeout,
    Weights,
    Workers,
)
from anyratio.core.limits import MAX_PIXELS


def subject(
    inputs: InputPaths = None,
    out: Annotated[
        str,
        Option("--out", "-o", metavar="DIR", help="The directory or s3:// address for results."),
    ] = "subjects",
    as_json: JsonFlag = False,
    list_file: ListFile = None,
    force: ForceFlag = False,
    weights: Weights = None,
    max_pixels: MaxPixels = MAX_PIXELS,
    workers: Workers = None,
    ray: RayAddress = None,
    timeout: Timeout = None,
) -> None:
    """Write each photo's subject map as PNG, and its faces and focal point as JSON."""
    run_and_report(
        SubjectJob(weights, max_pixels),
        inputs or [],
        out,
        Cluster(ray, workers) if ray else workers,
        as_json=as_json,
        list_file=list_file,
        force=force,
        timeout=timeout,
    )
