"""Boxes and margins, in whole pixels."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Size = tuple[int, int]  # width, height
Point = tuple[float, float]  # x, y
Axis = Literal[0, 1]  # an index into a Size: 0 runs along the width, 1 along the height


AXES: tuple[Axis, Axis] = (0, 1)


def get_other_axis(axis: Axis) -> Axis:
    return 0 if axis else 1


def replace_length(size: Size, axis: Axis, length: int) -> Size:
    return (size[0], length) if axis else (length, size[1])


class Box(NamedTuple):
    """Half-open: ``x1`` and ``y1`` lie just outside."""

    x0: int
    y0: int
    x1: int
    y1: int

    @classmethod
    def from_size(cls, size: Size) -> "Box":
        return cls(0, 0, *size)

    @classmethod
    def from_union(cls, boxes: "Iterable[Box]") -> "Box":
        x0, y0, x1, y1 = zip(*boxes, strict=True)
        return cls(min(x0), min(y0), max(x1), max(y1))

    @property
    def size(self) -> Size:
        return self.x1 - self.x0, self.y1 - self.y0

    @property
    def area(self) -> int:
        return max(0, self.x1 - self.x0) * max(0, self.y1 - self.y0)

    @property
    def center(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.y0 + self.y1) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def span(self, axis: Axis) -> tuple[int, int]:
        return self[axis], self[axis + 2]

    def with_span(self, axis: Axis, start: int, end: int) -> "Box":
        return Box(self.x0, start, self.x1, end) if axis else Box(start, self.y0, end, self.y1)

    def inset(self, left: int, top: int, right: int, bottom: int) -> "Box":
        return Box(self.x0 + left, self.y0 + top, self.x1 - right, self.y1 - bottom)

    def expand(self, left: float, top: float, right: float, bottom: float) -> "Box":
        """Grown on each side by a share of its own size."""
        shares = zip((left, top, right, bottom), self.size * 2, strict=True)
        return self.inset(*(-round(share * length) for share, length in shares))

    def intersect(self, bounds: "Box") -> "Box":
        """The part inside ``bounds``; its area is zero if there is none."""
        x0, y0 = max(self.x0, bounds.x0), max(self.y0, bounds.y0)
        return Box(x0, y0, max(x0, min(self.x1, bounds.x1)), max(y0, min(self.y1, bounds.y1)))

    def rescale(self, before: Size, after: Size) -> tuple[float, float, float, float]:
        """The same place, exactly, in a copy of the picture at another size."""
        x0, y0, x1, y1 = (value * after[i % 2] / before[i % 2] for i, value in enumerate(self))
        return x0, y0, x1, y1

    def rescale_outward(self, before: Size, after: Size) -> "Box":
        """Every pixel that this box touches in a copy of the picture at another size."""
        x0, y0, x1, y1 = self.rescale(before, after)
        return Box(int(x0), int(y0), math.ceil(x1), math.ceil(y1))


def compute_box_iou(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.floating]:
    """Intersection over union of every box in ``first`` with every box in ``second``."""
    a, b = first[:, None], second[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    shared = sides.clip(min=0).prod(-1)
    total = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return np.asarray(shared / (total - shared + 1e-12))


class Margins(NamedTuple):
    left: int = 0
    top: int = 0
    right: int = 0
    bottom: int = 0

    @classmethod
    def along(cls, axis: Axis, before: int, after: int) -> "Margins":
        return cls(0, before, 0, after) if axis else cls(before, 0, after, 0)
