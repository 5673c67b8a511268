"""Training photos, with whichever labels their folders hold."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from anyratio.batch.inputs import find_inputs
from anyratio.core.errors import UsageError
from anyratio.image_io.decoding import open_image, translate_decode_errors

_LONGEST_SIDE = 320
_HELD_OUT_EVERY = 25

Item = TypeVar("Item")


def _no_boxes() -> NDArray[np.float32]:
    return np.zeros((0, 4), np.float32)


@dataclass
class Example:
    """One photo. The teacher fills in the labels that people did not give."""

    picture: Image.Image
    mask: Image.Image | None = None
    faces: NDArray[np.float32] = field(default_factory=_no_boxes)  # shares of width and height
    doubtful_faces: NDArray[np.float32] = field(default_factory=_no_boxes)
    true_mask: bool = False
    true_faces: bool = False
    features: NDArray[np.float16] | None = None


@dataclass(frozen=True)
class Folders:
    """Where the photos are; docs/training.md gives each layout."""

    masks: Path
    faces: Path
    unlabelled: tuple[Path, ...] = ()
    faceless: tuple[Path, ...] = ()


def photos_under(folder: Path) -> list[Path]:
    """Those that ``anyratio fit`` would take: no hidden files or sidecars."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: not a folder")
    items = list(find_inputs([folder], out=Path(os.devnull)))
    if error := next((item.error for item in items if item.error), None):
        raise UsageError(error)
    return [Path(item.name) for item in items]


def masked_photos(folder: Path) -> list[tuple[Path, Path]]:
    """Pair ``images/NAME.*`` with ``masks/NAME.png``."""
    return [(p, folder / "masks" / f"{p.stem}.png") for p in photos_under(folder / "images")]


def face_photos(folder: Path, split: str) -> list[tuple[Path, NDArray[np.float32]]]:
    """Read one split of ``labels.jsonl``: each photo and its face boxes, as shares."""
    path = folder / "labels.jsonl"
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        rows = [json.loads(line) for line in lines if line.strip()]
        return [
            (folder / row["image"], np.array(row["faces"], np.float32).reshape(-1, 4))
            for row in rows
            if row["split"] == split
        ]
    except KeyError as error:
        raise UsageError(f"{path}: a line has no {error}") from error
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from error


def _small(path: Path, mode: str) -> Image.Image:
    with translate_decode_errors(path), path.open("rb") as file:
        opened = open_image(file)
        opened.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        return ImageOps.exif_transpose(opened).convert(mode)


def hold_out(items: list[Item]) -> tuple[list[Item], list[Item]]:
    """Split into what is trained on and the slice that is not."""
    return [x for i, x in enumerate(items) if i % _HELD_OUT_EVERY], items[::_HELD_OUT_EVERY]


def load(folders: Folders) -> tuple[list[Example], list[Example]]:
    """Return the examples to train on, and a slice of the labelled ones held out."""
    labelled = [
        Example(_small(photo, "RGB"), mask=_small(mask, "L"), true_mask=True)
        for photo, mask in masked_photos(folders.masks)
    ]
    labelled += [
        Example(_small(photo, "RGB"), faces=faces, true_faces=True)
        for photo, faces in face_photos(folders.faces, "train")
    ]
    labelled, held_out = hold_out(labelled)

    faceless = {p for folder in folders.faceless for p in photos_under(folder)}
    others = faceless.union(*map(photos_under, folders.unlabelled))
    unlabelled = [Example(_small(p, "RGB"), true_faces=p in faceless) for p in sorted(others)]
    return labelled + unlabelled, held_out
