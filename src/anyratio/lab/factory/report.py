"""What the factory made and what each filter rejected, in words and as a contact sheet."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from PIL import Image, ImageDraw

from anyratio.lab.contact_sheet import Captioned, contact_sheet
from anyratio.lab.factory.dataset import FILTERS, Canvas, PhotoRecord, by_photo
from anyratio.lab.factory.splits import SPLITS

_KEPT_SHOWN, _REJECTED_SHOWN = 24, 8
_TILE, _WIDTH = 220, 1900


def summary(records: Sequence[PhotoRecord], scored: Collection[str]) -> Iterator[str]:
    """``scored`` holds the digests of the canvases that the quality classifier has seen."""
    canvases = [canvas for record in records for canvas in record.canvases]
    kept = [canvas for canvas in canvases if not canvas.rejected]
    photos = f"{_photos(kept)} of {len(records)} photos"
    yield f"Kept {len(kept)} of {len(canvases)} canvases, from {photos}."
    for name in sorted({canvas.subject_class for canvas in kept}):
        counts = (
            f"{_photos([c for c in kept if (c.subject_class, c.split) == (name, split)])} {split}"
            for split in SPLITS
        )
        yield f"  class {name}: {', '.join(counts)} photos"
    for name in FILTERS:
        judged, unit = (records, "photos") if name == "subject" else (canvases, "canvases")
        reasons = Counter(item.rejected[name] for item in judged if name in item.rejected)
        yield f"The {name} filter rejected {reasons.total()} {unit}."
        yield from (f"  {count}: {reason}" for reason, count in reasons.most_common())
    if unscored := sum(canvas.digest not in scored for canvas in canvases):
        yield f"  It has not seen {unscored}: pass --quality to have them judged."


def sheet(records: Sequence[PhotoRecord]) -> Image.Image:
    """Kept canvases, then some that each filter rejected. The label is green, the subject red."""
    canvases = [canvas for record in records for canvas in record.canvases]
    shown = _one_each([canvas for canvas in canvases if not canvas.rejected])[:_KEPT_SHOWN]
    for name in FILTERS:
        shown += _one_each([c for c in canvases if name in c.rejected])[:_REJECTED_SHOWN]
    return contact_sheet(([_tile(canvas)] for canvas in shown), _TILE, _WIDTH)


def _photos(canvases: Sequence[Canvas]) -> int:
    return len(by_photo(canvases))


def _one_each(canvases: Sequence[Canvas]) -> list[Canvas]:
    return [group[0] for group in by_photo(canvases)]


def _tile(canvas: Canvas) -> Captioned:
    side = max(canvas.size)
    tile = Image.new("RGB", (side, side), "white")
    with Image.open(canvas.image) as picture:
        tile.paste(picture)
    for box, colour in ((canvas.subject, "red"), (canvas.label, "lime")):
        if box:
            ImageDraw.Draw(tile).rectangle(box.inset(0, 0, 1, 1), outline=colour, width=2)
    return tile, next(iter(canvas.rejected.values()), f"{canvas.subject_class}, {canvas.split}")
