"""The bounded queue through which all slow work passes, off the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from anyratio.server.errors import busy

Value = TypeVar("Value")

_current = threading.local()


def stop_if_unwanted() -> None:
    """For a job to call between its stages, since a thread cannot be stopped from outside."""
    if getattr(_current, "unwanted", None) and _current.unwanted.is_set():
        raise busy("nobody waits for this work any longer")


async def _disconnected(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class PixelBudget:
    """Makes large results take turns, so that memory does not grow with the number of workers."""

    def __init__(self, pixels: int) -> None:
        self._all = self._free = pixels
        self._turn, self._returned = threading.Lock(), threading.Condition()

    @contextmanager
    def taking(self, pixels: int) -> Iterator[None]:
        pixels = min(pixels, self._all)
        with self._turn, self._returned:  # small ones cannot overtake a large one for ever
            self._returned.wait_for(lambda: self._free >= pixels)
            self._free -= pixels
        try:
            yield
        finally:
            with self._returned:
                self._free += pixels
                self._returned.notify()


class WorkQueue:
    def __init__(self, workers: int, waiting: int, timeout: float) -> None:
        self.capacity = workers + waiting
        self.timeout = timeout
        self._pool = ThreadPoolExecutor(workers, "anyratio")
        # A job keeps its place until it ends, even if its request has been answered.
        self._jobs: set[Future[Any]] = set()

    def __len__(self) -> int:
        return len(self._jobs)

    def check_room(self, claimed: int = 0) -> None:
        if max(len(self), claimed) >= self.capacity:
            raise busy(f"the queue is full ({self.capacity} requests); try again shortly")

    async def run(self, request: Request, job: Callable[[], Value]) -> Value:
        """Do ``job`` on a worker. The request's body, if it is needed, must have been read."""
        self.check_room()
        unwanted = threading.Event()

        def start() -> Value:
            _current.unwanted = unwanted
            return job()

        future = self._pool.submit(start)
        self._jobs.add(future)
        future.add_done_callback(self._jobs.discard)
        done, left = asyncio.wrap_future(future), asyncio.create_task(_disconnected(request))
        try:
            await asyncio.wait(
                (done, left), timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if done.done():
                return done.result()
            if left.done():
                left.result()  # the gate may have refused a body that came meanwhile
                raise HTTPException(499, "the client left")  # nginx's status; only metrics see it
            raise busy(f"the work was not done within {self.timeout:g} seconds")
        finally:
            unwanted.set()
            done.cancel()  # takes a job that has not started out of the queue
            left.cancel()
            del done, future  # else an error's traceback holds itself, and the photo, in a cycle

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
