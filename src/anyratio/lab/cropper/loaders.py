"""Read labeled crop datasets in their published layouts, or from ``labels.jsonl``."""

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
from anyratio.lab.cropper.examples import Example, to_box_array

LABELS_VERSION = 1
_GAICD_UNRATED_SCORE = -2
_BOUNDS_TOLERANCE = 0.02  # fraction by which published boxes exceed their images


def read_examples(directory: Path, split: str) -> list[Example]:
    """Read one split of a dataset, detecting its layout from its file names.

    Raises:
        UsageError: The layout is unknown, a label is invalid, or ``split`` is empty.
    """
    for pattern, read in _READERS_BY_PATTERN.items():
        if any(directory.glob(pattern)):
            try:
                examples = list(read(directory, split))
            except AnyratioError:
                raise
            except (OSError, KeyError, IndexError, TypeError, ValueError) as error:
                raise UsageError(f"{directory}: cannot read its labels ({error!r})") from error
            if not examples:
                raise UsageError(f"{directory}: no labeled photo is in the split {split!r}")
            return examples
    raise UsageError(f"{directory}: no labels found; looked for {', '.join(_READERS_BY_PATTERN)}")


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _convert_xywh_to_corners(xywh: ArrayLike) -> FloatArray:
    boxes = to_box_array(xywh)
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _convert_to_fractions(pixels: ArrayLike, image: Path) -> FloatArray:
    return (to_box_array(pixels) / np.tile(Photo(image).size, 2)).clip(0, 1).astype(np.float32)


def _validate_boxes(values: ArrayLike) -> FloatArray:
    boxes = to_box_array(values)
    if (
        not (np.abs(boxes - 0.5) <= 0.5 + _BOUNDS_TOLERANCE).all()
        or (boxes[:, 2:] <= boxes[:, :2]).any()
    ):
        raise ValueError("a box is left, top, right and bottom, as fractions from 0 to 1")
    return boxes.clip(0, 1)


def _read_labels_jsonl(directory: Path, split: str) -> Iterator[Example]:
    """Read ``labels.jsonl``. The split "people" is every row with a person, as in FCDB's."""
    path = directory / "labels.jsonl"
    raw = path.read_bytes()
    for line_number, line in enumerate(raw.decode(json.detect_encoding(raw)).split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            serialization.validate_version("label file", row.get("version", 1), LABELS_VERSION)
            # Masks without photos are the GenCrop authors' test sets.
            row_split = row.get("split", "test" if _is_mask_only(row) else "train")
            if row_split == split or (split == "people" and "person" in row):
                yield _parse_label_row(directory, row)
        except KeyError as error:
            raise UsageError(f"{path}, line {line_number}: {error} is missing") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise UsageError(f"{path}, line {line_number}: {error}") from error


def _is_mask_only(row: dict[str, Any]) -> bool:
    return "mask" in row and "image" not in row


def _parse_label_row(directory: Path, row: dict[str, Any]) -> Example:
    pairs, subject = row.get("pairs", []), row.get("person", row.get("subject"))
    if not len(crops := _validate_boxes(row["crops"])):
        raise ValueError("it has no crop")
    return Example(
        image=None if _is_mask_only(row) else directory / row["image"],
        crops=crops,
        mask=directory / row["mask"] if "mask" in row else None,
        subject=None if subject is None else to_box_array(subject)[0].clip(0, 1),
        pairs=_validate_boxes([[pair["a"], pair["b"]] for pair in pairs]).reshape(-1, 2, 4),
        votes=np.array([pair["votes"] for pair in pairs], np.float32).reshape(len(pairs), 2),
        group=str(row.get("class", "")),
    )


def _read_fcdb(directory: Path, split: str) -> Iterator[Example]:
    ranking = directory / "ranking_annotation.json"
    pairs_by_url = (
        {row["url"]: row["crops"] for row in _read_json(ranking)} if ranking.exists() else {}
    )
    for row in _read_json(directory / f"cropping_{split}ing_set.json"):
        image, pairs = (
            directory / "data" / row["url"].rsplit("/", 1)[-1],
            pairs_by_url.get(row["url"], []),
        )
        if image.exists():  # many have been withdrawn from Flickr
            boxes = _convert_xywh_to_corners([[pair["crop_0"], pair["crop_1"]] for pair in pairs])
            votes = [[pair["vote_for_0"], pair["vote_for_1"]] for pair in pairs]
            yield Example(
                image,
                _convert_to_fractions(_convert_xywh_to_corners(row["crop"]), image),
                pairs=_convert_to_fractions(boxes, image).reshape(-1, 2, 4),
                votes=np.array(votes, np.float32).reshape(-1, 2),
            )


def _read_flms(directory: Path, split: str) -> Iterator[Example]:
    from scipy.io import loadmat

    rows = loadmat(directory / "500_image_dataset.mat")["img_gt"].ravel() if split == "test" else ()
    for name, boxes in rows:
        image = directory / "image" / str(name[0])
        valid_boxes = boxes[(boxes >= 0).all(1)]
        yield Example(image, _convert_to_fractions(valid_boxes[:, [1, 0, 3, 2]], image))


def _read_sacd(directory: Path, split: str) -> Iterator[Example]:
    for name in _read_json(directory / f"{split}.json")["jsons"]:
        row, stem = _read_json(directory / name), Path(name).stem
        image = directory / "images" / f"{stem.rpartition('_')[0]}.jpg"
        yield Example(
            image,
            _convert_to_fractions([row["best_box"][0], *row["crop_box"]], image),
            mask=directory / "masks" / f"{stem}.jpg",
            subject=_convert_to_fractions(
                _convert_xywh_to_corners(json.loads(row["mask_box"])), image
            )[0],
        )


def _read_gaicd(directory: Path, split: str) -> Iterator[Example]:
    for image in sorted((directory / "images" / split).glob("[!.]*.jpg")):
        rows = np.loadtxt(directory / "annotations" / f"{image.stem}.txt", np.float32, ndmin=2)
        rows = rows[rows[:, 4] != _GAICD_UNRATED_SCORE]
        boxes, ratings = _convert_to_fractions(rows[:, [1, 0, 3, 2]], image), rows[:, 4]
        yield Example(image, boxes[ratings == ratings.max()], rated_boxes=boxes, ratings=ratings)


def _read_gencrop(directory: Path, split: str) -> Iterator[Example]:
    """Read one of GenCrop's sets, with any photos that exist as ``images/HASH.jpg``."""
    rows = json.loads(gzip.decompress((directory / "testeval_sha256.json.gz").read_bytes()))
    for name, row in rows.items() if split == "test" else ():
        image = directory / "images" / f"{name}.jpg"
        if row["subject_xywh"] is not None:
            yield Example(
                image if image.exists() else None,
                _convert_xywh_to_corners(row["crop_xywh"]).clip(0, 1),
                mask=row["subject_mask"],
                subject=_convert_xywh_to_corners(row["subject_xywh"])[0].clip(0, 1),
            )


_READERS_BY_PATTERN: dict[str, Callable[[Path, str], Iterator[Example]]] = {
    "labels.jsonl": _read_labels_jsonl,
    "cropping_*_set.json": _read_fcdb,
    "500_image_dataset.mat": _read_flms,
    "testeval_sha256.json.gz": _read_gencrop,
    "annotations/*.json": _read_sacd,
    "annotations/*.txt": _read_gaicd,
}
