"""From the paths a user names to the photos in them."""

import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from anyratio.batch.disk_dict import Table
from anyratio.batch.journal import LEDGER_NAME, Ledger
from anyratio.batch.s3 import Url
from anyratio.batch.storage import StoragePath, parse_storage_path
from anyratio.core.options import PHOTO_SUFFIXES

_SIDECAR_SUFFIXES = (".mask.png", ".json", ".xmp", ".aae", ".pp3", ".dop")
# What operating systems and network drives hide from people, though no dot begins it.
_SYSTEM_NAMES = {
    "__macosx", "@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin",
    "system volume information", "lost+found", "thumbs.db", "desktop.ini",
}  # fmt: skip


class Input(NamedTuple):
    path: StoragePath
    subfolder: Path  # where its results go, under the output folder
    error: str | None = None
    alias: str | None = None  # the name to show, if `path` is a copy of what was piped in

    @property
    def name(self) -> str:
        return self.alias or str(self.path)


class Inputs:
    """Each photo once, in order, kept on disk."""

    def __init__(self, items: Iterable[Input] = ()) -> None:
        self._items: Table[tuple[str | Url, str, str | None, str | None]] = Table()
        self._seen: Table[None] = Table()
        self._stems: Table[None] = Table()
        self._shared_stems: Table[None] = Table()
        self._count = 0
        self.folders: dict[str, str] = {}  # those that hold inputs, each with its absolute path
        self.passed_over = 0  # of those in a list
        for item in items:
            self.add(*item)

    def add(
        self,
        path: StoragePath | str,
        subfolder: Path | str,
        error: str | None = None,
        alias: str | None = None,
    ) -> None:
        # Text, not Paths: making those would be most of the time of a run with nothing to do.
        text, under = str(path), str(subfolder)
        folder, name = os.path.split(text)
        if folder not in self.folders:
            # Not resolved: a link is another name for a photo, and gets its own results.
            self.folders[folder] = folder if isinstance(path, Url) else os.path.abspath(folder)  # noqa: PTH100
        if not self._seen.add(os.fsencode(f"{self.folders[folder]}/{name}")):
            return
        self._items[self._count] = path if isinstance(path, Url) else text, under, error, alias
        self._count += 1
        key = _stem_key(under, name.rpartition(".")[0] or name)
        if not self._stems.add(key):
            self._shared_stems.add(key)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Input]:
        subfolder = Path()
        for path, under, error, alias in self._items.values():
            subfolder = subfolder if under == str(subfolder) else Path(under)
            yield Input(path if isinstance(path, Url) else Path(path), subfolder, error, alias)

    def has_stem(self, subfolder: Path, stem: str) -> bool:
        return _stem_key(str(subfolder), stem) in self._stems

    def shares_stem(self, item: Input) -> bool:
        """Whether another input's results may want the same names."""
        return _stem_key(str(item.subfolder), item.path.stem) in self._shared_stems

    @cached_property
    def _real_paths(self) -> Table[None]:
        paths: Table[None] = Table()
        for item in self:
            paths.add(_real(item.path))
        return paths

    def include(self, file: StoragePath) -> bool:
        return _real(file) in self._real_paths


def _real(file: StoragePath) -> bytes:
    return os.fsencode(str(file) if isinstance(file, Url) else os.path.realpath(file))


def _stem_key(subfolder: str, stem: str) -> bytes:
    # macOS and Windows treat other capitals and accent encodings as the same name.
    return os.fsencode(unicodedata.normalize("NFC", f"{subfolder}/{stem}").casefold())


def find_inputs(
    paths: Iterable[str | StoragePath | Input], out: StoragePath, listed: Iterable[str] = ()
) -> Inputs:
    """The photos in ``paths``, and then in ``listed``.

    A file in ``paths`` is always tried. A folder or a list may hold hidden files, sidecars and
    earlier results, which are passed over.
    """
    search, paths = _Search(out), list(paths)
    for path in paths:
        if isinstance(path, Input):
            search.found.add(*path)
        # Beside other inputs, the output folder was caught by a pattern such as "*".
        elif len(paths) == 1 or not search.holds_results(parse_storage_path(path)):
            search.named(parse_storage_path(path))
    for line in listed:
        search.listed(parse_storage_path(line))
    return search.found


