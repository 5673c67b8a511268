"""The seams where heavy parts plug in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from PIL import Image

from anyratio.imageops.arrays import FloatArray, Mask, Pixels


class Source(Protocol):
    """A photo that decodes when asked."""

    @property
    def size(self) -> tuple[int, int]:
        """Upright width and height at full scale."""

    def decode(self, scale: float = 1.0) -> Image.Image:
        """The whole upright photo, RGB or RGBA, at ``scale`` or larger."""

    def frames(self, scale: float = 1.0) -> Sequence[Image.Image]:
        """The same for every frame of an animation. A still has one."""

    def thumbnail(self, area: int, frame: int = 0) -> Image.Image:
        """One frame, shrunk to about ``area`` pixels."""


class Findings(NamedTuple):
    subject: FloatArray  # 0..1, the size of the picture that was given
    text: FloatArray  # likewise
    faces: FloatArray  # rows of x0, y0, x1, y1 as shares of the picture, then a score


class SubjectFinder(Protocol):
    def __call__(self, rgb: Pixels) -> Findings: ...


@dataclass(frozen=True)
class PaintJob:
    canvas: Pixels  # at output size; under `hole` it holds zeros in margins, old pixels in scars
    hole: Mask  # canvas-sized: the pixels to paint
    barred: Mask  # canvas-sized: real pixels that must not be copied from
    inner: tuple[int, int, int, int]  # x0, y0, x1, y1 of the photo on the canvas
    reference: Pixels  # the whole original, small, RGB
    seed: int


class Painter(Protocol):
    def __call__(self, job: PaintJob) -> Pixels:
        """Return the canvas with its hole painted; it may be changed in place.

        The renderer puts the real pixels back afterwards, whatever the painter did to them.
        """


class Composition(Protocol):
    """A cropper's view of one picture. Boxes are x0, y0, x1, y1 as shares of the picture."""

    @property
    def box(self) -> FloatArray:
        """The best crop of any shape."""

    def scores(self, boxes: FloatArray) -> FloatArray:
        """One score for each row, higher for a better crop; a difference of 1 is a clear lead."""


class CropProposer(Protocol):
    def __call__(self, rgb: Pixels, subject: FloatArray) -> Composition: ...
