"""Made-up words in several scripts, drawn on training pictures."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from anyratio.core.errors import UsageError
from anyratio.lab.subject.canvas import Canvas


def _span(first: int, last: int) -> str:
    return "".join(map(chr, range(first, last + 1)))


# Alphabet, and its share of the blocks.
_SCRIPTS = {
    "eeeettaaooiinnsshrrdlcumwfgypbvkjxqz": 0.55,
    "0123456789": 0.04,
    _span(0x430, 0x44F): 0.07,  # Cyrillic
    _span(0x3B1, 0x3C9): 0.03,  # Greek
    _span(0x627, 0x63A) + _span(0x641, 0x64A): 0.06,  # Arabic
    _span(0x5D0, 0x5EA): 0.03,  # Hebrew
    _span(0x915, 0x939): 0.05,  # Devanagari
    _span(0xE01, 0xE2E): 0.03,  # Thai
    _span(0x4E00, 0x5FFF) + _span(0x3041, 0x3093) * 20: 0.10,  # Han and kana
    _span(0xAC00, 0xD7A3): 0.04,  # Hangul
}
_FONT_SIZE = 32


def _covers(font: ImageFont.FreeTypeFont, alphabet: str) -> bool:
    missing = bytes(font.getmask("\U0010fffd"))
    return all(bytes(font.getmask(letter)) != missing for letter in (alphabet[0], alphabet[-1]))


def _decoy(rng: np.random.Generator) -> Image.Image:
    """Crisp marks that are not words: windows, railings, a flock or twigs."""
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
        reach, thickness = (5, 6) if kind == "flock" else (22, 2)
        for start in rng.uniform(0, (width, height), (width * height // 600, 2)):
            path = start + rng.normal(0, reach, (4, 2)).cumsum(0)
            draw.line(path.ravel().tolist(), 255, int(rng.integers(2, thickness + 2)))
    return Image.merge("RGB", (ink, ink, Image.new("L", ink.size)))


class Lettering:
    """Blocks of words, rendered once; red holds the ink, green its outline, blue the label."""

    def __init__(self, fonts: Path, rng: np.random.Generator, blocks: int) -> None:
        files = sorted(p for p in fonts.rglob("*") if p.suffix.lower() in {".ttf", ".otf", ".ttc"})
        loaded = [ImageFont.truetype(path, _FONT_SIZE) for path in files]
        self._blocks = []
        for alphabet, share in _SCRIPTS.items():
            able = [font for font in loaded if _covers(font, alphabet)]
            for _ in range(round(blocks * share) if able else 0):
                self._blocks.append(self._render(able[rng.integers(len(able))], alphabet, rng))
        if not self._blocks:
            raise UsageError(f"{fonts}: no usable fonts found")
        self._blocks += [_decoy(rng) for _ in range(len(self._blocks) // 4)]

    @staticmethod
    def _render(
        font: ImageFont.FreeTypeFont, alphabet: str, rng: np.random.Generator
    ) -> Image.Image:
        def word() -> str:
            return "".join(
                alphabet[i] for i in rng.integers(len(alphabet), size=rng.integers(2, 8))
            )

        case = (str.upper, str.title, str.lower)[rng.integers(3)]
        count = rng.choice([1, 1, 1, 2, 2, 3, 5])
        lines = [
            case(" ".join(word() for _ in range(rng.integers(1, count + 3)))) for _ in range(count)
        ]
        pitch, pad = int(_FONT_SIZE * rng.uniform(1.1, 1.6)), _FONT_SIZE // 2
        width = int(max(map(font.getlength, lines)))
        ink, label = (Image.new("L", (width + 2 * pad, pitch * count + 2 * pad)) for _ in range(2))
        indent, weight = rng.choice([0, 0.5]), int(rng.random() < 0.25)
        for row, line in enumerate(lines):
            at = (pad + indent * (width - font.getlength(line)), pad + (row + 0.5) * pitch)
            ImageDraw.Draw(ink).text(at, line, 255, font, anchor="lm", stroke_width=weight)
            x0, y0, x1, y1 = ImageDraw.Draw(ink).textbbox(at, line, font, anchor="lm")
            ImageDraw.Draw(label).rectangle((x0 - 4, y0 - 4, x1 + 4, y1 + 4), 255)
        outline = ink.filter(ImageFilter.BoxBlur(2)).point(lambda value: min(255, value * 3))
        return Image.merge("RGB", (ink, outline, label))

    def draw(self, canvas: Canvas, rng: np.random.Generator) -> None:
        """Add one block as a caption, a sign or a decoy, clear of faces and other words."""
        block = self._blocks[rng.integers(len(self._blocks))]
        side = canvas.side
        scale = np.exp(rng.uniform(np.log(5.5), np.log(side / 4))) / _FONT_SIZE
        scale = min(scale, 1.05 * side / max(block.size))
        size = (np.array(block.size) * scale * rng.uniform(0.75, 1.2, 2)).astype(int).clip(min=2)
        block = block.resize((size[0], size[1]), Image.Resampling.BILINEAR)
        if rng.random() < 0.3:  # a sign in a photo is softer than a caption
            block = block.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.8)))
        if rng.random() < 0.25:
            angle = 90 if rng.random() < 0.15 else rng.normal(0, 12)
            block = block.rotate(angle, Image.Resampling.BILINEAR, expand=True)
        layers = np.asarray(block)[:side, :side]
        height, width = layers.shape[:2]
        x, y = rng.integers(side - width + 1), rng.integers(side - height + 1)
        area = np.s_[y : y + height, x : x + width]
        corners = canvas.faces * side
        on_face = ((corners[:, :2] < (x + width, y + height)) & (corners[:, 2:] > (x, y))).all(1)
        if on_face.any() or canvas.text[area].any():
            return

        pixels = canvas.pixels[area].astype(np.float32)
        backing = rng.choice(["none", "glow", "outline", "plate"], p=[0.5, 0.15, 0.17, 0.18])
        if backing == "glow":
            halo = Image.fromarray(layers[..., 1]).filter(
                ImageFilter.GaussianBlur(4 * float(scale))
            )
            pixels *= 1 - 0.5 * layers[..., 2:] / np.float32(255) * rng.random()
            cover = np.asarray(halo)[..., None] / np.float32(255)
            pixels += cover * (rng.permutation([255, rng.uniform(0, 160), 20]) - pixels)
        elif backing != "none":
            cover = layers[..., 1 if backing == "outline" else 2, None] / np.float32(255)
            pixels += cover * (rng.uniform(0, 255, 3) - pixels)
        behind = pixels[layers[..., 0] >= layers[..., 0].max() / 2].mean()
        colour = rng.uniform(0, 255, 3)
        if rng.random() < 0.4 or abs(colour.mean() - behind) < 60:
            colour = colour * 0.15 + (0 if behind > 128 and backing != "glow" else 216)
        canvas.pixels[area] = pixels + layers[..., :1] / np.float32(255) * (colour - pixels)
        canvas.text[area] = layers[..., 2]
