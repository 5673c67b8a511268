"""The same tasks on a Ray cluster, through Ray Data.

Actors fetch, compute and write. Only rows come back, so the driver's network limits nothing.
"""

import itertools
import os
import pickle
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from anyratio.batch import fingerprint as recipe
from anyratio.batch import s3 as bucket
from anyratio.batch import storage
from anyratio.batch.executors.local import Pool, Stopped
from anyratio.batch.jobs.base import Job
from anyratio.batch.task import Performed, Performer, Task
from anyratio.core.errors import AnyratioError, ModelError, UsageError, make_missing_extra_error
from anyratio.runtime import resources

_BUNDLE = 32  # photos to one call of an actor; Ray spends some milliseconds on each call
_ROUND = 20_000  # photos for each actor in one Dataset...
_LONGEST_ROUND = 1_000_000  # ...up to this many, which the driver holds in memory
_CAMERA_PIXELS = 24_000_000  # what each actor should have the memory for
_MARKER = ".anyratio.cluster"


class _Setup(NamedTuple):
    performer: Performer
    remote: bool
    program: str
    folder: str  # the driver's working folder, from which relative paths start
    environment: dict[str, str]
    marker: str | None  # the digest of a file that the driver has just put in the output folder


class _Actor:
    """Keeps one worker process, in which the models load once.

    Were the job to run in the actor itself, Ray would retry a crashing photo for ever.
    """

    def __init__(self, setup: _Setup) -> None:
        os.environ.update(setup.environment)
        with suppress(OSError):
            os.chdir(setup.folder)
        self._setup, self._pool = setup, Pool(1, 1, resources.get_available_memory())
        out = setup.performer.out
        # A node that does not share the driver's disk sends its files back instead.
        self._writes = not isinstance(out, Path) or (
            setup.marker is not None and storage.compute_file_digest(out / _MARKER) == setup.marker
        )

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        return {"results": [pickle.dumps(self._perform(bundle)) for bundle in batch["tasks"]]}

    def _perform(self, bundle: bytes) -> list[Performed] | AnyratioError:
        performer, remote, program, *_ = self._setup
        if performer.job.compute_fingerprint() != program:
            return ModelError(
                "a node has other versions of anyratio, NumPy or Pillow than this one"
            )
        tasks = [t if self._writes else t._replace(own=None) for t in pickle.loads(bundle)]
        try:
            return list(performer.many(tasks, self._pool, remote))
        except AnyratioError as error:  # such as a full disk, which is no one photo's fault
            return error
        except Stopped:  # by that same error, in the other call
            return []


@contextmanager
def _marked(out: storage.StoragePath, tasks: list[Task]) -> Iterator[str | None]:
    if not isinstance(out, Path) or all(task.own is None for task in tasks):
        yield None
        return
    storage.write(out / _MARKER, token := os.urandom(16))
    try:
        yield storage.compute_digest(token)
    finally:
        (out / _MARKER).unlink(missing_ok=True)


@dataclass(frozen=True)
class Cluster:
    """One that is already running. By default it gets an actor for each core, or each GPU."""

    address: str  # "auto", or its head's HOST:PORT
    actors: int | None = None

    def __post_init__(self) -> None:
        host, _, port = self.address.rpartition(":")
        if self.address != "auto" and not (host and "/" not in host and port.isdecimal()):
            raise UsageError(f"--ray takes auto or the head's HOST:PORT, not {self.address!r}")

    def perform(
        self, performer: Performer, tasks: Iterator[Task], count: int, remote: bool
    ) -> Generator[Performed]:
        job = performer.job
        environment = recipe.settings_in_environment() | bucket.settings_in_environment()
        with self._connected() as ray:
            actors = min(count, self._actor_count(ray.cluster_resources(), job))
            while some := list(itertools.islice(tasks, min(actors * _ROUND, _LONGEST_ROUND))):
                with _marked(performer.out, some) as marker:
                    where = str(Path.cwd())
                    setup = _Setup(
                        performer, remote, job.compute_fingerprint(), where, environment, marker
                    )
                    yield from _round(ray, setup, some, actors)

    def _actor_count(self, resources: dict[str, float], job: Job) -> int:
        if job.requires_gpu and not resources.get("GPU"):
            raise ModelError(f"this needs GPUs, and the Ray cluster at {self.address} has none")
        places_for = resources.get("GPU" if job.requires_gpu else "CPU", 0)
        room_for = resources.get("memory", 0) // job.estimate_memory(_CAMERA_PIXELS)
        return self.actors or max(1, int(min(places_for, room_for)))

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        import logging
        import socket

        try:
            if self.address != "auto":  # Ray itself would keep trying for minutes
                host, _, port = self.address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            import ray
            import ray.data

            ray.init(self.address, logging_level=logging.ERROR, log_to_driver=False)
        except ImportError as error:
            raise make_missing_extra_error("--ray needs an extra", "ray") from error
        except (OSError, OverflowError, RuntimeError) as error:
            raise ModelError(f"cannot join a Ray cluster at {self.address}: {error}") from error
        try:
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
            context = ray.data.DataContext.get_current()
            context.enable_progress_bars = context.print_on_execution_start = False
            yield ray
        except ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise ModelError(f"the Ray cluster at {self.address} failed: {cause}") from error
        finally:
            ray.shutdown()


def _bundles(tasks: list[Task], actors: int, largest: int) -> Iterator[bytes]:
    """They shrink towards the end, so that the actors finish together."""
    start = 0
    while start < len(tasks):
        size = max(1, min(largest, (len(tasks) - start) // (4 * actors)))
        yield pickle.dumps(tasks[start : start + size])
        start += size


def _round(ray: Any, setup: _Setup, tasks: list[Task], actors: int) -> Iterator[Performed]:
    gpu = setup.performer.job.requires_gpu
    bundles = [{"tasks": bundle} for bundle in _bundles(tasks, actors, 2 if gpu else _BUNDLE)]
    # Two calls at a time, so that the worker has its next photo when a bundle ends.
    pool = ray.data.ActorPoolStrategy(
        size=actors,
        max_tasks_in_flight_per_actor=2,
        max_concurrent_calls_per_actor=2,
        enable_true_multi_threading=True,
    )
    dataset = ray.data.from_items(bundles, override_num_blocks=len(bundles)).map_batches(
        _Actor,
        fn_constructor_args=[setup],
        compute=pool,
        batch_size=1,
        num_cpus=1,
        num_gpus=int(gpu),
    )
    for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
        for results in map(pickle.loads, batch["results"]):
            if isinstance(results, AnyratioError):
                raise results
            yield from results
