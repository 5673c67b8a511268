"""Change detection and atomic writes for local files and S3 objects."""

import errno
import hashlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from anyratio.batch.s3 import S3Path
from anyratio.core.errors import OutputError
from anyratio.runtime.atomic_write import write_atomic

StoragePath = Path | S3Path
FileContent = bytes | Path  # a `Path` is a spooled file, too large to hold in memory
FileStamp = list[int]  # size in bytes, then timestamps; a list, to compare equal after JSON


class DiskFullError(OutputError):
    """Aborts the run, since every later write would fail too."""


def parse_storage_path(text: str | StoragePath) -> StoragePath:
    """Return an `S3Path` for a URL and a `Path` for anything else."""
    if not isinstance(text, str):
        return text
    return S3Path.parse(text) if "://" in text and not os.path.lexists(text) else Path(text)


def compute_digest(data: bytes) -> str:
    """Return the first 128 bits of the SHA-256 of `data`, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()[:32]


def compute_content_digest(content: FileContent) -> str:
    """Return the digest of bytes, or of a spooled file."""
    if isinstance(content, Path):
        return compute_file_digest(content) or ""
    return compute_digest(content)


def remove_spooled_files(contents: Iterable[FileContent]) -> None:
    """Free the disk space of the spooled files among `contents`."""
    for content in contents:
        if isinstance(content, Path):
            content.unlink(missing_ok=True)


def compute_file_digest(path: StoragePath) -> str | None:
    """Return the content digest; None if `path` does not exist, "" if it is no readable file."""
    if isinstance(path, S3Path):
        try:
            return compute_digest(path.read_bytes())
        except FileNotFoundError:
            return None
    if get_stamp(path) is None:
        return "" if os.path.lexists(path) else None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


def get_stamp(path: StoragePath | str) -> FileStamp | None:
    """Return the size and timestamps of a regular file, or None for anything else."""
    if isinstance(path, S3Path):
        return path.get_stamp()
    try:
        status = os.stat(path)  # noqa: PTH116 (constructing a Path costs more than the call)
    except (OSError, ValueError):
        return None
    # Metadata editors can preserve the size and mtime, but not the ctime.
    times = status.st_mtime_ns, status.st_ctime_ns
    return [status.st_size, *times] if stat.S_ISREG(status.st_mode) else None


def make_write_error(path: StoragePath | str, error: OSError) -> OutputError:
    """Translate an `OSError` from writing `path`; a full disk gives `DiskFullError`."""
    error_type = DiskFullError if error.errno in {errno.ENOSPC, errno.EDQUOT} else OutputError
    return error_type(f"cannot write {path}: {error.strerror or error}")


def write_file(path: StoragePath, data: FileContent, *, replace: bool = True) -> bool:
    """Write `data` atomically.

    Returns:
        False, with nothing written, if `replace` is False and a local file exists at `path`.

    Raises:
        OutputError: The write failed.
    """
    try:
        if isinstance(path, S3Path):
            path.write_bytes(data)
        else:
            # A deterministic temporary name lets the next run remove what a killed one left.
            write_atomic(path, data, compute_digest(os.fsencode(path.name))[:12], replace=replace)
    except OSError as error:
        if isinstance(error, FileExistsError) and not replace and get_stamp(path):
            return False
        raise make_write_error(path, error) from error
    return True
