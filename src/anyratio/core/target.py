"""The shape that is asked for."""

import math
import re
from dataclasses import dataclass
from numbers import Real

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Axis, Size, get_other_axis, replace_length
from anyratio.core.limits import MAX_SIDE
from anyratio.core.validation import validate_integer

_NUMBER = r"([0-9]{1,9}(?:[.,][0-9]{1,20})?)"
_TIMES = "\N{MULTIPLICATION SIGN}"
_PAIR = re.compile(rf"{_NUMBER}\s*([:/x{_TIMES}])\s*{_NUMBER}(?:\s*px)?")
_WIDTH = re.compile(r"(?:([^@]+?)\s*@\s*)?([0-9]{1,9})\s*w")
_LARGEST_RATIO_TERM = 21  # 21x9 reads as a ratio as easily as a size; 24x24 and 32x32 are icons
_MAX_PRINT_SIDE = 99  # cm; larger sizes are far more often thumbnails than posters


def _is_print_size(size: Size) -> bool:
    """Whether a size without a unit could be a print's. Small squares are icons."""
    return size[0] != size[1] and (max(size) <= _MAX_PRINT_SIDE or sorted(size) == [70, 100])


@dataclass(frozen=True)
class Target:
    name: str  # "16:9", "1080x1350", "free", or a name such as "story"
    ratio: float | None  # width over height; None leaves the shape free
    size: Size | None = None
    # Only named targets set the rest.
    safe: tuple[float, ...] = (0, 0, 0, 0)  # shares under overlays: left, top, right, bottom
    coverage: float | None = None  # the share of the frame that the product's longer side fills
    background: str | None = None
    srgb: bool = False
    format: str | None = None
    max_bytes: int | None = None
    accepts: tuple[str, ...] = ()  # the formats that the platform takes; none means any
    # These two keep the photo's own shape.
    width: int | None = None
    within: Size | None = None

    def __post_init__(self) -> None:
        ratio = self.ratio
        if ratio is not None and not (isinstance(ratio, Real) and 0 < ratio < math.inf):
            raise UsageError(f"target {self.name!r}: ratio must be positive, got {ratio!r}")
        for side in (
            *(self.size or ()),
            *(self.within or ()),
            1 if self.width is None else self.width,
        ):
            validate_integer(f"each side of target {self.name!r}", side, 1, MAX_SIDE)
        if self.size and not (ratio and abs(self.size[0] / ratio - self.size[1]) <= 1 + 1 / ratio):
            raise UsageError(f"target {self.name!r}: size {self.size} does not have ratio {ratio}")

    @classmethod
    def parse(cls, text: "str | Target", *, assume_pixels: bool = False) -> "Target":
        """Parse a ratio, a size, a width, a bound or "free".

        Args:
            text: As the user typed it.
            assume_pixels: Read a possible print size, such as 30x40, as pixels. Stored files and
                target names use that form.

        Raises:
            UsageError: If ``text`` is malformed or ambiguous.
        """
        if isinstance(text, Target):
            return text
        try:
            target = cls._read(str(text).strip().lower())
        except UsageError as error:
            is_named = str(error).startswith("each side")
            raise UsageError(error if is_named else f"target {text!r} {error}") from None
        has_unit = assume_pixels or str(text).strip().lower().endswith(("px", "w"))
        if target.size and not has_unit and _is_print_size(target.size):
            width, height = target.size
            raise UsageError(
                f"target {text!r} is ambiguous: write {width}x{height}px for pixels, "
                f"or {width}:{height} for a print of that many cm or in"
            )
        return target

    @classmethod
    def _read(cls, typed: str) -> "Target":
        if typed == "free":
            return cls("free", None)
        if match := _WIDTH.fullmatch(typed):
            return cls._at_width(match[1], int(match[2]))
        if typed.endswith("max") and "x" in typed[:-3].replace(_TIMES, "x"):
            size = cls._pair(typed[:-3].strip().removesuffix("px") + "px").size
            return cls("{}x{}max".format(*size or ()), None, within=size)
        return cls._pair(typed)

    @classmethod
    def _at_width(cls, shape: str | None, width: int) -> "Target":
        if not width:
            raise UsageError("has a side of zero")
        if shape is None:
            return cls(f"{width}w", None, width=width)
        # Before a width, 16x9 can only be a ratio.
        paired = cls._pair(shape.replace("x", ":").replace(_TIMES, ":"))
        size = width, max(1, round(width / (paired.ratio or 1)))
        return cls(f"{paired.name}@{width}w", paired.ratio, size)

    @classmethod
    def _pair(cls, typed: str) -> "Target":
        match = _PAIR.fullmatch(typed)
        if not match:
            raise UsageError(
                "is not a ratio (16:9), a size in pixels (1080x1350), a width (800w or "
                "16:9@800w), a bound (800x600max) or 'free'"
            )
        first, sign, second = (part.replace(",", ".") for part in match.groups())
        width, height = float(first), float(second)
        if min(width, height) == 0:
            raise UsageError("has a side of zero")
        if sign in ":/":
            return cls(f"{first}:{second}", width / height)

        if "." in first + second:
            raise UsageError(
                f"is not in whole pixels with no separators; for a ratio write {first}:{second}"
            )
        if max(width, height) <= _LARGEST_RATIO_TERM and not typed.endswith("px"):
            raise UsageError(
                f"is ambiguous: write {first}:{second} for the ratio, "
                f"or {first}x{second}px for that many pixels"
            )
        unit = "px" if max(width, height) <= _LARGEST_RATIO_TERM else ""
        return cls(f"{width:.0f}x{height:.0f}{unit}", width / height, (int(width), int(height)))

    @property
    def slug(self) -> str:
        """The name as it stands in a file name."""
        return self.name.replace(":", "x").replace("@", "_")

    @property
    def is_source_shaped(self) -> bool:
        return bool(self.width or self.within)

    def compute_output_size(self, canvas: Size) -> Size | None:
        """The size asked for, given the result's at the source's scale. None if it is that."""
        if self.width:
            scale = self.width / canvas[0]
        elif self.within:
            scale = min(1, self.within[0] / canvas[0], self.within[1] / canvas[1])
        else:
            return self.size
        return max(1, round(canvas[0] * scale)), max(1, round(canvas[1] * scale))

    def find_excess_axis(self, size: Size) -> Axis:
        """The axis along which ``size`` is too long for this shape."""
        return 0 if self.ratio is None or size[0] >= size[1] * self.ratio else 1

    def match_ratio(self, size: Size, axis: Axis) -> Size:
        """``size`` with its length along ``axis`` changed to give this shape."""
        if self.ratio is None:
            return size
        across = size[get_other_axis(axis)]
        length = across / self.ratio if axis else across * self.ratio
        return replace_length(size, axis, max(1, round(length)))

    def compute_largest_size(self, size: Size) -> Size:
        return self.match_ratio(size, self.find_excess_axis(size))
