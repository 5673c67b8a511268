"""Mutual exclusion between runs that write to one output directory."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from anyratio.batch.journal import JOURNAL_NAME
from anyratio.batch.s3 import S3Path
from anyratio.batch.storage import StoragePath, make_write_error

_POLL_SECONDS = 0.25
_LEASE_SECONDS = 60


@contextmanager
def lock_directory(directory: StoragePath, notify: Callable[[str], None]) -> Iterator[None]:
    """Hold the directory's lock, after waiting for any other run. A killed run releases it.

    Args:
        directory: The output directory. If this call creates it and it stays empty, it is removed.
        notify: Called once with a message if there is a wait.

    Raises:
        OutputError: The directory or the lease cannot be created.
    """
    is_first_attempt = True
    while True:
        with ExitStack() as stack:
            try:
                if isinstance(directory, S3Path):
                    is_acquired = _acquire_lease(directory / JOURNAL_NAME, stack)
                else:
                    is_acquired = _acquire_file_lock(directory, stack)
            except OSError as error:
                raise make_write_error(directory, error) from error
            if is_acquired:
                yield
                return
        if is_first_attempt:
            notify(f"waiting for another run that is writing to {directory}")
        is_first_attempt = False
        # Random backoff: two runs that request a lease simultaneously both withdraw.
        time.sleep(_POLL_SECONDS * (1 + os.urandom(1)[0] / 16 * isinstance(directory, S3Path)))


def _acquire_file_lock(directory: Path, stack: ExitStack) -> bool:
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        try:  # O_TEMPORARY deletes the file when the process ends, however it ends
            flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
            stack.callback(os.close, os.open(directory / ".anyratio.lock", flags))
        except FileExistsError:
            return False
        return True
    import fcntl

    try:
        stack.callback(os.close, descriptor := os.open(directory, os.O_RDONLY))
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), directory.stat()):
            return False
    except (BlockingIOError, FileNotFoundError):  # held, or just removed by its last holder
        return False
    except OSError:
        pass  # the file system cannot lock directories
    if is_new:
        stack.callback(_remove_if_empty, directory)
    return True


def _acquire_lease(prefix: S3Path, stack: ExitStack) -> bool:
    """Write an empty lease object, and keep it only if a listing shows no other current one."""
    lease, released = prefix / f"lock-{os.urandom(8).hex()}", threading.Event()

    def renew_lease() -> None:
        while not released.wait(_LEASE_SECONDS / 4):
            with suppress(OSError):
                lease.write_bytes(b"")

    def release_lease() -> None:
        released.set()
        with suppress(OSError):  # it expires anyway
            lease.unlink()

    lease.write_bytes(b"")
    stack.callback(release_lease)
    threading.Thread(target=renew_lease, daemon=True).start()
    times = {name: s[1] for name, s in prefix.list_entries() if s and name.startswith("lock-")}
    server_time = times.pop(lease.name, time.time())
    return all(server_time - renewed > _LEASE_SECONDS for renewed in times.values())


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
