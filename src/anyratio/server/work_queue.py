"""The bounded queue through which all slow work passes, off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from anyratio.server.errors import make_unavailable_error

Value = TypeVar("Value")

_worker_state = threading.local()


def raise_if_cancelled() -> None:
    """Call between a job's stages, since a thread cannot be interrupted from outside."""
    if getattr(_worker_state, "cancelled", None) and _worker_state.cancelled.is_set():
        raise make_unavailable_error("the request was cancelled")


async def _wait_for_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class PixelBudget:
    """Limits the pixels rendered concurrently, so that memory does not grow with the workers."""

    def __init__(self, pixels: int) -> None:
        self._capacity = self._available = pixels
        self._queue_lock, self._released = threading.Lock(), threading.Condition()

    @contextmanager
    def reserve_pixels(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._capacity)
        with self._queue_lock, self._released:  # FIFO, so that small jobs cannot starve a large one
            self._released.wait_for(lambda: self._available >= pixels)
            self._available -= pixels
        try:
            yield
        finally:
            with self._released:
                self._available += pixels
                self._released.notify()


class WorkQueue:
    def __init__(self, workers: int, queue_length: int, timeout: float) -> None:
        self.capacity = workers + queue_length
        self.timeout = timeout
        self._pool = ThreadPoolExecutor(workers, "anyratio")
        # A job occupies a slot until it ends, even if its request has been answered.
        self._jobs: set[Future[Any]] = set()

    def __len__(self) -> int:
        return len(self._jobs)

    def check_capacity(self, upload_count: int = 0) -> None:
        if max(len(self), upload_count) >= self.capacity:
            raise make_unavailable_error(
                f"the queue is full ({self.capacity} requests); try again shortly"
            )

    async def run_job(self, request: Request, job: Callable[[], Value]) -> Value:
        """Run ``job`` on a worker. The request's body, if it is needed, must have been read."""
        self.check_capacity()
        cancelled = threading.Event()

        def run_in_worker() -> Value:
            _worker_state.cancelled = cancelled
            return job()

        future = self._pool.submit(run_in_worker)
        self._jobs.add(future)
        future.add_done_callback(self._jobs.discard)
        completion, disconnect = (
            asyncio.wrap_future(future),
            asyncio.create_task(_wait_for_disconnect(request)),
        )
        try:
            await asyncio.wait(
                (completion, disconnect), timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if completion.done():
                return completion.result()
            if disconnect.done():
                disconnect.result()  # admission may have rejected a body meanwhile
                # 499 is nginx's status for this; only the metrics see it.
                raise HTTPException(499, "the client disconnected")
            raise make_unavailable_error(f"the work was not done within {self.timeout:g} seconds")
        finally:
            cancelled.set()
            completion.cancel()  # takes a job that has not started out of the queue
            disconnect.cancel()
            # Otherwise an error's traceback forms a reference cycle that retains the photo.
            del completion, future

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
