"""Atomic file writes."""

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import IO

_CHUNK_BYTES = 1 << 20


def write_atomic(
    path: Path, data: bytes | Path, temporary_stem: str, *, replace: bool = True
) -> None:
    """Write `data` so that `path` never holds a part of it. Parent directories are created.

    Args:
        path: The destination.
        data: The complete content, or a file to stream it from.
        temporary_stem: Names the hidden `.STEM.part` file that is renamed to `path`.
        replace: Whether an existing file may be replaced.

    Raises:
        FileExistsError: `path` exists and `replace` is False.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):  # a concurrent writer created it first
        if not os.path.lexists(path) and _write_via_tmpfile(path, data):
            return
    if not replace and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    temporary_path = path.with_name(f".{temporary_stem}.part")
    temporary_path.unlink(missing_ok=True)
    try:
        if not _write_via_tmpfile(temporary_path, data):
            with temporary_path.open("wb") as file:
                copy_content(data, file)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def copy_content(data: bytes | Path, file: IO[bytes]) -> None:
    """Write `data`, or the content of the file that it names, to `file`."""
    if not isinstance(data, Path):
        file.write(data)
        return
    with data.open("rb") as source:
        while chunk := source.read(_CHUNK_BYTES):
            file.write(chunk)


def _write_via_tmpfile(path: Path, data: bytes | Path) -> bool:
    """Fill an unnamed O_TMPFILE inode and link it at `path`; return False if unsupported."""
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        return False
    with open(descriptor, "wb") as file:  # noqa: PTH123
        copy_content(data, file)
        file.flush()
        try:
            # Passing any src_dir_fd selects linkat(2), which follows the /proc symlink.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        except FileExistsError:
            raise
        except OSError:
            return False
    return True
