"""Standard input and output, for one image or a list of paths."""

import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import IO, AnyStr

from anyratio.batch.discovery import Input, InputSet
from anyratio.batch.executors.local import configure_process
from anyratio.batch.jobs.base import Job, Row
from anyratio.batch.path_lists import read_path_list
from anyratio.batch.task import compute_input
from anyratio.core.errors import OutputError, UsageError
from anyratio.runtime import resources

PIPE = "-"


def _is_fifo(path: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISFIFO(Path(path).stat().st_mode)
    return False


def spool_pipes(paths: Sequence[str | Path], stack: ExitStack) -> list[str | Path | Input]:
    """Replace each pipe in `paths` by a temporary copy, which `stack` deletes on exit."""

    def spool_pipe(path: str | Path) -> Input:
        import shutil
        import tempfile

        if path == PIPE and sys.stdin.isatty():
            raise UsageError("'-' reads a photo from standard input, and nothing is piped in")
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "stdin")
        try:
            source = nullcontext(sys.stdin.buffer) if path == PIPE else Path(path).open("rb")  # noqa: SIM115
            with source as pipe, copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise OutputError(f"cannot copy {path} to {copy}: {error.strerror}") from error
        return Input(copy, Path(), pipe_name=str(path))

    return [spool_pipe(p) if p == PIPE or _is_fifo(p) else p for p in dict.fromkeys(paths)]


def read_list_file(name: str) -> Iterator[str]:
    """Yield the paths in the `--from` file `name`, which may be "-"."""
    if name == PIPE:
        yield from read_path_list(sys.stdin.buffer, "standard input")
        return
    try:
        with Path(name).open("rb") as file:
            yield from read_path_list(file, name)
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}") from error


def write_stdout(stream: IO[AnyStr], data: AnyStr) -> None:
    """Write and flush `data`, raising `OutputError` if standard output is closed or full."""
    try:
        stream.write(data)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the flush at exit would fail again
        raise OutputError(f"cannot write to standard output: {error.strerror}") from error


def send_to_stdout(job: Job, inputs: InputSet, timeout: float | None) -> Row:
    """Write the only result of the only input to standard output, and return its row."""
    message = "standard output takes one image, from one photo; give -o DIR for more"
    if len(inputs) > 1 or len(job.get_parts()) > 1:
        raise UsageError(message)
    if sys.stdout.isatty():
        raise UsageError("an image cannot go to a terminal; redirect it, or give -o DIR")
    configure_process(resources.get_thread_count())
    output, *others = compute_input(job, next(iter(inputs)), timeout).outputs
    if not output.row["error"]:
        if others or len(output.files) != 1:
            raise UsageError(message)
        (data,) = output.files.values()
        assert isinstance(data, bytes)  # the job has no spool directory
        write_stdout(sys.stdout.buffer, data)
    return output.row
