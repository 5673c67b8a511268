"""Files on a disk or in a bucket: telling whether one has changed, and writing one whole."""

import errno
import hashlib
import os
import stat
from pathlib import Path

from anyratio.batch.s3 import Url
from anyratio.core.errors import OutputError
from anyratio.runtime.atomic_write import write_atomic

StoragePath = Path | Url
Stamp = list[int]  # a file's size, then its times; a list, since that is how JSON gives it back


class DiskFull(OutputError):
    """No later result would fare better, so this ends a run."""


def parse_storage_path(text: str | StoragePath) -> StoragePath:
    if not isinstance(text, str):
        return text
    return Url.parse(text) if "://" in text and not os.path.lexists(text) else Path(text)


def compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compute_file_digest(file: StoragePath) -> str | None:
    """None if nothing has this name; empty if what has it cannot be read as a file."""
    if isinstance(file, Url):
        return compute_digest(file.read_bytes()) if file.stamp() else None
    if stamp(file) is None:
        return "" if os.path.lexists(file) else None
    try:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()[:32]
    except OSError:
        return ""


def stamp(file: StoragePath | str) -> Stamp | None:
    """None unless this is an ordinary file."""
    if isinstance(file, Url):
        return file.stamp()
    try:
        found = os.stat(file)  # noqa: PTH116 (making a Path costs more than the call)
    except (OSError, ValueError):
        return None
    # Metadata editors can keep a file's size and modification time, but not its change time.
    times = found.st_mtime_ns, found.st_ctime_ns
    return [found.st_size, *times] if stat.S_ISREG(found.st_mode) else None


def cannot_write(file: StoragePath, error: OSError) -> OutputError:
    kind = DiskFull if error.errno in {errno.ENOSPC, errno.EDQUOT} else OutputError
    return kind(f"cannot write {file}: {error.strerror or error}")


def write(file: StoragePath, data: bytes, *, replace: bool = True) -> bool:
    """Without ``replace``, give False and write nothing if the name is taken on a disk."""
    try:
        if isinstance(file, Url):
            file.write_bytes(data)
        else:
            # The draft is named after its file, so that the next run clears away what a kill left.
            write_atomic(file, data, compute_digest(os.fsencode(file.name))[:12], replace=replace)
    except OSError as error:
        if isinstance(error, FileExistsError) and not replace and stamp(file):
            return False
        raise cannot_write(file, error) from error
    return True
