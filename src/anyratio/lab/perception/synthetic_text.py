"""Overlays of random words in ten scripts: captions, signs, watermarks, and non-text decoys."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from anyratio.core.errors import UsageError


def _list_characters(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


_LATIN = "eeeettaaooiinnsshrrdlcumwfgypbvkjxqz"
_ALPHABET_WEIGHTS = {
    _LATIN: 0.55,
    "0123456789": 0.04,
    _list_characters(0x430, 0x44F): 0.07,  # Cyrillic
    _list_characters(0x3B1, 0x3C9): 0.03,  # Greek
    _list_characters(0x627, 0x63A) + _list_characters(0x641, 0x64A): 0.06,  # Arabic
    _list_characters(0x5D0, 0x5EA): 0.03,  # Hebrew
    _list_characters(0x915, 0x939): 0.05,  # Devanagari
    _list_characters(0xE01, 0xE2E): 0.03,  # Thai
    _list_characters(0x4E00, 0x5FFF) + _list_characters(0x3041, 0x3093) * 20: 0.10,  # Han, kana
    _list_characters(0xAC00, 0xD7A3): 0.04,  # Hangul
}
_FONT_SIZE = 32


def _has_glyphs(font: ImageFont.FreeTypeFont, alphabet: str) -> bool:
    missing = bytes(font.getmask("\U0010fffd"))
    return all(bytes(font.getmask(letter)) != missing for letter in (alphabet[0], alphabet[-1]))


def _make_word(alphabet: str, rng: np.random.Generator) -> str:
    return "".join(alphabet[i] for i in rng.integers(len(alphabet), size=rng.integers(2, 8)))


def _render_lines(
    lines: list[str], font: ImageFont.FreeTypeFont, rng: np.random.Generator
) -> Image.Image:
    """Return an RGB image whose channels are the ink, its outline and the lines' boxes."""
    pitch, padding = int(_FONT_SIZE * rng.uniform(1.1, 1.6)), _FONT_SIZE // 3
    width = int(max(map(font.getlength, lines)))
    size = width + 2 * padding, pitch * len(lines) + 2 * padding
    ink, label = Image.new("L", size), Image.new("L", size)
    indent, stroke_width = rng.choice([0, 0.5]), int(rng.random() < 0.25)
    for row, line in enumerate(lines):
        origin = (padding + indent * (width - font.getlength(line)), padding + (row + 0.5) * pitch)
        ImageDraw.Draw(ink).text(origin, line, 255, font, anchor="lm", stroke_width=stroke_width)
        x0, y0, x1, y1 = ImageDraw.Draw(ink).textbbox(origin, line, font, anchor="lm")
        ImageDraw.Draw(label).rectangle((x0 - 4, y0 - 4, x1 + 4, y1 + 4), 255)
    outline = ink.filter(ImageFilter.BoxBlur(2)).point(lambda value: min(255, value * 3))
    return Image.merge("RGB", (ink, outline, label))


