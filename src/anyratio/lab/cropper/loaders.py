"""The labelled sets, each read in the layout that its makers publish, and our own."""

import gzip
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from anyratio.core import serialization
from anyratio.core.errors import AnyratioError, UsageError
from anyratio.image_io.source import Photo
from anyratio.imageops.arrays import FloatArray
from anyratio.lab.cropper.examples import Example, as_boxes

LABELS_VERSION = 1
_UNRATED = -2  # in GAICD
_SLACK = 0.02  # by which published boxes overrun their pictures


def read_examples(folder: Path, split: str) -> list[Example]:
    """One split of the set in ``folder``, whose layout is told by its files."""
    for telltale, read in _LAYOUTS.items():
        if any(folder.glob(telltale)):
            try:
                examples = list(read(folder, split))
            except AnyratioError:
                raise
            except (OSError, KeyError, IndexError, TypeError, ValueError) as error:
                raise UsageError(f"{folder}: cannot read its labels ({error!r})") from error
            if not examples:
                raise UsageError(f"{folder}: no labelled photo is in the split {split!r}")
            return examples
    raise UsageError(f"{folder}: no labels found; looked for {', '.join(_LAYOUTS)}")


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _corners(xywh: ArrayLike) -> FloatArray:
    boxes = as_boxes(xywh)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _shares(pixels: ArrayLike, image: Path) -> FloatArray:
    return (as_boxes(pixels) / np.tile(Photo(image).size, 2)).clip(0, 1).astype(np.float32)


def _checked(values: ArrayLike) -> FloatArray:
    boxes = as_boxes(values)
    if not (np.abs(boxes - 0.5) <= 0.5 + _SLACK).all() or (boxes[:, 2:] <= boxes[:, :2]).any():
        raise ValueError("a box is left, top, right and bottom, as shares from 0 to 1")
    return boxes.clip(0, 1)


def _own(folder: Path, split: str) -> Iterator[Example]:
    """``labels.jsonl``. The split "people" is every row with a person, as in FCDB's benchmark."""
    path = folder / "labels.jsonl"
    raw = path.read_bytes()
    for number, line in enumerate(raw.decode(json.detect_encoding(raw)).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            serialization.validate_version("label file", row.get("version", 1), LABELS_VERSION)
            # Masks without photos are the GenCrop authors' test sets.
            own = row.get("split", "test" if _mask_only(row) else "train")
            if own == split or (split == "people" and "person" in row):
                yield _own_row(folder, row)
        except KeyError as error:
            raise UsageError(f"{path}, line {number}: {error} is missing") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise UsageError(f"{path}, line {number}: {error}") from error


def _mask_only(row: dict[str, Any]) -> bool:
    return "mask" in row and "image" not in row


def _own_row(folder: Path, row: dict[str, Any]) -> Example:
    pairs, subject = row.get("pairs", []), row.get("person", row.get("subject"))
    if not len(crops := _checked(row["crops"])):
        raise ValueError("it has no crop")
    return Example(
        image=None if _mask_only(row) else folder / row["image"],
        crops=crops,
        mask=folder / row["mask"] if "mask" in row else None,
        subject=None if subject is None else as_boxes(subject)[0].clip(0, 1),
        pairs=_checked([[pair["a"], pair["b"]] for pair in pairs]).reshape(-1, 2, 4),
        votes=np.array([pair["votes"] for pair in pairs], np.float32).reshape(len(pairs), 2),
        group=str(row.get("class", "")),
    )


def _fcdb(folder: Path, split: str) -> Iterator[Example]:
    ranking = folder / "ranking_annotation.json"
    voted = {row["url"]: row["crops"] for row in _json(ranking)} if ranking.exists() else {}
    for row in _json(folder / f"cropping_{split}ing_set.json"):
        image, pairs = folder / "data" / row["url"].rsplit("/", 1)[-1], voted.get(row["url"], [])
        if image.exists():  # many have been withdrawn from Flickr
            boxes = _corners([[pair["crop_0"], pair["crop_1"]] for pair in pairs])
            votes = [[pair["vote_for_0"], pair["vote_for_1"]] for pair in pairs]
            yield Example(
                image,
                _shares(_corners(row["crop"]), image),
                pairs=_shares(boxes, image).reshape(-1, 2, 4),
                votes=np.array(votes, np.float32).reshape(-1, 2),
            )


def _flms(folder: Path, split: str) -> Iterator[Example]:
    from scipy.io import loadmat

    rows = loadmat(folder / "500_image_dataset.mat")["img_gt"].ravel() if split == "test" else ()
    for name, boxes in rows:
        image = folder / "image" / str(name[0])
        finished = boxes[(boxes >= 0).all(1)]
        yield Example(image, _shares(finished[:, [1, 0, 3, 2]], image))


def _sacd(folder: Path, split: str) -> Iterator[Example]:
    for name in _json(folder / f"{split}.json")["jsons"]:
        row, stem = _json(folder / name), Path(name).stem
        image = folder / "images" / f"{stem.rpartition('_')[0]}.jpg"
        yield Example(
            image,
            _shares([row["best_box"][0], *row["crop_box"]], image),
            mask=folder / "masks" / f"{stem}.jpg",
            subject=_shares(_corners(json.loads(row["mask_box"])), image)[0],
        )


def _gaicd(folder: Path, split: str) -> Iterator[Example]:
    for image in sorted((folder / "images" / split).glob("[!.]*.jpg")):
        rows = np.loadtxt(folder / "annotations" / f"{image.stem}.txt", np.float32, ndmin=2)
        rows = rows[rows[:, 4] != _UNRATED]
        boxes, ratings = _shares(rows[:, [1, 0, 3, 2]], image), rows[:, 4]
        yield Example(image, boxes[ratings == ratings.max()], rated=boxes, ratings=ratings)


def _gencrop(folder: Path, split: str) -> Iterator[Example]:
    """One of the authors' sets. A photo is used if it lies in ``images`` as ``HASH.jpg``."""
    rows = json.loads(gzip.decompress((folder / "testeval_sha256.json.gz").read_bytes()))
    for name, row in rows.items() if split == "test" else ():
        image = folder / "images" / f"{name}.jpg"
        if row["subject_xywh"] is not None:
            yield Example(
                image if image.exists() else None,
                _corners(row["crop_xywh"]).clip(0, 1),
                mask=row["subject_mask"],
                subject=_corners(row["subject_xywh"])[0].clip(0, 1),
            )


_LAYOUTS: dict[str, Callable[[Path, str], Iterator[Example]]] = {
    "labels.jsonl": _own,
    "cropping_*_set.json": _fcdb,
    "500_image_dataset.mat": _flms,
    "testeval_sha256.json.gz": _gencrop,
    "annotations/*.json": _sacd,
    "annotations/*.txt": _gaicd,
}
