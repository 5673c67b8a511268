"""Lists of paths, as find, PowerShell, Notepad and Explorer write them."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from anyratio.core.errors import UsageError

_CHUNK_BYTES = 1 << 16
_MAX_LINE_LENGTH = 1 << 15  # characters; no operating system allows a longer path


def read_path_list(file: BinaryIO, list_name: str) -> Iterator[str]:
    """Yield the newline- or NUL-separated paths in a UTF-8 or UTF-16 stream.

    Raises:
        UsageError: The stream is not a list of paths. The message starts with `list_name`.
    """
    chunk = file.read(_CHUNK_BYTES)
    # UTF-16 without a BOM would parse as NUL-separated one-letter paths, including "/".
    is_utf16 = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if chunk[1:6:2] == bytes(3):
        chunk, is_utf16 = codecs.BOM_UTF16_LE + chunk, True
    # Bytes that are invalid UTF-8 may still be a valid file name.
    encoding, errors = ("utf-16", "replace") if is_utf16 else ("utf-8-sig", "surrogateescape")
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    text = decoder.decode(chunk)
    separator = "\0" if "\0" in text else "[\r\n]"
    while True:
        chunk = file.read(_CHUNK_BYTES)
        *lines, text = re.split(separator, text + decoder.decode(chunk, final=not chunk))
        if len(text) > _MAX_LINE_LENGTH or any("\0" in line for line in (*lines, text)):
            raise UsageError(f"{list_name}: not a list of paths")
        for line in lines if chunk else [*lines, text]:
            if line.strip():
                yield _parse_line(_convert_to_filesystem_encoding(line), list_name)
        if not chunk:
            return


def _convert_to_filesystem_encoding(line: str) -> str:
    """File names are UTF-8 on disk even under a locale such as C."""
    try:
        os.fsencode(line)
    except UnicodeEncodeError:
        return os.fsdecode(line.encode(errors="surrogateescape"))
    return line


def _parse_line(line: str, list_name: str) -> str:
    """Return `line` if it names a file; otherwise strip quotes and convert backslashes."""
    if "://" not in line and os.path.lexists(line):
        return line
    path = line.strip().removeprefix("\ufeff")  # concatenated Windows files keep each BOM
    if len(path) > 2 and path[0] == path[-1] == '"':
        path = path[1:-1]
    if "://" in path or os.path.lexists(path):
        return path
    if any("\udc80" <= character <= "\udcff" for character in path):
        raise UsageError(f"{list_name}: the line {path!a} is not UTF-8; save the list as UTF-8")
    posix_path = path.replace("\\", "/")
    return posix_path if os.path.lexists(posix_path) else path
