"""A Plan: a window, then a shrinking of it, then margins, then an output size."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.core.fills import parse_fill_color
from anyratio.core.geometry import Axis, Box, Margins, Size, get_other_axis, replace_length
from anyratio.core.options import DEFAULTS
from anyratio.core.target import Target
from anyratio.core.validation import validate_integer
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.imageops.resize import resize_map, resize_mask

PLAN_VERSION = 1
FULL_SHIFT = 65535


def orient_along_axis(array: NDArray[Any], axis: Axis) -> NDArray[Any]:
    """A view in which ``axis`` runs along each row. Applying it twice undoes it."""
    return array.swapaxes(0, 1) if axis else array


@dataclass(frozen=True, eq=False)
class Shrink:
    """Seams or a squeeze, as a small map over the shrunken window.

    Each row of ``shifts`` runs along ``axis``. It holds the share of the removed length
    that lies before each cell, out of FULL_SHIFT. A squeeze needs only one row.
    """

    axis: Axis
    length: int  # of the window along the axis afterwards, in source pixels
    shifts: NDArray[np.uint16] = field(repr=False)

    def __post_init__(self) -> None:
        if self.axis not in (0, 1) or self.shifts.ndim != 2 or not self.shifts.size:
            raise UsageError("plan: a shrink needs an axis of 0 or 1 and a map of shifts")

    def offsets(self, removed: int, size: Size, lines: range) -> FloatArray:
        """How far along each pixel of some lines looks for its source, in pixels.

        ``size`` is the shrunken picture's. One row comes back if all lines are alike.
        """
        rows, columns = self.shifts.shape
        top, bottom = (
            line * rows / size[get_other_axis(self.axis)] for line in (lines.start, lines.stop)
        )
        # Only the rows that the interpolation reaches are worth converting.
        reach = 1 + rows // size[get_other_axis(self.axis)]
        first = max(0, int(top) - reach)
        shifts = self.shifts[first : int(bottom) + reach + 1]
        pixels = (shifts * (removed / FULL_SHIFT)).astype(np.float32)
        # A run of equal shifts is untouched picture: a whole offset copies it without resampling.
        level = np.zeros(shifts.shape, bool)
        level[:, 1:] = shifts[:, 1:] == shifts[:, :-1]
        level[:, :-1] |= level[:, 1:]
        np.rint(pixels, out=pixels, where=level | (np.abs(pixels - np.rint(pixels)) < 0.02))
        window = (0, top - first, columns, bottom - first)
        return resize_map(pixels, (size[self.axis], len(lines) if rows > 1 else 1), window)


@dataclass(frozen=True, eq=False)
class Plan:
    """With its photo, a plan determines the output. Lengths are upright source pixels."""

    source_size: Size
    box: Box
    size: Size  # of the output
    shrink: Shrink | None = None
    margins: Margins = field(default_factory=Margins)
    repaint: Mask | None = field(default=None, repr=False)  # small, over the shrunken window
    barred: Mask | None = field(default=None, repr=False)  # small, over the source
    fill: str = DEFAULTS.fill
    seed: int = DEFAULTS.seed
    ratio: float | None = None  # if a ratio was asked for; None if `size` was

    def __post_init__(self) -> None:
        if not self.box.area or self.box.intersect(Box.from_size(self.source_size)) != self.box:
            raise UsageError(f"plan: box {list(self.box)} is not inside the photo")
        if self.shrink and not 0 < self.shrink.length <= self.box.size[self.shrink.axis]:
            raise UsageError("plan: the shrunken length must be within the box's")
        if min(self.margins) < 0 or min(self.size) < 1:
            raise UsageError("plan: margins cannot be negative, nor the size zero")
        parse_fill_color(self.fill)
        validate_integer("seed", self.seed, 0, 2**32 - 1)

    def __eq__(self, value: object) -> bool:
        return isinstance(value, Plan) and self.to_json() == value.to_json()

    @property
    def paints(self) -> bool:
        return any(self.margins) or self.repaint is not None

    @property
    def method(self) -> Literal["crop", "carve", "retarget", "extend"]:
        if self.shrink is None and self.repaint is None:
            return "extend" if self.paints else "crop"
        return "retarget" if self.paints else "carve"

    @property
    def shrunken_size(self) -> Size:
        if self.shrink is None:
            return self.box.size
        return replace_length(self.box.size, self.shrink.axis, self.shrink.length)

    @property
    def canvas_size(self) -> Size:
        """The result's size before the final resize."""
        (width, height), (left, top, right, bottom) = self.shrunken_size, self.margins
        return left + width + right, top + height + bottom

    @property
    def scale(self) -> float:
        """Output pixels for each source pixel."""
        return max(out / canvas for out, canvas in zip(self.size, self.canvas_size, strict=True))

    @property
    def inner(self) -> Box:
        """Where the photo lies in the output."""
        (left, top), (width, height) = self.margins[:2], self.shrunken_size
        on_canvas = Box(left, top, left + width, top + height)
        return _nearest_box(on_canvas, self.canvas_size, self.size)

    @property
    def window_size(self) -> Size:
        """The box's size at the output's scale, before shrinking."""
        size = self.inner.size
        if self.shrink is None:
            return size
        axis = self.shrink.axis
        return replace_length(
            size, axis, round(size[axis] * self.box.size[axis] / self.shrink.length)
        )

    @property
    def object_position(self) -> str | None:
        """CSS that shows a crop under ``object-fit: cover``. Other plans have none."""
        if self.method != "crop":
            return None
        spares = (whole - part for whole, part in zip(self.source_size, self.box.size, strict=True))
        shares = (
            start / spare if spare else 0.5 for start, spare in zip(self.box, spares, strict=False)
        )
        return " ".join(f"{round(100 * share, 2):g}%" for share in shares)

    def invented(self) -> Mask:
        """The output pixels that are painted."""
        painted = np.ones(self.size[::-1], bool)
        scars = False if self.repaint is None else resize_mask(self.repaint, self.inner.size)
        painted[self.inner.slices] = scars
        return painted

    @property
    def invented_fraction(self) -> float:
        real = self.inner.area
        if self.repaint is not None:
            real -= int(np.count_nonzero(resize_mask(self.repaint, self.inner.size)))
        return 1 - real / Box.from_size(self.size).area

    def apply(self, array: ArrayLike) -> NDArray[Any]:
        """Take a source-sized array through the same geometry: nearest neighbour, margins zero."""
        values = np.asarray(array)
        if values.shape[:2] != self.source_size[::-1]:
            raise UsageError(
                f"the array's shape is {values.shape}, but the photo's is {self.source_size[::-1]}"
            )
        return self.transform_array(values)

    def transform_array(self, values: NDArray[Any]) -> NDArray[Any]:
        """As ``apply``, for an array that covers the source at any resolution."""
        window, inner = self.window_size, self.inner

        def nearest(axis: Axis) -> NDArray[np.intp]:
            centers = (np.arange(window[axis]) + 0.5) * self.box.size[axis] / window[axis]
            scale = values.shape[1 - axis] / self.source_size[axis]
            return ((self.box[axis] + centers) * scale).astype(np.intp)

        # Columns first: for a small map, the second step then copies whole rows.
        picked = values.take(nearest(0), 1).take(nearest(1), 0)
        result = np.zeros(self.size[::-1] + values.shape[2:], values.dtype)
        if self.shrink is None:
            result[inner.slices] = picked
            return result
        axis = self.shrink.axis
        source, shrunken = (
            orient_along_axis(picked, axis),
            orient_along_axis(result[inner.slices], axis),
        )
        removed, length = window[axis] - inner.size[axis], inner.size[axis]
        for lines in self.bands():
            offsets = self.shrink.offsets(removed, inner.size, lines)
            index = (np.arange(length) + offsets + 0.5).astype(np.intp)
            band = slice(lines.start, lines.stop)
            if len(index) < len(lines):
                shrunken[band] = source[band].take(index[0], 1)
            else:
                shrunken[band] = source[np.array(lines)[:, None], index]
        return result

    def bands(self) -> list[range]:
        """The output lines along the shrink's axis, in groups small enough to stay in cache."""
        count = self.inner.size[get_other_axis(self.shrink.axis if self.shrink else 0)]
        return [range(start, min(start + 128, count)) for start in range(0, count, 128)]

    def rescale(self, source_size: Size) -> "Plan":
        """This plan for a larger or smaller copy of its photo. An exact size stays as it is."""
        if source_size == self.source_size:
            return self
        (width, height), (new_width, new_height) = self.source_size, source_size
        if abs(width * new_height - height * new_width) > max(width + height, *source_size):
            raise UsageError(
                f"the plan is for a {width}x{height} photo, "
                f"and {new_width}x{new_height} is another shape"
            )
        box = _nearest_box(self.box, self.source_size, source_size)
        scale = max(source_size) / max(self.source_size)
        shrink = self.shrink and replace(
            self.shrink,
            length=min(box.size[self.shrink.axis], max(1, round(self.shrink.length * scale))),
        )
        margins = Margins(*(round(margin * scale) for margin in self.margins))
        plan = replace(self, source_size=source_size, box=box, shrink=shrink, margins=margins)
        return plan._trimmed_to(self.ratio) if self.ratio else plan

    def _trimmed_to(self, ratio: float) -> "Plan":
        """At source scale, less the few pixels by which rescaling has magnified the rounding."""
        shape, canvas = Target("", ratio), self.canvas_size
        axis, size = shape.find_excess_axis(canvas), shape.compute_largest_size(canvas)
        excess, margins = canvas[axis] - size[axis], list(self.margins)
        for side in (axis + 2, axis):
            taken = min(excess, margins[side])
            margins[side], excess = margins[side] - taken, excess - taken
        start, end = self.box.span(axis)
        box, shrink = (
            self.box.with_span(axis, start + excess // 2, end - (excess + 1) // 2),
            self.shrink,
        )
        if shrink and shrink.axis == axis:
            shrink = replace(shrink, length=shrink.length - excess)
        return replace(self, box=box, shrink=shrink, margins=Margins(*margins), size=size)

    def to_json(self) -> str:
        shrink = self.shrink and {
            **vars(self.shrink),
            "shifts": serialization.pack_array(self.shrink.shifts),
        }
        masks = {
            "repaint": serialization.pack_array(self.repaint),
            "barred": serialization.pack_array(self.barred),
        }
        return serialization.dumps(
            {"version": PLAN_VERSION, **vars(self), "shrink": shrink, **masks}
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Plan":
        with serialization.open_document("plan", text, PLAN_VERSION) as data:
            shrink = data["shrink"] and Shrink(
                data["shrink"]["axis"],
                serialization.parse_integers([data["shrink"]["length"]])[0],
                serialization.unpack_array(data["shrink"]["shifts"], np.uint16),
            )
            source_width, source_height = serialization.parse_integers(data["source_size"])
            width, height = serialization.parse_integers(data["size"] or [1, 1])
            plan = cls(
                source_size=(source_width, source_height),
                box=Box(*serialization.parse_integers(data["box"])),
                size=(width, height),
                shrink=shrink,
                margins=Margins(*serialization.parse_integers(data["margins"])),
                repaint=data["repaint"] and serialization.unpack_array(data["repaint"], np.bool_),
                barred=data["barred"] and serialization.unpack_array(data["barred"], np.bool_),
                fill=data["fill"],
                seed=data["seed"],
            )
            ratio = data["ratio"] and float(data["ratio"])
        canvas_width, canvas_height = canvas = plan.canvas_size
        if not data["size"]:
            return replace(plan, size=canvas, ratio=canvas_width / canvas_height)
        if not _same_shape(canvas, plan.size):
            raise UsageError(
                f"plan: box and margins make {canvas_width}x{canvas_height}, which would be "
                f"stretched to {width}x{height}; match them, or set size to null"
            )
        if ratio and canvas == plan.size:
            # An edit may have changed the shape.
            kept = 0 < ratio < math.inf and _same_shape(canvas, (ratio * 1e4, 1e4))
            return replace(plan, ratio=ratio if kept else canvas_width / canvas_height)
        return plan


def _same_shape(rounded: Size, size: tuple[float, float]) -> bool:
    """Whether the ratios agree to within one pixel of each size, plus one percent."""
    across, down = rounded[0] * size[1], rounded[1] * size[0]
    return abs(across - down) <= max(size) + max(rounded) + 0.01 * across


def _nearest_box(box: Box, before: Size, after: Size) -> Box:
    """The nearest whole-pixel box, never empty, in a copy of the picture at another size."""
    x0, y0, x1, y1 = map(round, box.rescale(before, after))
    x0, y0 = min(x0, after[0] - 1), min(y0, after[1] - 1)
    return Box(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))
