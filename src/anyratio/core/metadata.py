"""What a result inherits from its source file."""

from dataclasses import dataclass, field
from typing import Literal

Subsampling = Literal["4:2:0", "4:2:2", "4:4:4"]
# Each value's qualifier and text. The qualifier is a language, or a structure's field name.
XmpValues = list[tuple[str | None, str]]


@dataclass(frozen=True)
class Metadata:
    """The allow-listed metadata and the encoding properties of a source.

    Attributes:
        profile: The ICC profile, always for RGB.
        exif_fields: Text by EXIF tag.
        xmp_fields: Values by prefixed XMP property name.
        had_credentials: Whether it had a C2PA manifest, which signs the source's bytes and so
            cannot be copied.
        keep_private: Whether the date taken, keywords and rating are written.
        dpi: The print resolution.
        subsampling: The chroma resolution.
        is_lossless_webp: Whether WebP output is lossless by default.
        is_indexed: Whether the source has a palette.
    """

    profile: bytes | None = None
    exif_fields: dict[int, str] = field(default_factory=dict)
    xmp_fields: dict[str, XmpValues] = field(default_factory=dict)
    had_credentials: bool = False
    keep_private: bool = False
    dpi: float | None = None
    subsampling: Subsampling = "4:4:4"
    is_lossless_webp: bool = False
    is_indexed: bool = False
