"""A photo, from a path, bytes, a PIL image or an array. It decodes no larger than it must."""

import io
import math
import os
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Size
from anyratio.core.limits import MAX_PIXELS, validate_source_size
from anyratio.image_io import color_management
from anyratio.image_io.animation import Animation, read_animation
from anyratio.image_io.decoding import count_frames, open_image, translate_decode_errors
from anyratio.image_io.icc import colors_of
from anyratio.image_io.metadata import Metadata
from anyratio.imageops.arrays import Pixels
from anyratio.imageops.resize import compute_size_for_area, resize_image

PhotoLike = str | os.PathLike[str] | bytes | Image.Image | Pixels

_SMALLEST_DECODE = 2_000_000  # pixels; enough for most social sizes, so one decode often serves all
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Photo:
    """Upright pixels on demand, with what a result should inherit from the file."""

    def __init__(self, source: PhotoLike, max_pixels: int = MAX_PIXELS) -> None:
        self.path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.animation: Animation | None = None
        self.review: list[str] = []  # what every result of this photo should be checked for
        self._decoded: dict[int, Image.Image] = {}  # by the factor it is reduced by
        self._lock = threading.Lock()
        with translate_decode_errors(self.path or "photo"):
            image, data = self._open(source, max_pixels)
            # A phone's MPO is a JPEG with a second picture (depth or gain) attached.
            self.format = "JPEG" if image.format == "MPO" else image.format
            self._jpeg = data if self.format == "JPEG" else b""
            self.lossless_webp = self.format == "WEBP" and _is_lossless_webp(data)
            self._profile, self._hdr = colors_of(image, data)
            if self._hdr:
                self.review.append("HDR tones mapped to SDR")
            if self.format == "TIFF" and getattr(image, "is_animated", False):
                self.review.append("only one of several pages")
            kept_profile = None if self._hdr else color_management.rgb_profile(self._profile)
            self.metadata = Metadata.read(image, kept_profile, data)
            if self.format == "TIFF":
                image.load()  # turns it upright and drops the tag
                image = color_management.eight_bit_gray(image)  # while its depth is known
            self._orientation = image.getexif().get(ExifTags.Base.Orientation)
            self._stored_size = image.size
            if count_frames(image) > 1:
                self._read_frames(image)
            elif not self._jpeg:
                # A copy keeps the caller's image from changing, and from changing ours.
                self._decoded[1] = self._upright(image if data else image.copy())

    def _open(self, source: PhotoLike, max_pixels: int) -> tuple[Image.Image, bytes]:
        data = b""
        if isinstance(source, np.ndarray):
            source = _from_array(source)
        if self.path:
            # The header first, so that a huge file of another kind is never read in.
            with self.path.open("rb") as file:
                validate_source_size(open_image(file).size, 1, max_pixels)
                file.seek(0)
                source = file.read()
        if isinstance(source, bytes | bytearray | memoryview):
            data = bytes(source)
            source = open_image(io.BytesIO(data))
        if not isinstance(source, Image.Image):
            raise UsageError(
                f"a photo is a path, bytes, a PIL image or an array, not {type(source).__name__}"
            )
        if not source.width * source.height:
            raise ValueError("it has no pixels")
        validate_source_size(source.size, count_frames(source), max_pixels)
        return source, data

    def _read_frames(self, image: Image.Image) -> None:
        shown = image.tell()
        self.animation = read_animation(image, lambda frame: self._upright(frame.copy()))
        self._decoded[1] = self.animation.frames[0]
        image.seek(shown)  # it may be the caller's

    def _upright(self, image: Image.Image) -> Image.Image:
        image.load()
        image = color_management.to_working_mode(image, self._profile)
        if self._hdr:
            image = color_management.convert_profile(image, self._profile, to_srgb=True)
        return image.transpose(_TURNS[self._orientation]) if self._orientation in _TURNS else image

    @property
    def size(self) -> Size:
        width, height = self._stored_size
        return (height, width) if self._orientation in {5, 6, 7, 8} else (width, height)

    def decode(self, scale: float = 1.0) -> Image.Image:
        """The whole upright photo, or first frame, at ``scale`` or larger. Treat it as read-only.

        Each scale always gives the same pixels, whatever was asked for before, so a plan
        cannot depend on the sizes wanted. Small scales share the decode that analysis uses.
        """
        width, height = self._stored_size
        most = min(8, 1 / scale, math.sqrt(width * height / _SMALLEST_DECODE)) if self._jpeg else 1
        factor = 2 ** int(math.log2(max(1, most)))
        with self._lock, translate_decode_errors(self.path or "photo"):
            if factor not in self._decoded:
                image = open_image(io.BytesIO(self._jpeg))
                image.draft(None, (max(1, width // factor), max(1, height // factor)))
                self._decoded[factor] = self._upright(image)
            return self._decoded[factor]

    def frames(self, scale: float = 1.0) -> Sequence[Image.Image]:
        """As ``decode``, for every frame. A still has one."""
        return self.animation.frames if self.animation else [self.decode(scale)]

    def thumbnail(self, area: int, frame: int = 0) -> Image.Image:
        size = compute_size_for_area(self.size, area)
        return resize_image(self.frames(max(size) / max(self.size))[frame], size, quick=True)


def _is_lossless_webp(data: bytes) -> bool:
    """Told by the first chunk of pixels, since coded pixels may spell any chunk's name."""
    at = 12
    while (name := data[at : at + 4]) not in {b"VP8L", b"VP8 ", b""}:
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        at += 8 + (16 if name == b"ANMF" else size + size % 2)  # a frame's chunks lie inside it
    return name == b"VP8L"


def _from_array(array: Pixels) -> Image.Image:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in {(), (1,), (3,), (4,)}:
        raise UsageError(
            "an array must be uint8 and shaped (height, width) or (height, width, 3 or 4), "
            f"not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
