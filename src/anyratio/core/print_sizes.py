"""Physical lengths, paper sizes and the pixel layout of a print."""

import re
from typing import Literal

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Size

Orientation = Literal["auto", "portrait", "landscape"]
PrintSize = tuple[float, float]  # width and height in inches

DEFAULT_DPI = 300
MAX_DPI = 9600
INCHES_PER_UNIT = {"in": 1.0, "cm": 1 / 2.54, "mm": 1 / 25.4}
PAPER_SIZES = {
    "a0": "841x1189mm",
    "a1": "594x841mm",
    "a2": "420x594mm",
    "a3": "297x420mm",
    "a4": "210x297mm",
    "a5": "148x210mm",
    "a6": "105x148mm",
    "a7": "74x105mm",
    "letter": "8.5x11in",
}

_LENGTH_PATTERN = re.compile(r"([0-9]{0,4}[.,]?[0-9]{1,6})\s*(in|cm|mm)")
_MAX_BLEED_INCHES = 4  # a canvas wrap needs about 2


def parse_bleed(text: str) -> float:
    """Return the inches in a length such as "3mm" or "0.125in".

    Raises:
        UsageError: If ``text`` has no unit, or exceeds 4 inches.
    """
    match = _LENGTH_PATTERN.fullmatch(str(text).strip().lower())
    inches = float(match[1].replace(",", ".")) * INCHES_PER_UNIT[match[2]] if match else None
    if inches is None or inches > _MAX_BLEED_INCHES:
        raise UsageError(
            f"bleed must be a length up to {_MAX_BLEED_INCHES}in with its unit, "
            f"such as 3mm or 0.125in, got {text!r}"
        )
    return inches


def orient_print(size: PrintSize, orientation: Orientation, photo_size: Size) -> PrintSize:
    """Return ``size``, transposed if necessary. With "auto", a square photo leaves it as given."""
    signs = {"portrait": -1, "landscape": 1, "auto": photo_size[0] - photo_size[1]}
    return size[::-1] if signs[orientation] * (size[0] - size[1]) < 0 else size


def convert_to_pixels(size: PrintSize, dpi: int) -> Size:
    """Return the pixel size of a print at ``dpi``."""
    return max(1, round(size[0] * dpi)), max(1, round(size[1] * dpi))
