"""Write the folder that raters get, and the key beside it."""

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
from anyratio.imageops.resize import resize_image
from anyratio.lab.rating.criteria import rubric_named
from anyratio.lab.rating.matching import Comparison, match
from anyratio.lab.rating.records import VERSION, Item, Key, picture_name

LONG_SIDE = 1024  # of every picture: a result's own size would give its method away
BACKDROP = (128, 128, 128)  # behind transparent pixels; the page's grey


@dataclass(frozen=True)
class Sheet:
    page: Path  # raters get the folder that holds it
    key: Path
    items: int
    left_out: list[str]  # each photo and target that some method lacks, with the reason


def write_sheet(
    originals: Path, methods: dict[str, Path], out: Path, criteria: str, seed: int
) -> Sheet:
    """Write ``out/sheet/`` for raters and ``out/key.json`` for `tally`, replacing neither.

    ``methods`` maps each name to its folder of results. ``criteria`` is "prunerepaint" or
    "gencrop". Whoever knows ``seed`` and the inputs can work out the order.
    """
    rubric = rubric_named(criteria)
    if not methods:
        raise UsageError("a rating sheet needs at least one method")
    folder, key_path = out / "sheet", out / "key.json"
    for path in (key_path, folder):
        if path.exists():
            raise UsageError(f"{path} exists, and answers may depend on it; choose another folder")
    comparisons, left_out = match(originals, methods)
    if not comparisons:
        reason = left_out[0] if left_out else "it holds no pictures"
        raise UsageError(f"no photo in {originals} has a result from every method ({reason})")

    shuffler = random.Random(seed)
    shuffler.shuffle(comparisons)
    items = [
        Item(each.photo, each.target, shuffler.sample(sorted(methods), len(methods)))
        for each in comparisons
    ]
    try:
        out.mkdir(parents=True, exist_ok=True)
        # Built aside, so that one unreadable picture leaves nothing in the way of the next try.
        with TemporaryDirectory(prefix=".", dir=out) as scratch:
            draft = Path(scratch) / folder.name
            pictures_digest = _write_pictures(draft / "pictures", comparisons, items)
            fingerprint = hashlib.sha256(ascii((pictures_digest, criteria, items)).encode())
            key = Key(fingerprint.hexdigest()[:16], criteria, seed, list(methods), items)
            (draft / "index.html").write_text(_page(key, asdict(rubric)), encoding="utf-8")
            with key_path.open("x", encoding="utf-8") as key_file:
                key_file.write(key.to_json())
            draft.rename(folder)
    except OSError as error:
        raise OutputError(f"cannot write the sheet in {out}: {error.strerror}") from error
    return Sheet(folder / "index.html", key_path, len(items), left_out)


def _write_pictures(folder: Path, comparisons: list[Comparison], items: list[Item]) -> str:
    """Write in page order, so that file times tell nothing either. Returns a digest of them all."""
    folder.mkdir(parents=True)
    digest = hashlib.sha256()
    for number, (comparison, item) in enumerate(zip(comparisons, items, strict=True), 1):
        sources = [comparison.original, *(comparison.results[method] for method in item.order)]
        for position, source in enumerate(sources):
            copy = folder / f"{picture_name(number, position)}.jpg"
            _write_blind_copy(source, copy)
            digest.update(copy.read_bytes())
    return digest.hexdigest()


def _write_blind_copy(source: Path, copy: Path) -> None:
    """Upright sRGB pixels alone, in one size and format."""
    photo = Photo(source)
    scale = LONG_SIDE / max(photo.size)
    width, height = (max(1, round(side * scale)) for side in photo.size)
    picture = color_management.flatten_alpha(
        resize_image(photo.decode(scale), (width, height)), BACKDROP
    )
    picture = color_management.convert_profile(picture, photo.metadata.profile, to_srgb=True)
    picture.save(copy, quality=95, subsampling=0)


def _page(key: Key, rubric: dict[str, Any]) -> str:
    items = [
        {
            "title": f"{item.photo} {item.target}".strip(),
            "pictures": [picture_name(number, n) for n in range(len(item.order) + 1)],
        }
        for number, item in enumerate(key.items, 1)
    ]
    data = json.dumps({"version": VERSION, "sheet": key.sheet, "rubric": rubric, "items": items})
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    # With no "<" left in it, a file name cannot end the element that holds the data.
    return template.replace("{{data}}", data.replace("<", "\\u003c"))
