"""A folder of exported weights: its description, its checksums and its ONNX sessions."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from anyratio.core import serialization
from anyratio.core.errors import ModelError

WEIGHTS = Path(__file__).parent.parent / "weights"
MODEL_VERSION = 1
CHECKSUMS = {"model.onnx": "sha256", "scores.onnx": "scores_sha256"}  # keys of model.json

Model = TypeVar("Model")


def _read(folder: Path | str, name: str) -> bytes:
    try:
        return Path(folder, name).read_bytes()
    except OSError as error:
        raise ModelError(f"{error.filename}: {error.strerror}") from error


def model_kind(folder: Path | str) -> str:
    """What a folder holds: a "subject finder" or a "cropper"."""
    with serialization.open_document(
        "model description", _read(folder, "model.json"), MODEL_VERSION
    ) as data:
        return str(data.get("kind", "subject finder"))


@contextmanager
def described(folder: Path | str, kind: str) -> Iterator[dict[str, Any]]:
    """The folder's ``model.json``. A key that the block misses is reported as damage."""
    if (found := model_kind(folder)) != kind:
        raise ModelError(f"{folder}: holds a {found}, not a {kind}")
    with serialization.open_document(
        "model description", _read(folder, "model.json"), MODEL_VERSION
    ) as data:
        yield data


def checked_session(
    folder: Path | str, name: str, description: dict[str, Any], threads: int
) -> Any:
    weights = _read(folder, name)
    if hashlib.sha256(weights).hexdigest() != description[CHECKSUMS[name]]:
        raise ModelError(f"{folder}: {name} is damaged (its checksum differs)")
    return open_session(weights, threads)


def open_session(weights: bytes, threads: int = 1) -> Any:
    # Its wheels otherwise store a device ID and report to their maker. Windows needs the call too.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if os.environ["ORT_DISABLE_TELEMETRY"] == "1":
        onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads would otherwise spin on the cores that decoding and encoding need.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])


def loaded_once(load: Callable[[Path], Model]) -> Callable[[Path], Model]:
    """Keep each folder's model for the process, however many threads ask at once."""
    lock, cached = threading.Lock(), cache(load)

    def loaded(folder: Path) -> Model:
        with lock:
            return cached(folder)

    return loaded