def _render_decoy(rng: np.random.Generator) -> Image.Image:
    """Return sharp marks that are not text: windows, railings, a flock or twigs."""
    width, height = int(rng.integers(120, 400)), int(rng.integers(40, 260))
    ink = Image.new("L", (width, height))
    draw, kind = ImageDraw.Draw(ink), rng.choice(["windows", "railings", "flock", "twigs"])
    if kind in {"windows", "railings"}:
        pitch = rng.uniform(8, 36), rng.uniform(16, 50) if kind == "windows" else height
        size = np.multiply(pitch, rng.uniform(0.25, 0.8, 2))
        for x in np.arange(0, width, pitch[0]):
            for y in np.arange(0, height, pitch[1]):
                draw.rectangle((x, y, x + size[0], y + size[1]), int(rng.integers(90, 256)))
    else:
        step, thickness = (5, 6) if kind == "flock" else (22, 2)
        for start in rng.uniform(0, (width, height), (width * height // 600, 2)):
            path = start + rng.normal(0, step, (4, 2)).cumsum(0)
            draw.line(path.ravel().tolist(), 255, int(rng.integers(2, thickness + 2)))
    return Image.merge("RGB", (ink, ink, Image.new("L", ink.size)))


def _transform_block(
    block: Image.Image, scale: float, angle: float, side: int, rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Resize and rotate a block to fit ``side``, and return its ``(3, H, W)`` channels."""
    scale = min(scale, 1.05 * side / max(block.size))
    size = (np.array(block.size) * scale * rng.uniform(0.7, 1.25, 2)).astype(int).clip(min=2)
    block = block.resize((size[0], size[1]), Image.Resampling.BILINEAR)
    block = block.rotate(angle, Image.Resampling.BILINEAR, expand=True)
    return np.asarray(block)[:side, :side].transpose(2, 0, 1)


def _paste_block(
    overlay: NDArray[np.uint8], block: NDArray[np.uint8], position: list[float]
) -> None:
    """Paste at ``position``, a fraction of the free space on each axis, unless that is occupied."""
    y, x = np.rint(np.subtract(overlay.shape[1:], block.shape[1:]) * position).astype(int)
    region = overlay[: len(block), y : y + block.shape[1], x : x + block.shape[2]]
    if not region.any():
        region[:] = block


class OverlayRenderer:
    """Renders ``(4, side, side)`` overlays: ink and backing opacity, text and watermark labels."""

    def __init__(self, font_directory: Path, side: int) -> None:
        suffixes = {".ttf", ".otf", ".ttc"}
        paths = sorted(p for p in font_directory.rglob("*") if p.suffix.lower() in suffixes)
        fonts = [ImageFont.truetype(path, _FONT_SIZE) for path in paths]
        self._side = side
        self._fonts = {
            alphabet: usable
            for alphabet in _ALPHABET_WEIGHTS
            if (usable := [font for font in fonts if _has_glyphs(font, alphabet)])
        }
        if not self._fonts:
            raise UsageError(f"{font_directory}: no usable fonts found")

    def render(self, seed: int) -> NDArray[np.uint8]:
        """Return the overlay for ``seed``."""
        rng, overlay = np.random.default_rng(seed), np.zeros((4, self._side, self._side), np.uint8)
        if has_watermark := rng.random() < 0.45:
            self._add_watermark(overlay, rng)
        for _ in range(int(rng.random() < 0.2) if has_watermark else rng.choice([1, 1, 2, 3])):
            self._add_caption(overlay, rng)
        return overlay

    def _render_words(
        self, line_count: int, rng: np.random.Generator, template: str = "{}"
    ) -> Image.Image:
        weights = np.array([_ALPHABET_WEIGHTS[alphabet] for alphabet in self._fonts])
        alphabet = list(self._fonts)[rng.choice(len(weights), p=weights / weights.sum())]
        case = (str.upper, str.title, str.lower)[rng.integers(3)]
        lines = [
            case(" ".join(_make_word(alphabet, rng) for _ in range(word_count)))
            for word_count in rng.integers(1, line_count + 3, line_count)
        ]
        if alphabet == _LATIN:
            lines[0] = template.format(lines[0])
        fonts = self._fonts[alphabet]
        return _render_lines(lines, fonts[rng.integers(len(fonts))], rng)

    def _add_caption(self, overlay: NDArray[np.uint8], rng: np.random.Generator) -> None:
        line_count = rng.choice([1, 1, 1, 2, 2, 3, 5])
        block = _render_decoy(rng) if rng.random() < 0.2 else self._render_words(line_count, rng)
        font_size = self._side * np.exp(rng.uniform(np.log(0.025), np.log(0.25)))
        angle = rng.choice([0, rng.normal(0, 12), 90], p=[0.75, 0.21, 0.04])
        ink, outline, label = _transform_block(
            block, font_size / _FONT_SIZE, angle, self._side, rng
        )
        backing = (0 * ink, 0 * ink, 0 * ink, outline, label, label // 2)[rng.integers(6)]
        position = rng.random(2)
        if font_size < 0.06 * self._side and line_count == 1:  # in a corner it is a watermark
            position[1] = rng.uniform(0.25, 0.75)
        _paste_block(overlay, np.stack([ink, backing, label]), position.tolist())

    def _add_watermark(self, overlay: NDArray[np.uint8], rng: np.random.Generator) -> None:
        template = rng.choice(["{}", "{}", "© {}", "© {} 2019", "{} Photography", "www.{}.com"])
        block = self._render_words(rng.choice([1, 1, 1, 2]), rng, template)
        if rng.random() < 0.25:  # a logo to the left of the words
            side = block.height
            words, block = block, Image.new("RGB", (block.width + side, side))
            block.paste(words, (side, 0))
            draw = ImageDraw.Draw(block)
            draw.rectangle((0, 0, side, side), (0, 0, 255))
            circle = (side / 2, side / 2, side / 2)
            draw.regular_polygon(circle, int(rng.choice([3, 4, 6, 30])), 0, "white")
            draw.regular_polygon((*circle[:2], side / 4), int(rng.integers(3, 9)), 0, "blue")
        if in_corner := rng.random() < 0.8:
            scale = min(
                self._side * rng.uniform(0.022, 0.075) / _FONT_SIZE, 0.4 * self._side / block.width
            )
            opacity, angle = min(1, rng.uniform(0.4, 1.3)), rng.choice([0, 90], p=[0.95, 0.05])
            inset = rng.uniform(0, 0.07, 2)
            positions = [np.where(rng.random(2) < (0.8, 0.6), 1 - inset, inset).tolist()]
        else:
            is_tiled = rng.random() < 0.4
            scale = self._side * (0.25 if is_tiled else rng.uniform(0.3, 0.9)) / block.width
            opacity, angle = rng.uniform(0.2, 0.5), rng.choice([0, 0, 30, -30])
            tiles = [[y, x] for y in (0.05, 0.5, 0.95) for x in (0.0, 0.5, 1.0)]
            positions = tiles if is_tiled else [[rng.uniform(0.3, 0.95), 0.5]]
        ink, outline, label = _transform_block(block, scale, angle, self._side, rng)
        shadow = outline * 0.5 * opacity * (in_corner and rng.random() < 0.3)
        channels = np.stack([ink * opacity, shadow, label, label]).astype(np.uint8)
        for position in positions:
            _paste_block(overlay, channels, position)
