"""Lay pictures out in rows, for looking at."""

from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont

from anyratio.image_io.color_management import flatten_alpha
from anyratio.imageops.resize import resize_image

Captioned = tuple[Image.Image, str]

_GAP, _GROUP_GAP, _CAPTION = 4, 16, 20


def contact_sheet(groups: Iterable[Sequence[Captioned]], height: int, width: int) -> Image.Image:
    """Scale every picture to ``height`` and fill rows of ``width``, never splitting a group."""
    placed = []
    x = y = right = 0
    for group in groups:
        tiles = [
            resize_image(
                flatten_alpha(picture),
                (max(1, round(picture.width * height / picture.height)), height),
            )
            for picture, _ in group
        ]
        if x and x + sum(tile.width + _GAP for tile in tiles) - _GAP > width:
            x, y = 0, y + height + _CAPTION
        for tile, (_, caption) in zip(tiles, group, strict=True):
            placed.append((tile, caption, x, y))
            right = max(right, x + tile.width)
            x += tile.width + _GAP
        x += _GROUP_GAP
    sheet = Image.new("RGB", (max(1, right), y + height + _CAPTION), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for tile, caption, x, y in placed:
        sheet.paste(tile, (x, y))
        draw.text((x, y + height + 2), caption, "#333", font)
    return sheet
