"""Lay out captioned images in rows."""

from collections.abc import Iterable, Sequence

from PIL import Image, ImageDraw, ImageFont

from anyratio.imageops.alpha import flatten_alpha
from anyratio.imageops.resize import resize_image

CaptionedImage = tuple[Image.Image, str]

_TILE_GAP_PIXELS, _GROUP_GAP_PIXELS, _CAPTION_HEIGHT_PIXELS = 4, 16, 20


def draw_contact_sheet(
    groups: Iterable[Sequence[CaptionedImage]], height: int, width: int
) -> Image.Image:
    """Return an RGB image of all groups, wrapped into rows.

    Args:
        groups: Captioned images. A group is never split across rows.
        height: Of every tile, in pixels.
        width: At which rows wrap, in pixels.
    """
    positioned_tiles = []
    x = y = right = 0
    for group in groups:
        tiles = [
            resize_image(
                flatten_alpha(image),
                (max(1, round(image.width * height / image.height)), height),
            )
            for image, _ in group
        ]
        if (
            x
            and x + sum(tile.width + _TILE_GAP_PIXELS for tile in tiles) - _TILE_GAP_PIXELS > width
        ):
            x, y = 0, y + height + _CAPTION_HEIGHT_PIXELS
        for tile, (_, caption) in zip(tiles, group, strict=True):
            positioned_tiles.append((tile, caption, x, y))
            right = max(right, x + tile.width)
            x += tile.width + _TILE_GAP_PIXELS
        x += _GROUP_GAP_PIXELS
    sheet = Image.new("RGB", (max(1, right), y + height + _CAPTION_HEIGHT_PIXELS), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for tile, caption, x, y in positioned_tiles:
        sheet.paste(tile, (x, y))
        draw.text((x, y + height + 2), caption, "#333", font)
    return sheet
