"""Write the raters' directory and the key that unblinds it."""

import hashlib
import json
import random
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from anyratio.core.errors import OutputError, UsageError
from anyratio.image_io import color_management
from anyratio.image_io.source import Photo
from anyratio.imageops.alpha import flatten_alpha
from anyratio.imageops.resize import resize_image
from anyratio.lab.rating.criteria import get_rubric
from anyratio.lab.rating.matching import Comparison, match_results
from anyratio.lab.rating.records import VERSION, Item, Key, format_image_name

LONG_SIDE = 1024  # of every image: a result's own size could reveal its method
BACKGROUND_COLOR = (128, 128, 128)  # behind transparent pixels; the page's gray


@dataclass(frozen=True)
class Sheet:
    page: Path  # raters get its parent directory
    key: Path
    items: int
    left_out: list[str]  # each photo and target that some method lacks, with the reason


def write_sheet(
    originals: Path, methods: dict[str, Path], output_directory: Path, criteria: str, seed: int
) -> Sheet:
    """Write ``sheet/`` for raters and ``key.json`` for ``tally``, overwriting neither.

    Args:
        originals: The directory of source photos.
        methods: Each method's directory of results, by name.
        output_directory: Created if missing.
        criteria: "prunerepaint" or "gencrop".
        seed: Of the shuffle. With the inputs, it reveals the order.

    Raises:
        UsageError: An output exists, ``criteria`` is unknown, or no photo has every result.
        PhotoError: An image cannot be decoded.
        OutputError: The sheet cannot be written.
    """
    rubric = get_rubric(criteria)
    if not methods:
        raise UsageError("a rating sheet needs at least one method")
    directory, key_path = output_directory / "sheet", output_directory / "key.json"
    for path in (key_path, directory):
        if path.exists():
            raise UsageError(
                f"{path} exists, and answers may depend on it; choose another directory"
            )
    comparisons, left_out = match_results(originals, methods)
    if not comparisons:
        reason = left_out[0] if left_out else "it holds no images"
        raise UsageError(f"no photo in {originals} has a result from every method ({reason})")

    rng = random.Random(seed)
    rng.shuffle(comparisons)
    items = [
        Item(comparison.photo, comparison.target, rng.sample(sorted(methods), len(methods)))
        for comparison in comparisons
    ]
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        # Staged, so that an unreadable image leaves no partial output to block a retry.
        with TemporaryDirectory(prefix=".", dir=output_directory) as temporary_directory:
            staging_directory = Path(temporary_directory) / directory.name
            images_digest = _write_images(staging_directory / "images", comparisons, items)
            fingerprint = hashlib.sha256(ascii((images_digest, criteria, items)).encode())
            key = Key(fingerprint.hexdigest()[:16], criteria, seed, list(methods), items)
            (staging_directory / "index.html").write_text(
                _render_page(key, asdict(rubric)), encoding="utf-8"
            )
            with key_path.open("x", encoding="utf-8") as key_file:
                key_file.write(key.to_json())
            staging_directory.rename(directory)
    except OSError as error:
        raise OutputError(
            f"cannot write the sheet in {output_directory}: {error.strerror}"
        ) from error
    return Sheet(directory / "index.html", key_path, len(items), left_out)


def _write_images(directory: Path, comparisons: list[Comparison], items: list[Item]) -> str:
    """Write images in page order, so that file times reveal nothing. Return their digest."""
    directory.mkdir(parents=True)
    digest = hashlib.sha256()
    for number, (comparison, item) in enumerate(zip(comparisons, items, strict=True), 1):
        sources = [comparison.original, *(comparison.results[method] for method in item.order)]
        for position, source in enumerate(sources):
            output_path = directory / f"{format_image_name(number, position)}.jpg"
            _write_blind_copy(source, output_path)
            digest.update(output_path.read_bytes())
    return digest.hexdigest()


def _write_blind_copy(source: Path, output_path: Path) -> None:
    """Write upright sRGB pixels without metadata, in a uniform size and format."""
    photo = Photo(source)
    scale = LONG_SIDE / max(photo.size)
    width, height = (max(1, round(side * scale)) for side in photo.size)
    image = flatten_alpha(resize_image(photo.decode(scale), (width, height)), BACKGROUND_COLOR)
    image = color_management.convert_profile(image, photo.metadata.profile, to_srgb=True)
    image.save(output_path, quality=95, subsampling=0)


def _render_page(key: Key, rubric: dict[str, Any]) -> str:
    items = [
        {
            "title": f"{item.photo} {item.target}".strip(),
            "images": [format_image_name(number, n) for n in range(len(item.order) + 1)],
        }
        for number, item in enumerate(key.items, 1)
    ]
    data = json.dumps({"version": VERSION, "sheet": key.sheet, "rubric": rubric, "items": items})
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # With no "<" left in it, a file name cannot end the element that holds the data.
    return template.replace("{{data}}", data.replace("<", "\\u003c"))
