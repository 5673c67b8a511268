"""Writing a file so that it is either whole or absent."""

import errno
import os
from pathlib import Path


def write_atomic(path: Path, data: bytes, draft: str, *, replace: bool = True) -> None:
    """``draft`` names the hidden file that holds the data until it can take its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        try:
            if _write_then_name(path, data):
                return
        except FileExistsError:
            pass  # another writer came first
    partial = path.with_name(f".{draft}.part")
    if not replace and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    partial.unlink(missing_ok=True)
    try:
        if not _write_then_name(partial, data):
            partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_then_name(path: Path, data: bytes) -> bool:
    """Linux can fill a file before it has any name, so that even a kill leaves no part of it."""
    try:
        descriptor = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
    except (AttributeError, OSError):
        return False
    with open(descriptor, "wb") as file:  # noqa: PTH123
        file.write(data)
        file.flush()
        try:
            # Any folder descriptor selects linkat, which alone follows the link in /proc.
            os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)
        except FileExistsError:
            raise
        except OSError:
            return False
    return True
