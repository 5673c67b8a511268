"""The mix of training pictures, and the augmentation that widens it past its sources."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from anyratio.lab.subject.canvas import Canvas, Window, random_window, tile
from anyratio.lab.subject.corpus import Example
from anyratio.lab.subject.lettering import Lettering
from anyratio.lab.subject.losses import face_targets
from anyratio.lab.subject.network import FACE_STRIDE

_RECIPES = {
    "labelled": 0.60,
    "taught": 0.125,
    "nature": 0.025,
    "group": 0.09,
    "pair": 0.04,
    "cut-outs": 0.05,
    "empty": 0.07,
}


_WORDLESS_WEIGHT = {"taught": 0.0, "group": 0.2, "nature": 2.0, "empty": 1.5}


def _background_window(example: Example) -> Window | None:
    """The largest strip beside the subject, if it is big enough to pass for a photo."""
    assert example.mask is not None
    box = example.mask.getbbox()
    if box is None:
        return None
    x0, y0, x1, y1 = np.array(box) / np.tile(example.mask.size, 2)
    strips: list[Window] = [(0, 0, x0, 1), (x1, 0, 1, 1), (0, 0, 1, y0), (0, y1, 1, 1)]
    shares = [x0, 1 - x1, y0, 1 - y1]
    return strips[int(np.argmax(shares))] if max(shares) > 0.4 else None


def _plain(canvas: Canvas, rng: np.random.Generator) -> None:
    top = (np.full(3, 255.0), np.full(3, rng.uniform(0, 255)), rng.uniform(0, 255, 3))[
        rng.integers(3)
    ]
    bottom = top + rng.normal(0, 40, 3) * (rng.random() < 0.4)
    ramp = np.linspace(top, bottom, canvas.side)[:, None]
    grain = rng.standard_normal(canvas.pixels.shape, np.float32) * rng.choice([0, 0, 0, 3, 12, 50])
    canvas.pixels[:] = (ramp + grain).clip(0, 255)


def _relight(pixels: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.uint8]:
    picture = Image.fromarray(pixels)
    if rng.random() < 0.08:
        picture = picture.convert("L").convert("RGB")
    if rng.random() < 0.08:
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.3)))
    elif rng.random() < 0.45:  # a proxy of a large photo is crisper than these small sources
        picture = picture.filter(ImageFilter.UnsharpMask(1, int(rng.integers(30, 220)), 0))
    gain = rng.uniform(0.8, 1.15) * rng.uniform(0.94, 1.06, 3)
    if rng.random() < 0.08:
        gain *= rng.uniform(0.25, 0.6)
    if rng.random() < 0.06:
        gain *= rng.uniform(0.3, 1.2, 3)
    curve = np.linspace(0, 1, 256) ** np.exp(rng.normal(0, 0.2))
    table = (gain[:, None] * curve * 255).clip(0, 255).astype(int)
    return np.array(picture.point(table.ravel().tolist()))


class Sampler:
    def __init__(self, examples: list[Example], lettering: Lettering) -> None:
        self._lettering = lettering
        self._labelled = [e for e in examples if e.true_mask]
        self._taught = [e for e in examples if not e.true_mask]
        self._nature = [
            e for e in self._taught if e.true_faces and not len(e.faces)
        ] or self._taught
        self._with_faces = [e for e in examples if len(e.faces)]
        self._backgrounds = [(e, w) for e in self._labelled if (w := _background_window(e))]

    def _background(self, canvas: Canvas, rng: np.random.Generator) -> None:
        if rng.random() < 0.45 or not self._backgrounds:
            _plain(canvas, rng)
            for _ in range(rng.integers(3) * (rng.random() < 0.3)):  # a slide's bands of colour
                y = rng.integers(canvas.side)
                canvas.pixels[y : y + rng.integers(2, canvas.side // 3)] = rng.integers(256, size=3)
        else:
            canvas.put(*self._backgrounds[rng.integers(len(self._backgrounds))])

    def _compose(self, recipe: str, canvas: Canvas, rng: np.random.Generator) -> None:
        def pick(examples: list[Example]) -> Example:
            return examples[rng.integers(len(examples))]

        side = canvas.side
        if recipe == "labelled":
            canvas.put(pick(self._labelled), random_window(rng, 0.6 if rng.random() < 0.3 else 0.8))
        elif recipe in {"taught", "nature"}:
            canvas.put(
                pick(self._taught if recipe == "taught" else self._nature), random_window(rng, 0.6)
            )
        elif recipe == "group":
            tile(canvas, self._with_faces, rng)
        elif recipe == "pair":
            join = int(side * rng.uniform(0.4, 0.6))
            for place in ((0, 0, join, side), (join, 0, side, side)):
                canvas.put(pick(self._labelled), random_window(rng, 0.75), place)
        else:
            self._background(canvas, rng)
            count = int(rng.choice([1, 1, 2])) if recipe == "cut-outs" else 0
            for slot in range(count):
                room = side // count
                width = int(room * rng.uniform(0.25 * count, 1))
                height = int(min(side, width * rng.uniform(0.75, 1.5)))
                x, y = slot * room + rng.integers(room - width + 1), rng.integers(side - height + 1)
                place = (int(x), int(y), int(x + width), int(y + height))
                canvas.put(pick(self._labelled), place=place, cut_out=True)

    def sample(self, side: int, rng: np.random.Generator) -> dict[str, NDArray[np.generic]]:
        recipe = str(rng.choice(list(_RECIPES), p=list(_RECIPES.values())))
        canvas = Canvas(side)
        self._compose(recipe, canvas, rng)
        if rng.random() < 0.5:
            canvas.mirror()
        if (
            rng.random() < (0.55 if recipe in {"empty", "cut-outs"} else 0.15)
            and recipe != "taught"
        ):
            for _ in range(rng.integers(1, 5)):
                self._lettering.draw(canvas, rng)
        # Real signs in the photos carry no label, so pictures without drawn words count for less.
        text_weight = 1.0 if canvas.text.any() else _WORDLESS_WEIGHT.get(recipe, 0.4)
        subject_weight = {"group": 0.15, "taught": 0.7, "nature": 0.7}.get(recipe, 1.0)
        overlap_weight = {"group": 0.0, "taught": 0.2, "nature": 0.2, "empty": 0.0}.get(recipe, 1.0)
        return {
            "pixels": _relight(canvas.pixels, rng),
            "subject": canvas.subject,
            "text": canvas.text,
            "features": canvas.features,
            "faces": face_targets(canvas.faces, canvas.doubtful_faces, side // FACE_STRIDE),
            "weights": np.array([subject_weight, overlap_weight, text_weight], np.float32),
        }
