"""Summarize a training set and its rejections, as text and as a contact sheet."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from PIL import Image, ImageDraw

from anyratio.lab.contact_sheet import CaptionedImage, draw_contact_sheet
from anyratio.lab.factory.dataset import FILTERS, Canvas, PhotoRecord, group_by_photo
from anyratio.lab.factory.splits import SPLITS

_MAX_KEPT_TILES, _MAX_REJECTED_TILES = 24, 8
_TILE_HEIGHT, _SHEET_WIDTH = 220, 1900


def iter_summary_lines(
    records: Sequence[PhotoRecord], scored_digests: Collection[str]
) -> Iterator[str]:
    """Yield counts per class, split and filter. ``scored_digests`` have a quality score."""
    canvases = [canvas for record in records for canvas in record.canvases]
    kept = [canvas for canvas in canvases if not canvas.rejected]
    photos = f"{_count_photos(kept)} of {len(records)} photos"
    yield f"Kept {len(kept)} of {len(canvases)} canvases, from {photos}."
    for name in sorted({canvas.subject_class for canvas in kept}):
        members = [canvas for canvas in kept if canvas.subject_class == name]
        counts = (
            f"{_count_photos([c for c in members if c.split == split])} {split}" for split in SPLITS
        )
        yield f"  class {name}: {', '.join(counts)} photos"
    for name in FILTERS:
        items, unit = (records, "photos") if name == "subject" else (canvases, "canvases")
        reasons = Counter(item.rejected[name] for item in items if name in item.rejected)
        yield f"The {name} filter rejected {reasons.total()} {unit}."
        yield from (f"  {count}: {reason}" for reason, count in reasons.most_common())
    if unscored_count := sum(canvas.digest not in scored_digests for canvas in canvases):
        yield f"  {unscored_count} canvases have no score: pass --quality."


def draw_sheet(records: Sequence[PhotoRecord]) -> Image.Image:
    """Draw kept canvases, then some that each filter rejected: label in green, subject in red."""
    canvases = [canvas for record in records for canvas in record.canvases]
    selected = _select_one_per_photo([canvas for canvas in canvases if not canvas.rejected])[
        :_MAX_KEPT_TILES
    ]
    for name in FILTERS:
        selected += _select_one_per_photo([c for c in canvases if name in c.rejected])[
            :_MAX_REJECTED_TILES
        ]
    return draw_contact_sheet(
        ([_draw_tile(canvas)] for canvas in selected), _TILE_HEIGHT, _SHEET_WIDTH
    )


def _count_photos(canvases: Sequence[Canvas]) -> int:
    return len(group_by_photo(canvases))


def _select_one_per_photo(canvases: Sequence[Canvas]) -> list[Canvas]:
    return [group[0] for group in group_by_photo(canvases)]


def _draw_tile(canvas: Canvas) -> CaptionedImage:
    side = max(canvas.size)
    tile = Image.new("RGB", (side, side), "white")
    with Image.open(canvas.image) as image:
        tile.paste(image)
    for box, color in ((canvas.subject, "red"), (canvas.label, "lime")):
        if box:
            ImageDraw.Draw(tile).rectangle(box.inset(0, 0, 1, 1), outline=color, width=2)
    return tile, next(iter(canvas.rejected.values()), f"{canvas.subject_class}, {canvas.split}")
