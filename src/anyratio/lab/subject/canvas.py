"""A training picture under construction, with its labels kept in step."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from anyratio.lab.subject.corpus import Example
from anyratio.perception.preprocess import make_network_input

FEATURE_STRIDE = 16
FEATURE_CHANNELS = 48
_SMALLEST_FACE = 7  # pixels of height; smaller ones are neither taught nor punished

Window = tuple[float, float, float, float]
Place = tuple[int, int, int, int]
WHOLE: Window = (0, 0, 1, 1)


class Canvas:
    def __init__(self, side: int) -> None:
        cells = side // FEATURE_STRIDE
        self.side = side
        self.pixels = np.zeros((side, side, 3), np.uint8)
        self.subject = np.zeros((side, side), np.uint8)
        self.text = np.zeros((side, side), np.uint8)
        self.features = np.zeros((cells, cells, FEATURE_CHANNELS), np.float32)
        self.faces = np.zeros((0, 4), np.float32)
        self.doubtful_faces = np.zeros((0, 4), np.float32)

    def put(
        self,
        example: Example,
        window: Window = WHOLE,
        place: Place | None = None,
        *,
        cut_out: bool = False,
    ) -> None:
        """Draw a window of a photo (in shares) at a place (in pixels), or its subject alone."""
        x0, y0, x1, y1 = place = place or (0, 0, self.side, self.side)
        area = np.s_[y0:y1, x0:x1]

        def fitted(layer: Image.Image) -> NDArray[np.uint8]:
            left, top, right, bottom = np.clip(window, 0, 1) * np.tile(layer.size, 2)
            return make_network_input(layer, (x1 - x0, y1 - y0), (left, top, right, bottom))

        pixels = fitted(example.picture)
        mask = fitted(example.mask) if example.mask else np.zeros(pixels.shape[:2], np.uint8)
        if cut_out:
            alpha = mask[..., None] / np.float32(255)
            self.pixels[area] = pixels * alpha + self.pixels[area] * (1 - alpha)
            self.subject[area] = np.maximum(self.subject[area], mask)
        else:
            self.pixels[area], self.subject[area] = pixels, mask
            self._put_features(example, window, place)
        self._put_faces(example, window, place)

    def _put_features(self, example: Example, window: Window, place: Place) -> None:
        if example.features is None:
            return
        centres = (np.arange(len(self.features)) + 0.5) * FEATURE_STRIDE
        here, there = [], []
        for axis in (1, 0):
            along = (centres - place[axis]) / (place[axis + 2] - place[axis])
            inside = (along >= 0) & (along < 1)
            share = window[axis] + along[inside] * (window[axis + 2] - window[axis])
            here.append(np.flatnonzero(inside))
            there.append((share.clip(0, 0.999) * len(example.features)).astype(int))
        self.features[np.ix_(*here)] = example.features[np.ix_(*there)]

    def _put_faces(self, example: Example, window: Window, place: Place) -> None:
        low, high = np.tile(place[:2], 2) / self.side, np.tile(place[2:], 2) / self.side
        start, end = np.tile(window[:2], 2), np.tile(window[2:], 2)
        boxes = np.vstack([example.faces, example.doubtful_faces])
        boxes = low + (boxes - start) / (end - start) * (high - low)
        visible = boxes.clip(low, high)
        sides = visible[:, 2:] - visible[:, :2]
        shown = sides.prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1).clip(min=1e-9)
        clear = (shown > 0.55) & (sides[:, 1] * self.side >= _SMALLEST_FACE)
        clear[len(example.faces) :] = False
        self.faces = np.vstack([self.faces, visible[clear]])
        self.doubtful_faces = np.vstack([self.doubtful_faces, visible[~clear & (shown > 0)]])

    def mirror(self) -> None:
        for layer in (self.pixels, self.subject, self.text, self.features):
            layer[:] = layer[:, ::-1]
        for boxes in (self.faces, self.doubtful_faces):
            boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]


def random_window(rng: np.random.Generator, smallest: float) -> Window:
    width, height = rng.uniform(smallest, 1.05, 2).clip(max=1)
    x, y = rng.uniform(0, 1 - width), rng.uniform(0, 1 - height)
    return x, y, x + width, y + height


def tile(canvas: Canvas, examples: list[Example], rng: np.random.Generator) -> None:
    """Cover the canvas with shrunken photos, which turns large single faces into a group."""
    columns = int(rng.choice([2, 3, 4, 5], p=[0.3, 0.35, 0.25, 0.1]))
    rows = max(1, columns - int(rng.integers(2)))
    xs = np.linspace(0, canvas.side, columns + 1).astype(int)
    ys = np.linspace(0, canvas.side, rows + 1).astype(int)
    for row, column in np.ndindex(rows, columns):
        place = (xs[column], ys[row], xs[column + 1], ys[row + 1])
        canvas.put(examples[rng.integers(len(examples))], random_window(rng, 0.7), place)
