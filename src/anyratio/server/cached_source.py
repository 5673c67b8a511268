"""A cached scene's photo, which can let go of its pixels and read them again."""

import threading
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from anyratio.core.geometry import Size
from anyratio.image_io.source import Photo

_BYTES_A_PIXEL = 4  # as Pillow stores RGB
_SMALLEST = 1e-3  # a scale that gives the decode which analysis uses


class KeptPhoto:
    def __init__(self, source: bytes | Path, max_pixels: int) -> None:
        self._source, self._max_pixels = source, max_pixels
        self._lock = threading.Lock()
        # The photo and its decodes' bytes, in one attribute so that `release` needs no lock.
        self._held: tuple[Photo, dict[Size, int]] | None = None
        self.size = self._hold()[0].size
        self._file_bytes = len(source) if isinstance(source, bytes) else source.stat().st_size

    def _hold(self) -> tuple[Photo, dict[Size, int]]:
        with self._lock:
            self._held = held = self._held or (Photo(self._source, self._max_pixels), {})
            return held

    def opened(self, scale: float = _SMALLEST) -> Photo:
        """The photo, decoded at ``scale``; that decode counts towards ``nbytes``."""
        photo, decodes = self._hold()
        frames = photo.frames(scale)
        width, height = frames[0].size
        decodes[width, height] = _BYTES_A_PIXEL * width * height * len(frames)
        return photo

    @property
    def nbytes(self) -> int:
        if held := self._held:
            return self._file_bytes + sum(held[1].copy().values())
        return self._file_bytes if isinstance(self._source, bytes) else 0

    def release(self) -> None:
        self._held = None

    def decode(self, scale: float = 1.0) -> Image.Image:
        return self.opened(scale).decode(scale)

    def frames(self, scale: float = 1.0) -> Sequence[Image.Image]:
        return self.opened(scale).frames(scale)

    def thumbnail(self, area: int, frame: int = 0) -> Image.Image:
        return self.opened().thumbnail(area, frame)
