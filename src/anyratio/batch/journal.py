"""An output folder's record of what anyratio wrote there, and from what.

It holds two kinds of line. A claim names a file before it is written, so that a run replaces no
file but its own. An entry says what is finished for one source, and replaces any earlier entry.
"""

import json
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from anyratio.batch import storage
from anyratio.batch.disk_dict import Table
from anyratio.batch.s3 import Url
from anyratio.batch.storage import StoragePath
from anyratio.core import serialization
from anyratio.core.errors import OutputError

LEDGER_NAME = ".anyratio.jsonl"
LEDGER_VERSION = 1

_SOURCE = re.compile(rb'\{"version": \d+, "source": "(\w+)"')
_UPLOAD_SECONDS = 10


class Claim(NamedTuple):
    name: str  # under the output folder
    owner: str  # a digest of the source and the outcome's label
    digest: str


def _parsed(line: bytes) -> dict[str, Any]:
    """Empty for a newer version's line, or one cut short by a kill: its work is done again."""
    try:
        record = json.loads(line.decode())
        return record if record["version"] <= LEDGER_VERSION else {}
    except (ValueError, TypeError, KeyError):
        return {}


class Ledger:
    """Only `claim` may be called from several threads.

    An object cannot be appended to, so in a bucket the record is a folder of pieces.
    """

    def __init__(self, folder: StoragePath) -> None:
        self.folder = folder
        self._file = folder / LEDGER_NAME
        self._lock = threading.RLock()
        self._claims: Table[list[Claim]] | None = None
        self._unsent: list[bytes] = []
        self._sent_at = time.monotonic()

    def _lines(self) -> Iterator[bytes]:
        try:
            if isinstance(self._file, Url):
                for name, _ in self._file.entries():
                    yield from (self._file / name).read_bytes().splitlines()
                yield from self._unsent
            elif storage.stamp(self._file):
                with self._file.open("rb") as file:
                    yield from file
        except OSError as error:
            raise OutputError(f"cannot read {self._file}: {error.strerror or error}") from error

    @cached_property
    def _entries(self) -> Table[bytes]:
        entries: Table[bytes] = Table()
        for line in self._lines():
            if match := _SOURCE.match(line):
                entries[match[1]] = line
        return entries

    def entry(self, source: str) -> dict[str, Any]:
        """What earlier runs finished for this source."""
        line = self._entries.get(source.encode())
        return _parsed(line) if line else {}

    def finish(self, source: str, entry: dict[str, Any]) -> None:
        self._append({"source": source, **entry})

    def claims(self, name_or_owner: str) -> list[Claim]:
        with self._lock:
            if self._claims is None:  # most runs never ask
                self._claims = Table()
                for line in self._lines():
                    record = {} if _SOURCE.match(line) else _parsed(line)
                    if all(isinstance(record.get(key), str) for key in Claim._fields):
                        self._index(Claim(*(record[key] for key in Claim._fields)))
            return self._claims.get(os.fsencode(name_or_owner)) or []

    def _index(self, claim: Claim) -> None:
        for key in map(os.fsencode, claim[:2]):
            if self._claims is not None and claim not in (known := self._claims.get(key) or []):
                self._claims[key] = [*known, claim]

    def claim(self, claim: Claim) -> None:
        with self._lock:
            self._append(claim._asdict())
            self._index(claim)

    def wrote(self, name: str) -> bool:
        """Whether this file is a result that nobody has edited."""
        digests = [claim.digest for claim in self.claims(name)]
        return bool(digests) and storage.compute_file_digest(self.folder / name) in digests

    def _append(self, record: dict[str, Any]) -> None:
        line = serialization.dumps({"version": LEDGER_VERSION, **record}).encode() + b"\n"
        with self._lock:
            if isinstance(self._file, Path):
                try:
                    _append_line(self._file, line)
                except OSError as error:
                    raise storage.cannot_write(self._file, error) from error
                return
            self._unsent.append(line)
            if time.monotonic() > self._sent_at + _UPLOAD_SECONDS:
                with suppress(OutputError):  # the lines are kept for the next try
                    self.flush()

    def flush(self) -> None:
        with self._lock:
            self._sent_at = time.monotonic()
            if self._unsent:
                piece = self._file / f"{time.time_ns()}-{os.urandom(4).hex()}"
                storage.write(piece, b"".join(self._unsent))
                self._unsent.clear()


def _append_line(path: Path, line: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line
        file.write(line)