def _unwanted(name: str, *, is_folder: bool) -> bool:
    name = name.lower()
    hidden = name in _SYSTEM_NAMES or name.startswith(".")
    return hidden or (not is_folder and name.endswith(_SIDECAR_SUFFIXES))


def _hidden_on_windows(entry: os.DirEntry[str]) -> bool:
    flags = getattr(entry.stat(follow_symlinks=False), "st_file_attributes", 0)
    return bool(flags & stat.FILE_ATTRIBUTE_HIDDEN)


def _entries(folder: StoragePath) -> list[tuple[str, bool]]:
    """The names in a folder, in order, each with whether it is a folder."""
    if isinstance(folder, Url):
        return [(name, stamp is None) for name, stamp in folder.entries()]
    with os.scandir(folder) as entries:
        return sorted(
            (entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())  # noqa: PTH112
            for entry in entries
            if not (os.name == "nt" and _hidden_on_windows(entry))
        )


class _Search:
    def __init__(self, out: StoragePath) -> None:
        self.found = Inputs()
        self._out, self._ledger = _real(out), Ledger(out)

    def holds_results(self, path: StoragePath) -> bool:
        """Whether this is the output folder, with nothing in it but results."""
        return _real(path) == self._out and not any(self._walk(path, Path(), [], [self._out]))

    def named(self, path: StoragePath) -> None:
        try:
            # Path.is_dir raises for some bad names.
            folder = not path.stamp() if isinstance(path, Url) else os.path.isdir(path)  # noqa: PTH112
        except OSError as error:
            return self.found.add(path, ".", f"{path}: {error}")
        if not folder:
            return self.found.add(path, ".")
        empty = True
        for file, subfolder, problem in self._walk(path, Path(), [], [_real(path)]):
            self.found.add(file, subfolder, problem)
            empty = False
        if empty:
            nothing = "at this address" if isinstance(path, Url) else "in this folder"
            self.found.add(path, ".", f"{path}: no photos {nothing}")

    def listed(self, path: StoragePath) -> None:
        real, inside = _real(path), self._out + (b"/" if isinstance(path, Url) else os.sep.encode())
        name = os.fsdecode(real.removeprefix(inside)).replace(os.sep, "/")
        is_result = real.startswith(inside) and self._ledger.wrote(name)
        # A hidden folder may hold the whole collection, but a bin or a thumbnail store never does.
        in_system_folder = _SYSTEM_NAMES.intersection(
            str(path).lower().replace(os.sep, "/").split("/")
        )
        if (
            real == self._out
            or is_result
            or in_system_folder
            or _unwanted(path.name, is_folder=False)
        ):
            self.found.passed_over += 1
        elif isinstance(path, Url) and path.name.lower().endswith(PHOTO_SUFFIXES):
            self.found.add(path, ".")  # asking about each of a million objects would take hours
        else:
            self.named(path)

    def _walk(
        self,
        folder: StoragePath,
        subfolder: Path,
        ledgers: list[tuple[Ledger, str]],
        above: list[bytes],
    ) -> Iterator[tuple[StoragePath | str, Path, str | None]]:
        try:
            entries = _entries(folder)
        except OSError as error:
            yield folder, subfolder, f"{folder}: {error.strerror or error}"
            return
        # Someone who names a folder of results means those results, unless they write there too.
        has_results = any(name == LEDGER_NAME for name, _ in entries)
        if has_results and (subfolder.parts or above[-1] == self._out):
            ledgers = [*ledgers, (Ledger(folder), "")]
        start = str(folder / "x")[:-1]
        for name, is_folder in entries:
            if _unwanted(name, is_folder=is_folder):
                continue
            if is_folder:
                real = _real(folder / name)
                loops = any(Path(os.fsdecode(p)).is_relative_to(os.fsdecode(real)) for p in above)
                if real != self._out and not loops:
                    deeper = [(ledger, f"{under}{name}/") for ledger, under in ledgers]
                    yield from self._walk(folder / name, subfolder / name, deeper, [*above, real])
            elif name.lower().endswith(PHOTO_SUFFIXES) and not any(
                ledger.wrote(under + name) for ledger, under in ledgers
            ):
                yield folder / name if isinstance(folder, Url) else start + name, subfolder, None
