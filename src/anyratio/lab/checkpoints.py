"""Read and write the checkpoint in a training run's directory."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.image_io.encoding import write_output_file

CHECKPOINT_VERSION = 1
_CHECKPOINT_NAME = "checkpoint.pt"


def read_checkpoint(run_directory: Path, kind: str = "subject finder") -> dict[str, Any]:
    """Load a run's checkpoint onto the CPU.

    Raises:
        UsageError: It is missing, damaged, from a newer version, or for another ``kind`` of model.
    """
    path = run_directory / _CHECKPOINT_NAME
    if not path.is_file():
        raise UsageError(f"{run_directory}: no checkpoint in this directory")
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu")
        serialization.validate_version("checkpoint", checkpoint["version"], CHECKPOINT_VERSION)
    except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
        raise UsageError(f"{path}: damaged, or not an anyratio checkpoint") from error
    if (stored_kind := checkpoint.get("kind", "subject finder")) != kind:
        raise UsageError(f"{run_directory}: trains a {stored_kind}, not a {kind}")
    return checkpoint


def read_resumable_checkpoint(
    run_directory: Path, kind: str, config: dict[str, Any]
) -> dict[str, Any] | None:
    """Return the checkpoint to resume from, or None after creating an empty run directory.

    Raises:
        UsageError: As for ``read_checkpoint``, or the stored settings differ from ``config``.
    """
    run_directory.mkdir(parents=True, exist_ok=True)
    if not (run_directory / _CHECKPOINT_NAME).exists():
        return None
    checkpoint = read_checkpoint(run_directory, kind)
    if differences := {k: v for k, v in checkpoint["recipe"].items() if config.get(k) != v}:
        raise UsageError(f"{run_directory}: holds a run with other settings ({differences})")
    return checkpoint


def write_checkpoint(
    run_directory: Path, kind: str, config: dict[str, Any], state: dict[str, Any]
) -> None:
    """Atomically write ``state`` with the format version, model ``kind`` and ``config``."""
    buffer = io.BytesIO()
    torch.save(state | {"version": CHECKPOINT_VERSION, "kind": kind, "recipe": config}, buffer)
    write_output_file(run_directory / _CHECKPOINT_NAME, buffer.getvalue())
