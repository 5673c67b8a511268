"""Resolve a URL path to a photo inside the operator's directory, and never outside it."""

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from starlette.exceptions import HTTPException

from anyratio.config.corrections import find_correction_paths, load_corrections
from anyratio.core.errors import AnyratioError, UsageError


class PhotoVersion(NamedTuple):
    path: Path
    fingerprint: Hashable  # changes whenever the file or its corrections do


def _read_fingerprint(path: Path) -> Hashable:
    # A copy can preserve the size and mtime, but not the ctime.
    status = path.stat()
    return str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class PhotoDirectory:
    """The directory given with ``--folder``."""

    def __init__(self, root: Path) -> None:
        self._root = root.absolute()

    def _contains_file(self, path: Path) -> bool:
        """Whether ``path`` is a regular file inside the root, after following links."""
        try:
            return path.resolve().is_relative_to(self._root.resolve()) and path.is_file()
        except (OSError, ValueError, RuntimeError):  # an overlong name, a null byte, a link loop
            return False

    def find_photo(self, name: str) -> PhotoVersion:
        """Return the current version of the photo at a relative URL path.

        Raises:
            HTTPException: 404 if there is no such visible file.
            UsageError: If its corrections are invalid or refer outside the directory.
        """
        parts = name.split("/")
        is_visible = all(part and part[0] != "." and "\\" not in part for part in parts)
        path = self._root.joinpath(*parts)
        not_found = HTTPException(404, f"there is no photo {name!r}")
        if not (is_visible and self._contains_file(path)):
            raise not_found
        self._validate_correction_paths(name, find_correction_paths(path))
        corrections = load_corrections(path)
        masks = [corrections["subject"]] if "subject" in corrections else []
        self._validate_correction_paths(name, masks)
        try:
            return PhotoVersion(path, (repr(corrections), *map(_read_fingerprint, [path, *masks])))
        except OSError:  # it has just been removed
            raise not_found from None

    def _validate_correction_paths(self, name: str, paths: list[Path]) -> None:
        # Skipping a correction would publish the very crop that someone rejected.
        for path in paths:
            if not self._contains_file(path):
                raise UsageError(
                    f"{name}: its corrections need {path.name}, which is not in the directory"
                )

    @contextmanager
    def redact_root_path(self) -> Iterator[None]:
        """Remove the directory's own path from error messages."""
        try:
            yield
        except AnyratioError as error:
            error.args = (str(error).replace(f"{self._root}{os.sep}", ""),)
            raise
