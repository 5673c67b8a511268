"""Lists of paths, as find, PowerShell, Notepad and Explorer write them."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from anyratio.core.errors import UsageError

_CHUNK = 1 << 16
_LONGEST_LINE = 1 << 15  # characters; no system allows a longer path


def read_list(file: BinaryIO, name: str) -> Iterator[str]:
    """One path to a line, or with NUL between them."""
    start = file.read(_CHUNK)
    # Without its mark, UTF-16 would pass for one-letter paths between NULs, "/" among them.
    wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if start[1:6:2] == bytes(3):
        start, wide = codecs.BOM_UTF16_LE + start, True
    # Bytes that are not UTF-8 may still be a file's real name.
    encoding, errors = ("utf-16", "replace") if wide else ("utf-8-sig", "surrogateescape")
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    text = decoder.decode(start)
    separator = "\0" if "\0" in text else "[\r\n]"
    while True:
        more = file.read(_CHUNK)
        *lines, text = re.split(separator, text + decoder.decode(more, final=not more))
        if len(text) > _LONGEST_LINE or any("\0" in line for line in (*lines, text)):
            raise UsageError(f"{name}: not a list of paths")
        for line in lines if more else [*lines, text]:
            if line.strip():
                yield _path_in(_for_this_system(line), name)
        if not more:
            return


def _for_this_system(line: str) -> str:
    """Under a locale such as C, names on disk are still UTF-8."""
    try:
        os.fsencode(line)
    except UnicodeEncodeError:
        return os.fsdecode(line.encode(errors="surrogateescape"))
    return line


def _path_in(line: str, name: str) -> str:
    """The line as it stands if a file has that name; otherwise as it was probably meant."""
    if "://" not in line and os.path.lexists(line):
        return line
    # Joining two files from Windows leaves the second one's byte-order mark inside.
    path = line.strip().removeprefix("\ufeff")
    if len(path) > 2 and path[0] == path[-1] == '"':
        path = path[1:-1]
    if "://" in path or os.path.lexists(path):
        return path
    if any("\udc80" <= character <= "\udcff" for character in path):
        raise UsageError(f"{name}: the line {path!a} is not UTF-8; save the list as UTF-8")
    slashed = path.replace("\\", "/")
    return slashed if os.path.lexists(slashed) else path
