"""Per-photo corrections, kept beside the photos so that every later run honours them."""

import json
import os
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.core.options import CUSTOM_FILL, PlanOptions
from anyratio.core.target import Target

CORRECTIONS_VERSION = 1
MANIFEST_NAME = "anyratio.json"
SIDECAR_SUFFIX = ".anyratio.json"
_LONG_FILE = 1 << 16  # bytes
_KINDS = {"focus": list, "keep": list, "subject": str, "method": str, "targets": dict}
_TARGET_KINDS = {"box": list, "method": str, "fill": str}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _parsed(content: bytes) -> dict[str, Any]:
    document = json.loads(content)
    if not isinstance(document, dict):
        raise UsageError("must hold a JSON object")
    version = document.pop("version", 1)
    serialization.validate_fields({"version": version}, {"version": int | float})
    serialization.validate_version("file", version, CORRECTIONS_VERSION)
    return document


@lru_cache(maxsize=4)
def _indexed(manifest: bytes) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """A manifest's entries by name, and their names by folded name."""
    photos = serialization.validate_fields(_parsed(manifest), {"photos": dict}).get("photos", {})
    spellings: dict[str, list[str]] = {}
    for name in photos:
        spellings.setdefault(_folded(name), []).append(name)
    return photos, spellings


def _entry(manifest: bytes, photo_name: str, is_other: Callable[[str], bool]) -> Any:
    photos, spellings = _indexed(manifest)
    if photo_name in photos:
        return photos[photo_name]
    # macOS and Windows treat other capitals and accent encodings as the same name.
    alike = [name for name in spellings.get(_folded(photo_name), ()) if not is_other(name)]
    return photos[alike[0]] if alike else {}


def _checked(entry: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    """A copy in standard spelling. A null stays, to cancel what an earlier file said."""
    found = serialization.validate_fields(
        _without_nulls(entry) if isinstance(entry, dict) else entry, kinds
    )
    if "method" in found:
        found["method"] = PlanOptions(found["method"].strip().lower()).method
    if "fill" in found:
        found["fill"] = PlanOptions(fill=found["fill"]).fill
        # A file beside a photo must not be able to load gigabytes into every worker.
        if found["fill"] in {"diffusion", CUSTOM_FILL}:
            raise UsageError(f"fill {found['fill']!r} can only be chosen for a whole run")
    if "box" in found and found.get("method", "crop") not in {"auto", "crop"}:
        raise UsageError(f"a box is a crop, so it cannot go with method {found['method']}")
    if "targets" in found:
        found["targets"] = dict(map(_checked_target, found["targets"].items()))
    return {key: found.get(key) for key in entry}


def _checked_target(item: tuple[str, Any]) -> tuple[str, dict[str, Any]]:
    name, choice = item
    try:
        # Names cannot be checked here, as each run may bring its own. Shapes start with a digit.
        spelt = Target.parse(name).name if name.strip()[:1].isdigit() else name.strip().lower()
        return spelt, _without_nulls(_checked(choice, _TARGET_KINDS))
    except UsageError as error:
        raise UsageError(f"targets.{name}: {error}") from error


def _without_nulls(found: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in found.items() if value is not None}


def read_corrections(
    photo_name: str,
    files: Iterable[tuple[str, bytes]],
    is_other: Callable[[str], bool] = lambda name: False,
) -> dict[str, Any]:
    """What manifests and sidecars, as names and contents, say of one photo. Later ones outrank.

    ``is_other`` tells whether a name that is spelt almost like the photo's is another file's.
    """
    found: dict[str, Any] = {}
    for name, content in files:
        try:
            is_manifest = Path(name).name == MANIFEST_NAME
            entry = _entry(content, photo_name, is_other) if is_manifest else _parsed(content)
            found |= _checked(entry, _KINDS)
        except json.JSONDecodeError as error:
            raise UsageError(f"{name}: not valid JSON: {error}") from error
        except (ValueError, TypeError, RecursionError) as error:
            raise UsageError(f"{name}: {error}") from error
    return _without_nulls(found)


def _files(photo: Path) -> list[Path]:
    files = photo.with_name(MANIFEST_NAME), photo.with_name(photo.name + SIDECAR_SUFFIX)
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113 (a name may be too long)


@lru_cache(maxsize=4)
def _remembered(file: Path, stamp: tuple[int, ...]) -> bytes:
    return file.read_bytes()


def _content(file: Path) -> bytes:
    """A long manifest is read once for all its photos, or a folder would take quadratic time."""
    now = file.stat()
    if now.st_size < _LONG_FILE:  # two quick edits can share a time stamp
        return file.read_bytes()
    return _remembered(file, (now.st_ino, now.st_size, now.st_mtime_ns, now.st_ctime_ns))


def find_unmatched_names(folder: Path) -> list[str]:
    """The names in a folder's manifest that belong to no file in that folder."""
    try:
        names = list(_parsed((folder / MANIFEST_NAME).read_bytes()).get("photos", {}))
        present = {_folded(path.name) for path in folder.iterdir()}
        return [name for name in names if _folded(name) not in present]
    except (OSError, ValueError, TypeError):
        return []  # there is none, or reading it will fail each photo with the cause


def load_corrections(photo: Path) -> dict[str, Any]:
    """The photo's entry in its folder's manifest, with its sidecar laid over that."""

    def is_other(name: str) -> bool:
        twin = photo.parent / name
        return twin.exists() and not twin.samefile(photo)

    try:
        files = [(str(file), _content(file)) for file in _files(photo)]
        found = read_corrections(photo.name, files, is_other)
    except OSError as error:
        raise UsageError(f"{error.filename}: {error.strerror}") from error
    if "subject" in found:
        found["subject"] = photo.parent / found["subject"].replace("\\", "/")
    return found
