"""Runs tasks on a Ray cluster, through Ray Data.

Actors fetch, compute and write. They return only rows, so the driver's network is no bottleneck.
"""

import itertools
import os
import pickle
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from anyratio.batch import storage
from anyratio.batch.executors.local import PoolClosedError, WorkerPool
from anyratio.batch.fingerprint import get_diffusion_environment
from anyratio.batch.jobs.base import Job
from anyratio.batch.s3 import get_s3_environment
from anyratio.batch.task import Task, TaskExecutor, TaskResult
from anyratio.core.errors import AnyratioError, ModelError, UsageError, make_missing_extra_error
from anyratio.runtime import resources

_MAX_TASKS_PER_CALL = 32  # Ray's overhead is some milliseconds for each actor call
_DATASET_TASKS_PER_ACTOR = 20_000
_MAX_DATASET_TASKS = 1_000_000  # the driver holds one Dataset's tasks in memory
_TYPICAL_PIXEL_COUNT = 24_000_000  # each actor needs the memory for a photo of this size
_MARKER_NAME = ".anyratio.cluster"


class _ActorConfig(NamedTuple):
    executor: TaskExecutor
    is_remote: bool
    fingerprint: str
    working_directory: str
    environment: dict[str, str]
    marker_digest: str | None  # of a file that the driver has written to the output directory


class _Actor:
    """Delegates to one worker process: Ray would retry forever a photo that crashed the actor."""

    def __init__(self, config: _ActorConfig) -> None:
        os.environ.update(config.environment)
        with suppress(OSError):
            os.chdir(config.working_directory)
        self._config, self._pool = config, WorkerPool(1, 1, resources.get_available_memory())
        directory = config.executor.output_directory
        # A node that does not share the driver's file system returns the files instead.
        self._can_write = not isinstance(directory, Path) or (
            config.marker_digest is not None
            and storage.compute_file_digest(directory / _MARKER_NAME) == config.marker_digest
        )

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[bytes]]:
        return {"results": [pickle.dumps(self._run_chunk(chunk)) for chunk in batch["tasks"]]}

    def _run_chunk(self, chunk: bytes) -> list[TaskResult] | AnyratioError:
        executor, is_remote, fingerprint, *_ = self._config
        if executor.job.compute_fingerprint() != fingerprint:
            return ModelError("a node has other versions of anyratio or its dependencies")
        tasks = [t if self._can_write else t._replace(may_write=False) for t in pickle.loads(chunk)]
        try:
            return list(executor.run_tasks(tasks, self._pool, is_remote=is_remote))
        except AnyratioError as error:  # aborts the run, as for a full disk
            return error
        except PoolClosedError:  # the concurrent call has returned such an error
            return []


@contextmanager
def _write_marker(directory: storage.StoragePath, tasks: list[Task]) -> Iterator[str | None]:
    """Yield the digest of a temporary file by which actors detect a shared file system."""
    if not isinstance(directory, Path) or not any(task.may_write for task in tasks):
        yield None
        return
    storage.write_file(directory / _MARKER_NAME, token := os.urandom(16))
    try:
        yield storage.compute_digest(token)
    finally:
        (directory / _MARKER_NAME).unlink(missing_ok=True)


@dataclass(frozen=True)
class Cluster:
    """A running Ray cluster.

    Args:
        address: "auto", or the head node's HOST:PORT.
        actor_count: Defaults to one for each core, or each GPU if the job requires one.
    """

    address: str
    actor_count: int | None = None

    def __post_init__(self) -> None:
        host, _, port = self.address.rpartition(":")
        if self.address != "auto" and not (host and "/" not in host and port.isdecimal()):
            raise UsageError(f"--ray must be auto or the head's HOST:PORT, got {self.address!r}")

    def run_tasks(
        self, executor: TaskExecutor, tasks: Iterator[Task], task_count: int, *, is_remote: bool
    ) -> Generator[TaskResult]:
        """Yield results in completion order; after a node failure, some may repeat."""
        job, environment = executor.job, get_diffusion_environment() | get_s3_environment()
        config = _ActorConfig(
            executor, is_remote, job.compute_fingerprint(), str(Path.cwd()), environment, None
        )
        with self._connect() as ray:
            actor_count = min(task_count, self._choose_actor_count(ray.cluster_resources(), job))
            dataset_size = min(actor_count * _DATASET_TASKS_PER_ACTOR, _MAX_DATASET_TASKS)
            while dataset_tasks := list(itertools.islice(tasks, dataset_size)):
                with _write_marker(executor.output_directory, dataset_tasks) as digest:
                    config = config._replace(marker_digest=digest)
                    yield from _run_dataset(ray, config, dataset_tasks, actor_count)

    def _choose_actor_count(self, available: dict[str, float], job: Job) -> int:
        if job.requires_gpu and not available.get("GPU"):
            raise ModelError(f"this needs GPUs, and the Ray cluster at {self.address} has none")
        processor_limit = available.get("GPU" if job.requires_gpu else "CPU", 0)
        memory_limit = available.get("memory", 0) // job.estimate_memory(_TYPICAL_PIXEL_COUNT)
        return self.actor_count or max(1, int(min(processor_limit, memory_limit)))

    @contextmanager
    def _connect(self) -> Iterator[Any]:
        import logging
        import socket

        try:
            if self.address != "auto":  # Ray itself would retry for minutes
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


def _split_tasks(tasks: list[Task], actor_count: int, max_size: int) -> Iterator[bytes]:
    """Yield pickled chunks of decreasing size, so that the actors finish together."""
    start = 0
    while start < len(tasks):
        size = max(1, min(max_size, (len(tasks) - start) // (4 * actor_count)))
        yield pickle.dumps(tasks[start : start + size])
        start += size


def _run_dataset(
    ray: Any, config: _ActorConfig, tasks: list[Task], actor_count: int
) -> Iterator[TaskResult]:
    requires_gpu = config.executor.job.requires_gpu
    max_size = 2 if requires_gpu else _MAX_TASKS_PER_CALL
    chunks = [{"tasks": chunk} for chunk in _split_tasks(tasks, actor_count, max_size)]
    # Two concurrent calls, so that the worker is not idle between chunks.
    strategy = ray.data.ActorPoolStrategy(
        size=actor_count,
        max_tasks_in_flight_per_actor=2,
        max_concurrent_calls_per_actor=2,
        enable_true_multi_threading=True,
    )
    dataset = ray.data.from_items(chunks, override_num_blocks=len(chunks)).map_batches(
        _Actor,
        fn_constructor_args=[config],
        compute=strategy,
        batch_size=1,
        num_cpus=1,
        num_gpus=int(requires_gpu),
    )
    for batch in dataset.iter_batches(batch_size=None, prefetch_batches=0):
        for results in map(pickle.loads, batch["results"]):
            if isinstance(results, AnyratioError):
                raise results
            yield from results
