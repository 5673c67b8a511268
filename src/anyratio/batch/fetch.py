"""A photo in a bucket, with its corrections, as the files on disk that a job reads."""

import json
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anyratio.batch.s3 import S3Path
from anyratio.batch.storage import StoragePath
from anyratio.config.corrections import MANIFEST_NAME, SIDECAR_SUFFIX, read_corrections
from anyratio.core.errors import PhotoError


def load_s3_corrections(
    photo: S3Path,
    exists: Callable[[S3Path], object] = S3Path.get_stamp,
    read: Callable[[S3Path], bytes] = S3Path.read_bytes,
) -> dict[str, Any]:
    files = photo.parent / MANIFEST_NAME, photo.parent / (photo.name + SIDECAR_SUFFIX)
    corrections = read_corrections(
        photo.name,
        [(str(file), read(file)) for file in files if exists(file)],
        is_other=lambda name: bool(exists(photo.parent / name)),
    )
    if "subject" in corrections:
        route = corrections["subject"].replace("\\", "/")
        corrections["subject"] = S3Path(posixpath.normpath(f"{photo.parent.key}/{route}"))
    return corrections


def _download(source: S3Path, copy: Path) -> None:
    try:
        copy.write_bytes(source.read_bytes())
    except OSError as error:
        cause = "no such object" if isinstance(error, FileNotFoundError) else error
        raise PhotoError(f"{source}: {cause}") from error


@contextmanager
def fetch_local_copy(photo: StoragePath, corrections: dict[str, Any]) -> Iterator[Path]:
    """The photo itself, or a copy under the same name with its corrections beside it."""
    if isinstance(photo, Path):
        yield photo
        return
    import tempfile

    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, Path(photo.name).name)
        _download(photo, copy)
        if "subject" in corrections:
            _download(corrections["subject"], Path(directory, ".mask"))
            corrections = corrections | {"subject": ".mask"}
        if corrections:
            Path(f"{copy}{SIDECAR_SUFFIX}").write_text(json.dumps(corrections))
        yield copy
