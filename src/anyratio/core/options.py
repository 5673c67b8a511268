"""Every option of a fit, with its default, for the command line and Python alike."""

import re
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, NamedTuple, get_args

from PIL import ImageColor

from anyratio.core.errors import UsageError
from anyratio.core.limits import MAX_PIXELS, MAX_RATIO

Method = Literal["auto", "crop", "carve", "retarget", "extend"]
Preset = Literal["best", "paper"]
ShrinkMethod = Literal["squeeze", "seams"]

PAINTERS = ("patch", "blur", "diffusion")
CUSTOM_FILL = "custom"  # what a plan says when the caller brought the painter
DIFFUSION_PREFIX = "ANYRATIO_DIFFUSION_"  # of the variables that set up that painter
QUALITY = 90
FORMAT_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
}
# Some of these cannot be read. They are tried all the same, so that none is left out unsaid.
PHOTO_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp",
    ".tif", ".tiff", ".avif", ".avifs", ".heic", ".heif", ".hif", ".jxl",
)  # fmt: skip
ANIMATED_FORMATS = {
    "GIF",
    "PNG",
    "WEBP",
    "AVIF",
}  # in the others, further pictures are pages or depth maps
_BYTES = re.compile(r"(\d{1,12}(?:\.\d{1,6})?)\s*(?:([km])(i?))?b?")
MEDIA_TYPES = {name: f"image/{name.lower()}" for name in FORMAT_SUFFIXES}


def parse_format(name: str) -> str:
    """Pillow's name for a format or a file suffix."""
    for format_name, suffixes in FORMAT_SUFFIXES.items():
        if "." + name.strip().lower().lstrip(".") in suffixes:
            return format_name
    raise UsageError(f"cannot write {name!r}: the formats are jpg, png, webp, avif, gif and tif")


def parse_byte_count(text: str) -> int:
    match = _BYTES.fullmatch(text.strip().lower())
    count = match and float(match[1]) * (1024 if match[3] else 1000) ** " km".index(match[2] or " ")
    if not count or count < 1:
        raise UsageError(f"a byte limit is a size such as 200000, 200kB or 1.5MB, not {text!r}")
    return round(count)


def parse_fill_color(fill: str) -> tuple[int, int, int, int] | None:
    """The sRGB colour and alpha that a fill names, or None if it names a painter."""
    if fill in PAINTERS or fill == CUSTOM_FILL:
        return None
    if fill == "transparent":
        return 0, 0, 0, 0
    try:
        color = ImageColor.getcolor(fill, "RGBA")
    except ValueError:
        color = None
    if not isinstance(color, tuple) or max(color) > 255:
        raise UsageError(
            f"fill {fill!r} is not {', '.join(PAINTERS)}, transparent "
            "or a colour such as white or #1a2b3c"
        )
    return color[0], color[1], color[2], color[3]


def is_inpainting_fill(fill: str) -> bool:
    """Whether a fill tries to pass for more of the photo."""
    return fill != "blur" and parse_fill_color(fill) is None


class _PresetValues(NamedTuple):
    tolerance: float
    shrink: ShrinkMethod


_PRESETS = {"best": _PresetValues(0.0, "squeeze"), "paper": _PresetValues(0.3, "seams")}


@dataclass(frozen=True)
class PlanOptions:
    method: Method = "auto"
    fill: str = "patch"
    seed: int = 42
    preset: Preset = "best"
    shrink: ShrinkMethod | None = None  # None takes the preset's
    tolerance: float | None = None  # the share of the subject's length that may go; likewise
    window: int = 25  # seams are counted in this many pixels of the proxy...
    threshold: int = 8  # ...and this many of them make a scar
    alter: bool = True  # False allows crops only, whatever a target or a correction asks
    whole: bool = False  # treat every photo as a product shot
    zoom: bool = False  # let a crop tighten
    area: float | None = None  # the share of the photo that a crop should hold
    enlarge: bool = True  # False gives the source's scale where a size would need more pixels
    max_pixels: int = MAX_PIXELS
    max_ratio: float = MAX_RATIO

    def __post_init__(self) -> None:
        object.__setattr__(self, "fill", str(self.fill).strip().lower())
        parse_fill_color(self.fill)
        _check_choice("method", self.method, Method)
        _check_choice("preset", self.preset, Preset)
        _check_choice("shrink", self.shrinker, ShrinkMethod)
        if (
            not isinstance(self.subject_tolerance, int | float)
            or not 0 <= self.subject_tolerance <= 1
        ):
            raise UsageError(f"tolerance must be from 0 to 1, not {self.tolerance!r}")
        if not self.alter and self.method not in {"auto", "crop"}:
            raise UsageError(f"method {self.method} alters the scene, and alteration is forbidden")
        if self.whole and (self.method != "auto" or not self.alter):
            raise UsageError("keeping the subject whole needs method auto, with alteration allowed")
        if self.area is not None and not (
            isinstance(self.area, int | float) and 0 < self.area <= 1
        ):
            raise UsageError(f"area must be a share above 0 and up to 1, not {self.area!r}")
        if self.tightens and (self.method not in {"auto", "crop"} or self.whole):
            raise UsageError("zoom and area tighten a crop: use method auto or crop, without whole")
        validate_integer("max_pixels", self.max_pixels, 1, 2**40)
        validate_integer("seed", self.seed, 0, 2**32 - 1)
        validate_integer("window", self.window, 1, 1000)
        validate_integer("threshold", self.threshold, 1, 1000)

    @property
    def tightens(self) -> bool:
        return self.zoom or self.area is not None

    @property
    def shrinker(self) -> ShrinkMethod:
        return self.shrink or _PRESETS[self.preset].shrink

    @property
    def subject_tolerance(self) -> float:
        return _PRESETS[self.preset].tolerance if self.tolerance is None else self.tolerance


def _check_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise UsageError(f"{name} {value!r} is not one of {', '.join(get_args(choices))}")


def validate_integer(name: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low} to {high}, not {value!r}")


DEFAULTS = PlanOptions()
