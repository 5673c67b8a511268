"""Progress, messages, JSON lines and the exit status of a run."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path

import typer

from anyratio.batch.discovery import Inputs, find_inputs
from anyratio.batch.executors.ray import Cluster
from anyratio.batch.jobs.base import Job, Row
from anyratio.batch.runner import Run
from anyratio.batch.storage import StoragePath, parse_storage_path
from anyratio.cli import pipes
from anyratio.cli.pipes import PIPE
from anyratio.config.corrections import MANIFEST_NAME, find_unmatched_names
from anyratio.core.errors import UsageError


def print_stderr(message: str) -> None:
    """One line on standard error. A file's name cannot break it or steer the terminal."""
    if not message.isprintable():
        message = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
    sys.stderr.write(f"{message}\n")


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if total == 1 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("Photos", total=total)
        yield lambda: bar.advance(task)


class _Tally:
    """Prints each input's messages, and counts for the summary."""

    def __init__(self) -> None:
        self._methods: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()  # the photos that have each
        self.inputs = self.failed = self._done = self._written = self._skipped = self._flagged = 0

    def add(self, rows: list[Row]) -> None:
        errors = dict.fromkeys(row["error"] for row in rows if row["error"])
        self.inputs += 1
        self.failed += bool(errors)
        fresh = (row for row in rows if row["output"] and not (row["error"] or row["skipped"]))
        self._written += len({row["output"] for row in fresh})  # two targets can share a file
        self._notes.update({note for row in rows for note in row.get("notes", ())})
        for error in errors:
            print_stderr(f"error: {error}")
        for row in (row for row in rows if not row["error"]):
            self._done += 1
            self._skipped += row.get("skipped", False)
            if "method" in row:
                self._methods[row["method"]] += 1
            if row.get("review"):
                self._flagged += 1
                name = row["output"] or f"{row['input']} to {row['target']}"
                print_stderr(f"review: {name}: {'; '.join(row['review'])}")

    def say_notes(self) -> None:
        for note, count in sorted(self._notes.items()):
            print_stderr(f"note: {note} ({count} photo{'s' * (count > 1)})")

    def summary(self, out: StoragePath, items: Inputs, report: StoragePath | None) -> str:
        methods = self._methods.most_common()
        altered = ", ".join(f"{count} {method}" for method, count in methods if method != "crop")
        planned = f"{self._done} planned, " if self._done else ""
        parts = {
            f"{self._written} written to {out}": self._written or self._skipped,
            f"{planned}none written": not (self._written or self._skipped),
            f"{self._skipped} skipped as already done": self._skipped,
            f"{self._methods['crop']} only cropped": self._methods["crop"],
            f"altered: {altered}": altered,
            f"{self._flagged} to review": self._flagged,
            f"{self.failed} of {len(items)} inputs failed": self.failed,
            f"{items.passed_over} hidden files, sidecars or results in the list passed over": (
                items.passed_over
            ),
            f"stopped after {self.inputs} of {len(items)} inputs; run it again to resume": (
                self.inputs < len(items)
            ),
            f"see {report}": report,
        }
        return "; ".join(part for part, shown in parts.items() if shown)


def _warn_of_unmatched_corrections(items: Inputs, paths: Sequence[str | Path]) -> None:
    for folder in dict.fromkeys(map(Path, [*items.folders, *paths])):
        for name in find_unmatched_names(folder):
            print_stderr(
                f"warning: {folder / MANIFEST_NAME}: no file in that folder is named {name!r}"
            )


def _follow(run: Generator[list[Row]], total: int, tally: _Tally, *, as_json: bool) -> None:
    with closing(run), _progress(total) as advance:
        lines = sys.stdout
        with redirect_stdout(sys.stderr):  # Ray prints its warnings there
            for rows in run:
                tally.add(rows)
                if as_json:
                    print(*map(json.dumps, rows), sep="\n", file=lines, flush=True)
                advance()


def run_and_report(
    job: Job,
    paths: Sequence[str | Path],
    out: str | Path,
    where: int | Cluster | None,
    *,
    as_json: bool,
    listed: str | None = None,
    with_report: bool = False,
    force: bool = False,
    remember: bool = True,
) -> None:
    if not paths and not listed:
        raise UsageError("name a photo or a folder, or a list of them with --from")
    if listed == PIPE and PIPE in paths:
        raise UsageError("standard input can hold a photo or a list, not both")
    if out == PIPE and (as_json or with_report):
        raise UsageError("-o - sends a picture to standard output, so there is no JSON or report")
    if isinstance(where, Cluster) and PIPE in (*paths, out):
        raise UsageError("a cluster cannot reach standard input or output")
    tally, folder, report = _Tally(), parse_storage_path(out), None
    with ExitStack() as stack:
        named = pipes.with_pipes_copied(paths, stack)
        items = find_inputs(named, folder, pipes.listed_paths(listed) if listed else ())
        if not items:
            return print_stderr(f"{listed}: the list names no photos, so there is nothing to do")
        _warn_of_unmatched_corrections(items, paths)
        if out == PIPE:
            tally.add([pipes.send_to_stdout(job, items)])
            tally.say_notes()
        else:
            run = Run(items, folder, with_report=with_report, force=force, remember=remember)
            try:
                _follow(run.rows(job, where), len(items), tally, as_json=as_json)
                report = run.write_report()
            finally:
                if tally.inputs:
                    tally.say_notes()
                    print_stderr(tally.summary(folder, items, report))
    if tally.failed:
        raise typer.Exit(1)
