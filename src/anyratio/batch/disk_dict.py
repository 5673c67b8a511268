"""Tables that spill to a temporary file, so that memory does not grow with the number of photos."""

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Table(Generic[T]):
    """A dictionary from numbers or bytes to anything that pickles. It iterates in key order."""

    def __init__(self) -> None:
        # SQLite keeps a nameless database in a cache, over a file that no kill can leave behind.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._execute = self._database.execute
        self._execute("PRAGMA journal_mode = OFF")
        self._execute("PRAGMA cache_size = -400")  # kB; the system caches the file anyway
        self._execute("CREATE TABLE t (key PRIMARY KEY, value)")

    def __del__(self) -> None:
        self._database.close()

    def __setitem__(self, key: int | bytes, value: T) -> None:
        self._execute("REPLACE INTO t VALUES (?, ?)", (key, pickle.dumps(value)))

    def add(self, key: int | bytes) -> bool:
        """Use the table as a set. False if the key was already there."""
        return bool(self._execute("INSERT OR IGNORE INTO t (key) VALUES (?)", (key,)).rowcount)

    def __contains__(self, key: int | bytes) -> bool:
        return self._find(key) is not None

    def get(self, key: int | bytes) -> T | None:
        found = self._find(key)
        return pickle.loads(found[0]) if found else None

    def pop(self, key: int | bytes) -> T | None:
        value = self.get(key)
        if value is not None:
            self._execute("DELETE FROM t WHERE key = ?", (key,))
        return value

    def values(self) -> Iterator[T]:
        return (pickle.loads(row[0]) for row in self._execute("SELECT value FROM t ORDER BY key"))

    def _find(self, key: int | bytes) -> Any:
        return self._execute("SELECT value FROM t WHERE key = ?", (key,)).fetchone()
