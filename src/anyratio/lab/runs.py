"""A training run's folder: its checkpoint, and resuming from it."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.image_io.encoding import write_output_file

CHECKPOINT_VERSION = 1
_NAME = "checkpoint.pt"


def read_checkpoint(run: Path, kind: str = "subject finder") -> dict[str, Any]:
    path = run / _NAME
    if not path.is_file():
        raise UsageError(f"{run}: no checkpoint here")
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu")
        serialization.validate_version("checkpoint", checkpoint["version"], CHECKPOINT_VERSION)
    except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError) as error:
        raise UsageError(f"{path}: damaged, or not a checkpoint of anyratio's") from error
    if (found := checkpoint.get("kind", "subject finder")) != kind:
        raise UsageError(f"{run}: trains a {found}, not a {kind}")
    return checkpoint


def resumed(run: Path, kind: str, recipe: dict[str, Any]) -> dict[str, Any] | None:
    """The checkpoint to go on from, if the folder has one. It must follow the same recipe."""
    run.mkdir(parents=True, exist_ok=True)
    if not (run / _NAME).exists():
        return None
    saved = read_checkpoint(run, kind)
    if other := {k: v for k, v in saved["recipe"].items() if recipe.get(k) != v}:
        raise UsageError(f"{run}: holds a run with other settings ({other})")
    return saved


def write_checkpoint(run: Path, kind: str, recipe: dict[str, Any], state: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    torch.save(state | {"version": CHECKPOINT_VERSION, "kind": kind, "recipe": recipe}, buffer)
    write_output_file(run / _NAME, buffer.getvalue())
