"""The factory's training set on disk, and reading it. It can be read while it grows.

``dataset.json`` holds the recipe. Each photo has ``NAME.canvases.json``, written after the
``NAME_K.jpg`` and ``NAME_K.mask.png`` that it describes. ``quality.json`` holds the quality
classifier's scores, if it has been run.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.core.geometry import Box, Size
from anyratio.lab.factory.splits import SPLITS, keep_duplicates_together

DATASET_VERSION = 1
RECIPE_NAME = "dataset.json"
QUALITY_NAME = "quality.json"
SHEET_NAME = "contact-sheet.jpg"
RECORD_ENDING = ".canvases.json"
FILTERS = ("subject", "extra-subject", "quality")
ANY_SUBJECT = "any"  # the class of a subject that no detector named
WORST_QUALITY = 0.5  # the chance of being bad above which a canvas is rejected


@dataclass(frozen=True)
class Canvas:
    """One outpainting. Boxes are in its pixels."""

    image: Path
    mask: Path  # a grey PNG of the same size: 255 on the subject
    size: Size
    label: Box  # the photo's own frame
    subject: Box | None
    photo: str  # the same for every canvas of one photo, and for no other
    source: str  # the photo's file name
    subject_class: str
    split: str
    rejected: dict[str, str]  # the reason that each rejecting filter gave; empty if none did
    digest: str  # of the image file


@dataclass(frozen=True)
class PhotoRecord:
    source: str
    split: str
    rejected: dict[str, str]  # by the subject filter
    caption: str
    canvases: list[Canvas]


def file_endings(index: int) -> tuple[str, str]:
    """What follows the photo's name in the names of a canvas and its mask."""
    return f"_{index}.jpg", f"_{index}.mask.png"


def read_canvases(
    folder: Path,
    split: str | None = None,
    *,
    filters: Collection[str] = FILTERS,
    classes: Collection[str] | None = None,
    photos: int | None = None,
) -> list[Canvas]:
    """The canvases that none of ``filters`` rejected, from at most ``photos`` photos.

    A smaller ``photos`` gives a subset of a larger one, drawn evenly from all subfolders.
    """
    for name, given, known in (("split", [split or "train"], SPLITS), ("filter", filters, FILTERS)):
        if unknown := sorted(set(given) - set(known)):
            raise UsageError(f"unknown {name} {unknown[0]!r}; choose from {', '.join(known)}")
    kept = [
        canvas
        for record in read_records(folder)
        for canvas in record.canvases
        if split in {None, canvas.split}
        and canvas.rejected.keys().isdisjoint(filters)
        and (classes is None or canvas.subject_class in classes)
    ]
    return [canvas for group in by_photo(kept)[:photos] for canvas in group]


def by_photo(canvases: Iterable[Canvas]) -> list[list[Canvas]]:
    """Each photo's canvases together: an epoch takes one from each."""
    groups: defaultdict[str, list[Canvas]] = defaultdict(list)
    for canvas in canvases:
        groups[canvas.photo].append(canvas)
    return list(groups.values())


def read_recipe(folder: Path) -> dict[str, Any]:
    if not (folder / RECIPE_NAME).is_file():
        raise UsageError(f"{folder}: not a training set; make one with 'anyratio lab factory'")
    return _read_table(folder / RECIPE_NAME, "recipe")


def read_quality(folder: Path) -> dict[str, float]:
    """Each scored canvas's chance of being bad, by its digest."""
    path = folder / QUALITY_NAME
    return _read_table(path, "bad") if path.is_file() else {}


def record_files(folder: Path) -> Iterator[Path]:
    return folder.rglob(f"[!.]*{RECORD_ENDING}")


def read_records(folder: Path) -> list[PhotoRecord]:
    """Every finished photo once, the rejected ones too, in an order that ignores their names."""
    read_recipe(folder)
    quality = read_quality(folder)
    unique: dict[str, tuple[int, PhotoRecord]] = {}
    for path in sorted(record_files(folder)):
        photo, fingerprint, record = _read_record(path, quality)
        unique.setdefault(photo, (fingerprint, record))
    found = [unique[photo] for photo in sorted(unique)]
    splits = keep_duplicates_together(
        [record.split for _, record in found], [fingerprint for fingerprint, _ in found]
    )
    return [
        replace(record, split=split, canvases=[replace(c, split=split) for c in record.canvases])
        for (_, record), split in zip(found, splits, strict=True)
    ]


def _read_table(path: Path, key: str) -> dict[str, Any]:
    with serialization.open_document(
        f"training set file ({path})", path.read_bytes(), DATASET_VERSION
    ) as data:
        return dict(data[key])


def _read_record(path: Path, quality: dict[str, float]) -> tuple[str, int, PhotoRecord]:
    stem = path.name.removesuffix(RECORD_ENDING)
    with serialization.open_document(
        f"training set file ({path})", path.read_bytes(), DATASET_VERSION
    ) as data:
        SPLITS.index(data["split"])
        canvases = []
        for index, entry in enumerate(data["canvases"]):
            image, mask = (path.with_name(stem + ending) for ending in file_endings(index))
            width, height = serialization.parse_integers(entry["size"])
            rejected = data["rejected"] | entry["rejected"]
            if quality.get(entry["digest"], 0) > WORST_QUALITY:
                rejected["quality"] = "looks badly painted"
            canvases.append(
                Canvas(
                    image=image,
                    mask=mask,
                    size=(width, height),
                    label=Box(*serialization.parse_integers(entry["label"])),
                    subject=entry["subject"]
                    and Box(*serialization.parse_integers(entry["subject"])),
                    photo=data["photo"],
                    source=data["source"],
                    subject_class=data["class"],
                    split=data["split"],
                    rejected=rejected,
                    digest=entry["digest"],
                )
            )
        record = PhotoRecord(
            data["source"], data["split"], data["rejected"], data["caption"], canvases
        )
        return data["photo"], int(data["fingerprint"], 16), record
