"""What a fit gives back."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from PIL import Image

from anyratio.core.errors import OutputError
from anyratio.core.options import QUALITY, parse_format
from anyratio.core.plan import Plan
from anyratio.image_io import encoding
from anyratio.image_io.animation import Animation
from anyratio.image_io.metadata import Metadata
from anyratio.imageops.arrays import Mask
from anyratio.imageops.resize import compute_size_for_area, resize_image

_LOWEST_QUALITY = 20  # to which a byte limit may push an encoder
_NOTEBOOK_AREA = 400_000  # pixels


@dataclass(frozen=True, eq=False)
class Result:
    frames: Sequence[Image.Image] = field(repr=False)  # a still has one
    plan: Plan
    review: list[str]  # reasons a person should look; empty if none
    subject_kept: float | None  # None for a plan rendered without analysis
    format: str  # Pillow's name for what `encode` gives unless told otherwise
    source_type: str | None  # the IPTC term for what was altered, if anything
    metadata: Metadata = field(repr=False)
    source_path: Path | None = field(repr=False)
    durations: Sequence[float] = field(default=(), repr=False)  # ms for each frame; none if still
    plays: int = 0  # of an animation; 0 is for ever
    max_bytes: int | None = None
    lossless: bool = False  # the source is a lossless WebP

    @property
    def image(self) -> Image.Image:
        """The picture, or an animation's first frame."""
        return self.frames[0]

    @cached_property
    def invented(self) -> Mask:
        """True for each output pixel that was painted."""
        return self.plan.invented()

    @property
    def notes(self) -> list[str]:
        """What is worth knowing but needs no look."""
        return ["Content Credentials dropped"] if self.metadata.had_credentials else []

    def encode(self, format: str | None = None, quality: int = QUALITY) -> bytes:
        """The file's bytes, with profile and credits. Quality gives way to a byte limit."""
        name = parse_format(format or self.format)
        picture = (
            Animation(self.frames, self.durations, self.plays) if self.durations else self.image
        )

        def at(quality: int, lossless: bool = False) -> bytes:
            return encoding.encode_image(
                picture, name, quality, self.metadata, self.source_type, lossless=lossless
            )

        data = at(quality, self.lossless and quality == QUALITY)
        if not self.max_bytes or len(data) <= self.max_bytes or name in encoding.LOSSLESS_FORMATS:
            return data
        fitting, low, high = None, _LOWEST_QUALITY, quality - 1
        while low <= high:
            data = at(middle := (low + high) // 2)
            if len(data) <= self.max_bytes:
                fitting, low = data, middle + 1
            else:
                high = middle - 1
        return fitting or data

    def save(self, path: str | os.PathLike[str], quality: int = QUALITY) -> None:
        """Write atomically, in the format that the suffix names. The source is never replaced."""
        path, source = Path(path), self.source_path
        if source and path.exists() and source.exists() and path.samefile(source):
            raise OutputError(f"cannot write {path}: it is the source photo")
        encoding.write_output_file(path, self.encode(path.suffix or path.name, quality))

    def _repr_png_(self) -> bytes:
        """How a notebook shows it: small, since the picture is saved in the notebook."""
        small = resize_image(self.image, compute_size_for_area(self.image.size, _NOTEBOOK_AREA))
        return encoding.encode_image(small, "PNG", QUALITY, Metadata(self.metadata.profile))
