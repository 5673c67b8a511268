"""Progress within one input, from a job that runs in this process to the console."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

ProgressListener = Callable[[str, float, float | None], None]  # stage, completed, total

_listeners: list[ProgressListener] = []


def report_progress(stage: str, completed: float, total: float | None) -> None:
    """Notify the listeners. A worker process has none."""
    for listener in _listeners:
        listener(stage, completed, total)


@contextmanager
def listen_for_progress(listener: ProgressListener) -> Iterator[None]:
    """Call `listener` from the job's thread, within the context."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
