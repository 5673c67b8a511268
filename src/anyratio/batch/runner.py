"""A whole run: inputs through a job and into the output folder."""

import os
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from anyratio.batch.discovery import Input, Inputs
from anyratio.batch.disk_dict import Table
from anyratio.batch.executors import local as workers
from anyratio.batch.executors.ray import Cluster
from anyratio.batch.jobs.base import Job, JobOutput, Row, format_error
from anyratio.batch.journal import Claim
from anyratio.batch.reporting import RunReport
from anyratio.batch.resume import Progress, Result, Standing
from anyratio.batch.s3 import Url
from anyratio.batch.storage import DiskFull, StoragePath
from anyratio.batch.task import Performed, Performer, Task, failure
from anyratio.batch.writer import OutputFolder, Written, already_written, owner
from anyratio.core.errors import OutputError, UsageError
from anyratio.runtime import resources


class _Ready(NamedTuple):
    """An input that waits only for its turn."""

    item: Input
    standing: Standing | None
    performed: Performed | None = None
    made: dict[str, list[Result]] | None = None  # by part, once the record has it


class Run:
    """``force`` redoes finished work. Without ``remember``, no later run skips this one's."""

    def __init__(
        self,
        items: Iterable[Input],
        out: StoragePath,
        *,
        with_report: bool = False,
        force: bool = False,
        remember: bool = True,
    ) -> None:
        self._items = items if isinstance(items, Inputs) else Inputs(items)
        self._out = OutputFolder(out, self._items)
        self._force, self._remember = force or not remember, remember
        self._report = RunReport(self._out) if with_report else None

    def rows(self, job: Job, where: int | Cluster | None = None) -> Generator[list[Row]]:
        """Yield each input's rows, in order, once its files are safely written.

        ``where`` is a cluster, or how many cores to use here. Skipped results are yielded too.
        """
        self._job, self._parts = job, list(job.get_parts())
        self._claim_late = isinstance(where, Cluster)  # its actors cannot reach the record
        self._progress = Progress(job, self._out, len(self._items), force=self._force)
        try:
            yield from self._in_order(where)
        except sqlite3.OperationalError as error:
            raise OutputError(f"cannot keep notes in the temporary folder: {error}") from error
        finally:
            self._out.ledger.flush()

    def _in_order(self, where: int | Cluster | None) -> Iterator[list[Row]]:
        """First sort out what is left to do. Then results come in any order, and wait on disk."""
        tasks: Table[Task] = Table()
        busy: Table[_Ready] = Table()
        ready: Table[_Ready] = Table()
        count = turn = 0
        remote = isinstance(self._out.folder, Url)
        for number, item in enumerate(self._items):
            state, task = self._examine(number, item)
            if task:
                tasks[number], busy[number] = task, state
                count, remote = count + 1, remote or isinstance(item.path, Url)
            elif count:
                ready[number] = state
            else:
                turn += 1
                yield self._rows(state)
        if not count:
            return
        with closing(self._perform(tasks.values(), count, where, remote)) as results:
            for performed in results:
                # A node that died may have reported before it did.
                if not (started := busy.pop(performed.number)):
                    continue
                state = started._replace(performed=performed)
                if not any(outcome.files for outcome in performed.done.outputs):
                    state = self._record(state)
                if performed.number != turn:
                    ready[performed.number] = state
                    continue
                current: _Ready | None = state
                while current:
                    yield self._rows(current)
                    turn += 1
                    current = ready.pop(turn)

    def _examine(self, number: int, item: Input) -> tuple[_Ready, Task | None]:
        error, path = item.error, item.path
        try:
            standing = None if error else self._progress.check(item)
        except (UsageError, OSError) as problem:
            standing, error = None, format_error(item.name, problem)
        # Reading a pipe or a device might never end.
        if standing and not standing.stamp and isinstance(path, Path) and os.path.exists(path):  # noqa: PTH110
            error = f"{item.name}: not an ordinary file"
        if error or not standing:
            failed = Performed(number, failure(self._job, item, error or ""), {})
            return _Ready(item, None, failed), None
        parts = tuple(part for part in self._parts if part not in standing.finished)
        shown = None
        if self._report and not self._report.has_pictures(standing):
            shown = [self._progress.skipped_row(item, result) for result in standing.results()]
        if not parts and not shown:
            return _Ready(item, standing), None
        own = self._replaceable(item, standing) if parts else None
        task = Task(
            number, item, standing.source, standing.stamp, parts, standing.corrections, own, shown
        )
        return _Ready(item, standing), task

    def _replaceable(self, item: Input, standing: Standing) -> frozenset[Claim] | None:
        """None where names may clash: those are given here, in order, the same on every run."""
        own = standing.own_files()
        if own is None or self._items.shares_stem(item):
            return None
        return frozenset(c for c in own if not self._items.include(self._out.folder / c.name))

    def _perform(
        self, tasks: Iterator[Task], count: int, where: int | Cluster | None, remote: bool
    ) -> Generator[Performed]:
        job, out = self._job, self._out
        if isinstance(where, Cluster):
            yield from where.perform(Performer(job, out.folder), tasks, count, remote)
            return
        performer = Performer(job, out.folder, out.ledger.claim)
        budget = min(where or resources.get_thread_count(), resources.get_thread_count())
        if len(self._items) == 1:
            workers.configure_process(budget)
            yield performer(next(tasks), workers.attempt)
            return
        # Every worker would load its own gigabytes of a GPU job's weights.
        size = min(count, where or (1 if job.requires_gpu else budget))
        with closing(
            workers.Pool(size, max(1, budget // size), resources.get_available_memory())
        ) as pool:
            yield from performer.many(tasks, pool, remote)

    def _record(self, state: _Ready) -> _Ready:
        """Write what is still unwritten, and note the parts that succeeded."""
        item, standing, performed, _ = state
        if not standing or not performed:
            return state
        made: dict[str, list[Result]] = {}
        failed = set()
        siblings = [file for result in standing.results() for file in result.files]
        siblings += (file for files in performed.written.values() for file in files)
        for index, outcome in enumerate(performed.done.outputs):
            if files := already_written(item, outcome, siblings):
                self._claim(standing, outcome, files)
            else:
                files = self._files(item, standing, outcome, performed.written.get(index, []))
                siblings += files
            outcome.row["output"] = self._progress.output(files)
            made.setdefault(outcome.part, []).append(Result.of(item, outcome, files))
            if outcome.row["error"]:
                failed.add(outcome.part)
        good = {part: results for part, results in made.items() if part not in failed}
        if good and self._remember:
            self._progress.record(standing, performed.digest, good)
        return state._replace(made=made)

    def _files(
        self, item: Input, standing: Standing, outcome: JobOutput, files: list[Written]
    ) -> list[Written]:
        if outcome.files:
            try:
                return self._out.write(item, outcome)
            except DiskFull:
                raise
            except OutputError as error:
                outcome.row["error"] = format_error(item.name, error)
        if self._claim_late:
            self._claim(standing, outcome, files)
        return files

    def _claim(self, standing: Standing, outcome: JobOutput, files: list[Written]) -> None:
        mine = owner(standing.source, outcome.label)
        for file in files:
            self._out.ledger.claim(Claim(file.name, mine, file.digest))

    def _rows(self, state: _Ready) -> list[Row]:
        item, standing, performed, made = self._record(state) if state.made is None else state
        by_part: dict[str, list[Row]] = {part: [] for part in self._parts}
        for name, part in standing.finished.items() if standing else ():
            by_part[name] = [self._progress.skipped_row(item, result) for result in part.results]
        for outcome in performed.done.outputs if performed else ():
            outcome.row["skipped"] = False
            by_part[outcome.part].append(outcome.row)
        rows = [row for part in by_part.values() for row in part]
        if self._report:
            self._report.add(rows, standing, performed, made or {})
        return rows

    def write_report(self) -> StoragePath | None:
        return self._report.write() if self._report else None
