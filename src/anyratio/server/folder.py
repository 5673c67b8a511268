"""From a URL's path to a photo in the operator's folder, and to nothing outside it."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException

from anyratio.config.corrections import MANIFEST_NAME, SIDECAR_SUFFIX, load_corrections
from anyratio.core.errors import AnyratioError, UsageError


class Original(NamedTuple):
    path: Path
    state: Hashable  # differs whenever the file or its corrections do


def _state(file: Path) -> Hashable:
    # A copy can keep the size and the modified time, but not the changed time.
    found = file.stat()
    return str(file), found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def _holds(self, file: Path) -> bool:
        """Whether this is an ordinary file that lies inside, once links are followed."""
        try:
            return file.resolve().is_relative_to(self._root.resolve()) and file.is_file()
        except (OSError, ValueError, RuntimeError):  # a name too long, a null, a loop of links
            return False

    def find(self, name: str) -> Original:
        parts = name.split("/")
        plain = all(part and part[0] != "." and "\\" not in part for part in parts)
        path = self._root.joinpath(*parts)
        missing = HTTPException(404, f"there is no photo {name!r}")
        if not (plain and self._holds(path)):
            raise missing
        for file in (path.with_name(MANIFEST_NAME), path.with_name(path.name + SIDECAR_SUFFIX)):
            if os.path.lexists(file):
                self._check_correction(name, file)
        saved = load_corrections(path)
        masks = [saved["subject"]] if "subject" in saved else []
        for mask in masks:
            self._check_correction(name, mask)
        try:
            return Original(path, (repr(saved), *map(_state, [path, *masks])))
        except OSError:  # it has just been removed
            raise missing from None

    def _check_correction(self, name: str, file: Path) -> None:
        # To pass over a correction would publish the very crop that someone rejected.
        if not self._holds(file):
            raise UsageError(
                f"{name}: its corrections need {file.name}, which is not in the folder"
            )

    @contextmanager
    def unnamed(self) -> Iterator[None]:
        """Keeps the folder's place on the server out of error messages."""
        try:
            yield
        except AnyratioError as error:
            error.args = (str(error).replace(f"{self._root}{os.sep}", ""),)
            raise
