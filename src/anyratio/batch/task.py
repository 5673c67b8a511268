"""What one input still needs, done from start to finish: fetch, compute, write.

It runs on a thread beside the workers, here or in a cluster's actor.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from anyratio.batch import storage
from anyratio.batch.discovery import Input
from anyratio.batch.executors.local import Pool, attempt
from anyratio.batch.fetch import bucket_corrections, on_disk
from anyratio.batch.jobs.base import Job, JobOutput, JobResult, Row, format_error
from anyratio.batch.journal import Claim
from anyratio.batch.s3 import Url
from anyratio.batch.storage import DiskFull, Stamp, StoragePath
from anyratio.batch.writer import Slot, Written, name_start, owner
from anyratio.core.errors import OutputError, PhotoError
from anyratio.report import previews

Compute = Callable[[Job, Path], JobResult]


class Task(NamedTuple):
    number: int  # of the input
    item: Input
    source: str
    stamp: Stamp | None
    parts: tuple[str, ...]
    corrections: dict[str, Any]  # needed only for a photo in a bucket
    own: frozenset[Claim] | None  # what it may replace; None if another input may want its names
    shown: list[Row] | None = None  # finished results, if the report lacks their pictures


class Performed(NamedTuple):
    number: int
    done: JobResult  # an outcome that still has its files is left for the driver to name
    written: dict[int, list[Written]]  # by the outcome's index
    digest: str | None = None  # of the photo; None if it changed meanwhile
    shown: JobResult | None = None


@dataclass(frozen=True)
class _PreviewJob(Job):
    """The report's pictures, made from the files of an earlier run."""

    rows: list[Row]

    def __call__(self, path: Path) -> JobResult:
        outcomes = [
            JobOutput(
                "",
                row,
                {},
                previews.saved_preview(row, storage.parse_storage_path(row["output"]).read_bytes),
            )
            for row in self.rows
        ]
        return JobResult(outcomes, previews.photo_preview(path))

    def make_failure(self, path: Path, error: str) -> JobResult:
        return JobResult([JobOutput("", row, {}) for row in self.rows])


def _renamed(done: JobResult, path: Path, name: str) -> JobResult:
    for row in (outcome.row for outcome in done.outputs if str(path) != name):
        row["input"] = name
        row["error"] = row["error"] and row["error"].replace(str(path), name)
    return done


def failure(job: Job, item: Input, error: str) -> JobResult:
    path = Path(item.name)
    done = job.make_failure(path, error)
    for outcome in done.outputs:
        outcome.row["input"] = item.name
    return done


def compute_input(job: Job, item: Input) -> JobResult:
    """In this process, writing nothing."""
    if item.error:
        return failure(job, item, item.error)
    try:
        corrections = bucket_corrections(item.path) if isinstance(item.path, Url) else {}
        with on_disk(item.path, corrections) as path:
            return _renamed(attempt(job, path), path, item.name)
    except OSError as error:
        return failure(job, item, format_error(item.name, error))


@dataclass(frozen=True)
class Performer:
    job: Job
    out: StoragePath
    claim: Callable[[Claim], None] | None = None

    def __call__(self, task: Task, compute: Compute) -> Performed:
        job, item = self.job.select_parts(task.parts), task.item
        with ExitStack() as stack:
            try:
                path = stack.enter_context(on_disk(item.path, task.corrections))
            except (PhotoError, OSError) as error:
                return Performed(
                    task.number, failure(job, item, format_error(item.name, error)), {}
                )
            done = _renamed(compute(job, path), path, item.name) if task.parts else JobResult([])
            shown = compute(_PreviewJob(task.shown), path) if task.shown else None
            worked = any(not outcome.row["error"] for outcome in done.outputs)
            digest = storage.compute_file_digest(path) if worked else None
            if not isinstance(item.path, Url) and storage.stamp(path) != task.stamp:
                digest = None
        outcomes, written = [], {}
        for index, outcome in enumerate(done.outputs):
            files = self._write(task, outcome) if outcome.files and task.own is not None else None
            if files is not None:
                written[index] = files
            outcomes.append(outcome if files is None else outcome._replace(files={}))
        return Performed(task.number, done._replace(outputs=outcomes), written, digest, shown)

    def _write(self, task: Task, outcome: JobOutput) -> list[Written] | None:
        slot = Slot(self.out, name_start(task.item, outcome), owner(task.source, outcome.label))
        try:
            own = task.own or frozenset()
            return slot.fill(outcome, own.__contains__, self.claim, whole_record=False)
        except DiskFull:
            raise
        except OutputError as error:
            outcome.row["error"] = format_error(task.item.name, error)
            return []

    def many(self, tasks: Iterable[Task], pool: Pool, remote: bool) -> Iterator[Performed]:
        """Results as they finish. More threads than workers keep those busy while files move."""
        count, waiting = pool.size * (8 if remote else 2), iter(tasks)
        running: set[Future[Performed]] = set()
        with ThreadPoolExecutor(count) as threads:
            try:
                while True:
                    for task in itertools.islice(waiting, count - len(running)):
                        running.add(threads.submit(self, task, pool))
                    if not running:
                        return
                    finished, running = wait(running, return_when=FIRST_COMPLETED)
                    yield from (future.result() for future in finished)
            except BaseException:
                pool.close()
                raise
