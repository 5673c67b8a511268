"""A mapping backed by a temporary file, so that memory does not grow with the input count."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class DiskDict(Generic[T]):
    """Maps integers or bytes to picklable values. Iterates in key order."""

    def __init__(self) -> None:
        # An unnamed database lives in an unlinked file, which a killed process cannot leak.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._execute = self._database.execute
        self._execute("PRAGMA journal_mode = OFF")
        self._execute("PRAGMA cache_size = -400")  # kB; the OS page cache holds the rest
        self._execute("CREATE TABLE t (key PRIMARY KEY, value)")

    def __del__(self) -> None:
        self._database.close()

    def __setitem__(self, key: int | bytes, value: T) -> None:
        self._execute("REPLACE INTO t VALUES (?, ?)", (key, pickle.dumps(value)))

    def add(self, key: int | bytes) -> bool:
        """Insert `key` without a value, as in a set. Return False if it was already present."""
        return bool(self._execute("INSERT OR IGNORE INTO t (key) VALUES (?)", (key,)).rowcount)

    def __contains__(self, key: int | bytes) -> bool:
        return self._select_row(key) is not None

    def get(self, key: int | bytes) -> T | None:
        row = self._select_row(key)
        return pickle.loads(row[0]) if row else None

    def pop(self, key: int | bytes) -> T | None:
        value = self.get(key)
        if value is not None:
            self._execute("DELETE FROM t WHERE key = ?", (key,))
        return value

    def values(self) -> Iterator[T]:
        return (pickle.loads(row[0]) for row in self._execute("SELECT value FROM t ORDER BY key"))

    def _select_row(self, key: int | bytes) -> Any:
        return self._execute("SELECT value FROM t WHERE key = ?", (key,)).fetchone()
