"""Worker processes that may crash, kept within the machine's memory."""

import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from PIL import Image

from anyratio.batch.jobs.base import WORKER_BYTES, Job, JobResult, format_error
from anyratio.image_io.decoding import read_pixel_count
from anyratio.runtime import resources

_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # Keep freed memory for the next photo: faulting it in afresh can take longer than decoding.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
}


def configure_process(threads: int) -> None:
    """Set the process-wide things that the library leaves to its host."""
    resources.set_thread_count(threads)
    Image.MAX_IMAGE_PIXELS = None  # our own limit is read from the header
    warnings.filterwarnings("ignore", module=r"PIL\.")


def attempt(job: Job, path: Path) -> JobResult:
    try:
        return job(path)
    except Exception as error:  # one photo must never end the run
        return job.make_failure(path, format_error(path, error))


def _memory_for(job: Job, path: Path) -> int:
    return job.estimate_memory(read_pixel_count(path))


def serve() -> None:
    """A worker's life: answer the calls on standard input, and die when the parent does."""
    configure_process(int(sys.argv[1]))
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not garble the answers
    calls: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                calls.put(pickle.load(sys.stdin.buffer))
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, job, path = pickle.loads(calls.get())
        try:
            pickle.dump(function(job, path), answers)
            answers.flush()
        except BrokenPipeError:
            os._exit(1)


class _Crashed(Exception):
    pass


class _Worker:
    def __init__(self, threads: int) -> None:
        search_path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_WORKER_ENVIRONMENT | dict(os.environ) | search_path,
            # Out of reach of Ctrl-C: the parent decides when to stop.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )

    def call(self, function: Callable[[Job, Path], Any], job: Job, path: Path) -> Any:
        message = pickle.dumps((function, job, path))
        try:
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise _Crashed from error

    def kill(self) -> None:
        self._process.kill()  # a worker writes nothing, so nothing is lost

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:
            pass


class Stopped(Exception):
    """The pool was closed under a caller."""


class Pool:
    """Up to ``size`` workers, for any number of calling threads. They start when needed.

    Each photo reserves the memory that its header implies, so huge ones leave fewer at work.
    """

    def __init__(self, size: int, threads: int, memory: int) -> None:
        self.size, self._threads, self._memory = size, threads, memory
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, int] = {}  # with the bytes reserved for each
        self._last_need = WORKER_BYTES  # the best guess at the next photo's
        self._closed = False
        self._changed = threading.Condition()
        self._front = threading.Lock()  # so that small photos cannot keep a large one waiting

    def __call__(self, job: Job, path: Path) -> JobResult:
        # The fault may have been another photo's appetite, so the second try has the pool alone.
        for least in (0, self._memory):
            with suppress(_Crashed):
                return self._run(job, path, least)
        return job.make_failure(path, f"{path}: its worker crashed or ran out of memory")

    def _run(self, job: Job, path: Path, least: int) -> JobResult:
        worker, keep = self._take(max(least, self._last_need)), False
        try:
            # A worker reads even the header, since a decoder can crash on that too.
            self._last_need = own_need = worker.call(_memory_for, job, path)
            need = max(least, own_need)  # another thread may already have replaced the guess
            if not self._reserve(worker, need):
                self._release(worker, keep=False)
                worker = self._take(need)
            done: JobResult = worker.call(attempt, job, path)
            keep = True
            return done
        finally:
            self._release(worker, keep=keep)

    def _fits(self, need: int, worker: _Worker | None = None) -> bool:
        others = [held for other, held in self._busy.items() if other is not worker]
        return not others or (len(others) < self.size and sum(others) + need <= self._memory)

    def _take(self, need: int) -> _Worker:
        with self._front, self._changed:
            self._changed.wait_for(lambda: self._closed or self._fits(need))
            if self._closed:
                raise Stopped
            worker = self._idle.pop() if self._idle else _Worker(self._threads)
            self._reserve(worker, need)
            return worker

    def _reserve(self, worker: _Worker, need: int) -> bool:
        with self._changed:
            if not self._fits(need, worker):
                return False
            self._busy[worker] = need
            room = self._memory - sum(self._busy.values())
            while self._idle and len(self._idle) * WORKER_BYTES > room:
                self._idle.pop().close()
            self._changed.notify_all()
            return True

    def _release(self, worker: _Worker, *, keep: bool) -> None:
        with self._changed:
            self._busy.pop(worker, None)
            if keep and not self._closed:
                self._idle.append(worker)
            else:
                worker.close()
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in self._busy:
                worker.kill()
            while self._idle:
                self._idle.pop().close()
            self._changed.notify_all()
