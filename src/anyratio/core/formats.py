"""File formats. Image formats have Pillow's names."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

from anyratio.core.errors import UsageError

FORMAT_SUFFIXES = {
    "JPEG": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
}
# Includes formats that cannot be decoded, so that such an input gets an error and is not skipped.
PHOTO_SUFFIXES = (
    ".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp",
    ".tif", ".tiff", ".avif", ".avifs", ".heic", ".heif", ".hif", ".jxl",
)  # fmt: skip
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".webm", ".mkv")
VideoFormat = Literal["mp4", "mov", "webm", "mkv"]
# Matroska, QuickTime, or a video brand of MP4; HEIC, AVIF and raw photos have other brands.
VIDEO_SIGNATURE = re.compile(
    rb"\x1aE\xdf\xa3|....(moov|mdat|wide|ftyp(iso|mp4|avc1|qt  |M4V|3g|dash|MSNV|XAVC))", re.DOTALL
)
# In other formats, additional images are pages or depth maps.
ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF"}
MEDIA_TYPES = {name: f"image/{name.lower()}" for name in FORMAT_SUFFIXES}


def parse_format(name: str) -> str:
    """Return Pillow's name for a format name or file suffix, such as "jpg" or ".PNG".

    Raises:
        UsageError: If the format cannot be written.
    """
    for format_name, suffixes in FORMAT_SUFFIXES.items():
        if "." + str(name).strip().lower().lstrip(".") in suffixes:
            return format_name
    raise UsageError(f"cannot write {name!r}: the formats are jpg, png, webp, avif, gif and tif")


def is_video_file(path: Path) -> bool:
    """Return whether ``path`` has a clip's suffix, or has no photo's and starts like a clip."""
    name = path.name.lower()
    if name.endswith(PHOTO_SUFFIXES + VIDEO_SUFFIXES) or not os.path.isfile(path):  # noqa: PTH113
        return name.endswith(VIDEO_SUFFIXES)
    with suppress(OSError), path.open("rb") as file:
        return bool(VIDEO_SIGNATURE.match(file.read(16)))
    return False
