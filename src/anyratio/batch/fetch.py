"""Downloads a photo and its corrections from S3, as the local files that a job reads."""

import json
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from anyratio.batch.s3 import S3Path
from anyratio.batch.storage import StoragePath
from anyratio.config.corrections import (
    MANIFEST_NAME,
    SIDECAR_SUFFIX,
    find_correction_files,
    read_corrections,
)
from anyratio.core.errors import PhotoError

COMPANIONS_KEY = "companions"  # among the corrections: more `S3Path`s to download


def load_s3_corrections(
    photo: S3Path,
    get_stamp: Callable[[S3Path], object] = S3Path.get_stamp,
    read_bytes: Callable[[S3Path], bytes] = S3Path.read_bytes,
) -> dict[str, Any]:
    """Return the photo's corrections, with `subject` as an `S3Path`. The callables may cache."""

    def has_file(name: str) -> bool:
        return bool(get_stamp(photo.parent / name))

    paths = [photo.parent / name for name in find_correction_files(photo.name, has_file)]
    corrections = read_corrections(photo.name, [(str(p), read_bytes(p)) for p in paths], has_file)
    if "subject" in corrections:
        relative_path = corrections["subject"].replace("\\", "/")
        corrections["subject"] = S3Path(posixpath.normpath(f"{photo.parent.key}/{relative_path}"))
    return corrections


def _download_object(source: S3Path, destination: Path) -> None:
    try:
        destination.write_bytes(source.read_bytes())
    except OSError as error:
        cause = "no such object" if isinstance(error, FileNotFoundError) else error
        raise PhotoError(f"{source}: {cause}") from error


@contextmanager
def fetch_local_copy(photo: StoragePath, corrections: dict[str, Any]) -> Iterator[Path]:
    """Yield a local photo as is, or else a temporary copy with a sidecar of `corrections`."""
    if isinstance(photo, Path):
        yield photo
        return
    import tempfile

    sidecar = dict(corrections)
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory, Path(photo.name).name)
        _download_object(photo, copy)
        if "subject" in sidecar:
            _download_object(sidecar["subject"], Path(directory, ".mask"))
            sidecar["subject"] = ".mask"
        for companion in sidecar.pop(COMPANIONS_KEY, ()):
            _download_object(companion, copy.with_name(Path(companion.name).name))
        # In a separate file, since it would also rescale coordinates that came without one.
        if source_size := sidecar.pop("source_size", None):
            manifest = {"photos": {copy.name: {"source_size": source_size}}}
            copy.with_name(MANIFEST_NAME).write_text(json.dumps(manifest))
        if sidecar:
            Path(f"{copy}{SIDECAR_SUFFIX}").write_text(json.dumps(sidecar))
        yield copy
