"""Standard input and output, for one picture or a list of paths."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path

from anyratio.batch.discovery import Input, Inputs
from anyratio.batch.executors import local as workers
from anyratio.batch.jobs.base import Job, Row
from anyratio.batch.path_lists import read_list
from anyratio.batch.task import compute_input
from anyratio.core.errors import OutputError, UsageError
from anyratio.runtime import resources

PIPE = "-"


def _is_pipe(path: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISFIFO(Path(path).stat().st_mode)
    return False


def with_pipes_copied(paths: Sequence[str | Path], stack: ExitStack) -> list[str | Path | Input]:
    """A pipe can be read only once, so a temporary file stands in for it."""

    def copied(path: str | Path) -> Input:
        import shutil
        import tempfile

        if path == PIPE and sys.stdin.isatty():
            raise UsageError("'-' reads a photo from standard input, and nothing is piped in")
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "stdin")
        source = nullcontext(sys.stdin.buffer) if path == PIPE else Path(path).open("rb")  # noqa: SIM115
        try:
            with source as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise OutputError(f"cannot keep a copy of {path}: {error.strerror}") from error
        return Input(copy, Path(), alias=str(path))

    return [copied(p) if p == PIPE or _is_pipe(p) else p for p in dict.fromkeys(paths)]


def listed_paths(file: str) -> Iterator[str]:
    if file == PIPE:
        yield from read_list(sys.stdin.buffer, "standard input")
        return
    try:
        with Path(file).open("rb") as opened:
            yield from read_list(opened, file)
    except OSError as error:
        raise UsageError(f"{file}: {error.strerror}") from error


def send_to_stdout(job: Job, items: Inputs) -> Row:
    one = "standard output takes one picture, from one photo; give -o DIR for more"
    if len(items) > 1 or len(job.get_parts()) > 1:
        raise UsageError(one)
    if sys.stdout.isatty():
        raise UsageError("a picture cannot go to a terminal; redirect it, or give -o DIR")
    workers.configure_process(resources.get_thread_count())
    outcome, *others = compute_input(job, next(iter(items))).outputs
    if not outcome.row["error"]:
        if others or len(outcome.files) != 1:
            raise UsageError(one)
        try:
            sys.stdout.buffer.write(*outcome.files.values())
            sys.stdout.buffer.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or leaving would try the rest again
            raise OutputError(f"cannot write to standard output: {error.strerror}") from error
    return outcome.row
