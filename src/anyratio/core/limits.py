"""Bounds on the work that one call can ask for."""

from anyratio.core.errors import LimitError, UsageError
from anyratio.core.geometry import Size

MAX_PIXELS = 250_000_000  # of a photo, and of a result, over all their frames
MAX_RATIO = 100
MAX_SIDE = 65_500  # of an exact size; JPEG holds no more
MIN_FRAME_PIXELS = 10_000  # what a tiny frame counts as, since each frame costs time of its own


def compute_pixel_cost(size: Size, frames: int = 1) -> int:
    area = size[0] * size[1]
    return area if frames == 1 else max(area, MIN_FRAME_PIXELS) * frames


def _excess(size: Size, frames: int, max_pixels: int) -> str:
    count = f" times {frames:,} frames" if frames > 1 else ""
    return f"{size[0]}x{size[1]}{count} is past the limit of {max_pixels / 1e6:.4g} megapixels"


def validate_source_size(size: Size, frames: int, max_pixels: int) -> None:
    if compute_pixel_cost(size, frames) > max_pixels:
        raise LimitError(_excess(size, frames, max_pixels))


def validate_output_size(size: Size, frames: int, max_pixels: int) -> None:
    if compute_pixel_cost(size, frames) > max_pixels:
        raise UsageError(
            f"a result of {_excess(size, frames, max_pixels)}; ask for a smaller size in pixels"
        )
