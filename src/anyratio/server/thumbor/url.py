"""Parse and authenticate thumbor URLs."""

import base64
import hmac
import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote_to_bytes

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Box

Dimension = int | Literal["orig"]  # 0 is proportional to the other side

SIGNATURE_PATTERN = "(?:unsafe|[A-Za-z0-9_-]{27}=)"  # the first segment of the path

_BOX = r"(\d{1,9})x(\d{1,9}):(\d{1,9})x(\d{1,9})"
_SEGMENT_PATTERNS = {  # in the order in which they may appear
    "unsupported": r"debug|meta|trim(?::[\w-]+)*",
    "crop": _BOX,
    "fit_in": r"(adaptive-)?(full-)?fit-in",
    "size": r"(-?)(\d{1,9}|orig)?x(-?)(\d{1,9}|orig)?",
    "horizontal": r"left|center|right",
    "vertical": r"top|middle|bottom",
    "smart": r"smart",
    "filters": r"filters:(.*?)",
}
_ALIGNMENTS = {"left": 0, "top": 0, "center": 0.5, "middle": 0.5, "right": 1, "bottom": 1}
_COLOR = r"(?!auto|blur)\w{1,30}"
_FILTER_ARGUMENTS = {
    "background_color": _COLOR,
    "fill": rf"{_COLOR}(?:,\s*(?i:true|false|1|0))?",
    "focal": _BOX,
    "format": r"\w{1,5}",
    "grayscale": "",
    "max_bytes": r"\d{1,12}",
    "no_upscale": "",
    "quality": r"\d{1,3}",
    "rotate": r"-?(?:0|90|180|270|360)",
    "strip_exif": "",
    "strip_icc": "",
    "upscale": "",
}
_MAX_FILTER_COUNT = 12


@dataclass(frozen=True)
class ThumborOptions:
    """The operations in a URL.

    Attributes:
        crop: The manual crop, in upright source pixels.
        flips: Whether to mirror horizontally, and vertically.
        alignment: The point to keep in view, as fractions of the width and the height.
        filters: Each filter's name and arguments, in order.
    """

    crop: Box | None
    size: tuple[Dimension, Dimension]
    flips: tuple[bool, bool]
    alignment: tuple[float, float]
    is_fit_in: bool
    is_adaptive: bool
    is_full: bool
    is_smart: bool
    filters: tuple[tuple[str, str], ...]

    def get_filter(self, name: str) -> str | None:
        """Return the arguments of the last filter of that name, or None if there is none."""
        return dict(self.filters).get(name)


def has_valid_signature(raw_path: bytes, key: str) -> bool:
    """Whether the first segment is the base64url HMAC-SHA1 of the rest, as it was sent."""
    signature, _, payload = raw_path[1:].partition(b"/")
    expected = base64.urlsafe_b64encode(hmac.digest(os.fsencode(key), payload, "sha1"))
    return hmac.compare_digest(unquote_to_bytes(signature), expected)


def parse_corners(text: str) -> Box:
    """Parse LEFTxTOP:RIGHTxBOTTOM."""
    return Box(*map(int, re.split("[x:]", text)))


def parse_url(path: str) -> tuple[ThumborOptions, str]:
    """Split a decoded path, without its signature, into the options and the photo's name.

    Raises:
        UsageError: If it has an unsupported operation or filter. The message names it.
    """
    matches = {}
    for name, pattern in _SEGMENT_PATTERNS.items():
        if match := re.match(f"(?:{pattern})/", path, re.ASCII):
            matches[name], path = match, path[match.end() :]
    texts = {name: match[0][:-1] for name, match in matches.items()}
    if "unsupported" in texts:
        raise UsageError(f"the thumbor operation {texts['unsupported']!r} is not supported")
    x_sign, width, y_sign, height = matches["size"].groups("") if "size" in matches else [""] * 4
    fit_in = texts.get("fit_in", "")
    options = ThumborOptions(
        crop=parse_corners(texts["crop"]) if "crop" in texts else None,
        size=(_parse_dimension(width), _parse_dimension(height)),
        flips=(bool(x_sign), bool(y_sign)),
        alignment=(
            _ALIGNMENTS[texts.get("horizontal", "center")],
            _ALIGNMENTS[texts.get("vertical", "middle")],
        ),
        is_fit_in=bool(fit_in),
        is_adaptive="adaptive" in fit_in,
        is_full="full" in fit_in,
        is_smart="smart" in texts,
        filters=_parse_filters(matches["filters"][1]) if "filters" in matches else (),
    )
    return options, path


def _parse_dimension(text: str) -> Dimension:
    return "orig" if text == "orig" else int(text or 0)


def _parse_filters(text: str) -> tuple[tuple[str, str], ...]:
    filters = []
    for call in re.split(r"(?<=\)):", text) if text else ():
        name, _, rest = call.partition("(")
        if name not in _FILTER_ARGUMENTS:
            supported = ", ".join(_FILTER_ARGUMENTS)
            raise UsageError(f"the filter {name!r} is not supported; the filters are {supported}")
        if not re.fullmatch(rf"(?:{_FILTER_ARGUMENTS[name]})\)", rest, re.ASCII):
            raise UsageError(f"the filter {name!r} does not support the arguments in {call!r}")
        filters.append((name, rest[:-1]))
    if len(filters) > _MAX_FILTER_COUNT:
        raise UsageError(f"a URL may have {_MAX_FILTER_COUNT} filters, got {len(filters)}")
    return tuple(filters)
