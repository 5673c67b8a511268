"""Training samples, from the factory's canvases or from photos with labelled crops."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from anyratio.core.geometry import Box
from anyratio.image_io.decoding import translate_decode_errors
from anyratio.imageops.arrays import FloatArray
from anyratio.imageops.resize import compute_size_for_area, resize_map
from anyratio.lab.cropper.augment import recolour, warp
from anyratio.lab.cropper.examples import Example, as_boxes
from anyratio.lab.cropper.network import Batch
from anyratio.lab.cropper.recipe import Recipe
from anyratio.lab.factory.dataset import Canvas
from anyratio.lab.factory.views import sample_view
from anyratio.perception.preprocess import make_cropper_input, mirror_boxes

MOST_PAIRS = 10  # of a photo, in one sample
_DEEPEST_TRIM = 0.1  # of each side of a labelled photo
_KEPT_AREA = 120_000  # pixels of a labelled photo held in memory


class View(NamedTuple):
    """What is shown of one photo. Boxes are in shares of the view."""

    picture: Image.Image
    mask: Image.Image
    label: FloatArray
    pairs: FloatArray = np.zeros((0, 2, 4), np.float32)
    votes: FloatArray = np.zeros((0, 2), np.float32)

    @property
    def subject(self) -> FloatArray:
        return np.asarray(self.mask) / np.float32(255)


class Source(Protocol):
    def view(self, rng: np.random.Generator) -> View: ...


def _within(boxes: FloatArray, window: Box) -> FloatArray:
    return ((boxes - np.tile(window[:2], 2)) / np.tile(window.size, 2)).astype(np.float32)


def _part(path: Path, window: Box, mode: str) -> Image.Image:
    with translate_decode_errors(path), Image.open(path) as picture:
        return picture.crop(window).convert(mode)


class Outpainted:
    """One photo's canvases. A view is a window of one of them that holds the photo's frame."""

    def __init__(self, canvases: list[Canvas], margins: tuple[float, float]) -> None:
        self._canvases, self._margins = canvases, np.tile(margins, 2)

    def view(self, rng: np.random.Generator) -> View:
        canvas = self._canvases[rng.integers(len(self._canvases))]
        label = np.array(canvas.label)
        spare = np.array(sample_view(canvas.size, canvas.label, rng)) - label
        window = Box(*np.rint(label + self._margins * spare).astype(int).tolist())
        picture, mask = _part(canvas.image, window, "RGB"), _part(canvas.mask, window, "L")
        return View(picture, mask, _within(as_boxes(label), window)[0])


class Labelled:
    """A photo with labelled crops. A view trims it a little, and its boxes with it."""

    def __init__(self, example: Example, *, trimmed: bool) -> None:
        rgb, subject = example.look()
        size = compute_size_for_area(rgb.shape[1::-1], _KEPT_AREA)
        self._picture = Image.fromarray(rgb).resize(size, Image.Resampling.LANCZOS)
        self._mask = Image.fromarray(np.rint(255 * resize_map(subject, size)).astype(np.uint8))
        self._example, self._reach = example, _DEEPEST_TRIM * trimmed

    def view(self, rng: np.random.Generator) -> View:
        example, scale = self._example, np.tile(self._picture.size, 2)
        label = example.crops[rng.integers(len(example.crops))]
        # Half the sides stay whole, and no trim takes more than a quarter of the label.
        trims = self._reach * rng.uniform(-1, 1, 4).clip(min=0)
        trims = np.minimum(trims, np.tile(label[2:] - label[:2], 2) / 4)
        window = Box.from_size(self._picture.size).inset(*(trims * scale).astype(int).tolist())
        label, pairs = (_within(b * scale, window).clip(0, 1) for b in (label, example.pairs))
        picture, mask = self._picture.crop(window), self._mask.crop(window)
        return View(picture, mask, label, pairs, example.votes)


class Samples(Dataset[Batch]):
    """One sample of each photo, the same whenever its epoch and seed are. Epoch 0 is plain."""

    def __init__(self, sources: Sequence[Source], recipe: Recipe, epoch: int, padded: bool) -> None:
        self._sources, self._recipe, self._epoch, self._padded = sources, recipe, epoch, padded

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, self._epoch, index])
        view = self._sources[index].view(rng)
        if strength := self._recipe.augment * bool(self._epoch):
            picture, mask = warp([view.picture, view.mask], strength, rng)
            view = view._replace(picture=recolour(picture, strength, rng), mask=mask)
        rgb, side = np.asarray(view.picture), self._recipe.side
        layers, label = make_cropper_input(rgb, view.subject, side, padded=self._padded), view.label

        pairs, votes = np.tile(label, (MOST_PAIRS, 2, 1)), np.zeros((MOST_PAIRS, 2), np.float32)
        chosen = rng.permutation(len(view.pairs))[:MOST_PAIRS]
        pairs[: len(chosen)], votes[: len(chosen)] = view.pairs[chosen], view.votes[chosen]
        if self._epoch and rng.random() < 0.5:
            layers, label, pairs = layers[:, ::-1].copy(), mirror_boxes(label), mirror_boxes(pairs)
        ratio = np.float32(view.picture.width / view.picture.height)
        return Batch(*map(torch.tensor, (layers, ratio, label, pairs, votes)))
