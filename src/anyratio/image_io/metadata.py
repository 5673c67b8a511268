"""Read a source's metadata through an allow-list, and build a result's from it.

Nothing is copied wholesale, so location, serial numbers and thumbnails never reach a result.
"""

import re
from contextlib import suppress
from numbers import Real
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin, JpegImagePlugin

from anyratio.core.fills import GENERATIVE_SOURCE_TYPE
from anyratio.core.metadata import Metadata, Subsampling, XmpValues
from anyratio.image_io import xmp

_Tag = ExifTags.Base
_Properties = dict[str, XmpValues]

_EXIF_PROPERTIES: dict[int, str] = {
    _Tag.Artist: "dc:creator",
    _Tag.Copyright: "dc:rights",
    _Tag.ImageDescription: "dc:description",
}
_EXIF_DATE_TAGS = _Tag.DateTimeOriginal, _Tag.OffsetTimeOriginal
_WINDOWS_PROPERTIES = {
    _Tag.XPAuthor: "dc:creator",
    _Tag.XPTitle: "dc:title",
    _Tag.XPKeywords: "dc:subject",
}
_IPTC_PROPERTIES = {
    5: "dc:title",
    25: "dc:subject",
    40: "photoshop:Instructions",
    55: "photoshop:DateCreated",
    80: "dc:creator",
    85: "photoshop:AuthorsPosition",
    105: "photoshop:Headline",
    110: "photoshop:Credit",
    115: "photoshop:Source",
    116: "dc:rights",
    120: "dc:description",
}
_PNG_PROPERTIES = {
    "Author": "dc:creator",
    "Copyright": "dc:rights",
    "Description": "dc:description",
    "Title": "dc:title",
}
_SOURCE_TYPE_URL = "http://cv.iptc.org/newscodes/digitalsourcetype/"
_AI_SOURCE_TYPES = "(?:compositeWithT|t)rainedAlgorithmicMedia|compositeSynthetic"
_C2PA_SIGNATURE = b"jumdc2pa"  # starts a manifest store, in every format
_C2PA_AI_MARK = re.compile(f"digitalsourcetype/({_AI_SOURCE_TYPES})".encode())


def read_metadata(image: Image.Image, profile: bytes | None, data: bytes) -> Metadata:
    """Collect what results inherit.

    Args:
        image: The opened source.
        profile: The RGB profile of its decoded pixels.
        data: The file's bytes, or none for a caller's image.
    """
    exif = image.getexif()
    tags = {tag: exif.get(tag) for tag in _EXIF_PROPERTIES}
    tags |= {tag: exif.get_ifd(ExifTags.IFD.Exif).get(tag) for tag in _EXIF_DATE_TAGS}
    packet = image.info.get("xmp") or _read_raw_profile(image, "xmp")
    if image.format == "GIF":  # Pillow skips the extension
        packet = b"".join(data.partition(xmp.GIF_EXTENSION)[2].partition(b"</x:xmpmeta>")[:2])
    layers = (  # later ones take precedence
        _read_windows_properties(exif),
        _read_png_properties(image),
        _read_iptc_properties(image),
        xmp.parse_xmp(packet) if isinstance(packet, bytes) else {},
    )
    properties = {
        name: non_empty
        for layer in layers
        for name, values in layer.items()
        if (non_empty := [value for value in values if value[1].strip()])
    }
    # A JPEG keeps its manifest in the header, which spares a search of the whole file.
    header = b"".join(part for _, part in image.applist) if hasattr(image, "applist") else data
    manifest_offset = header.find(_C2PA_SIGNATURE)
    # Generators often leave their mark nowhere else.
    mark = _C2PA_AI_MARK.search(header, manifest_offset) if manifest_offset >= 0 else None
    if mark and not re.search(_AI_SOURCE_TYPES, _get_source_type(properties)):
        properties[xmp.SOURCE_TYPE] = [(None, _SOURCE_TYPE_URL + mark[1].decode())]
    is_lossless_webp = image.format == "WEBP" and _is_lossless_webp(data)
    return Metadata(
        profile=profile,
        exif_fields={int(tag): text for tag, text in tags.items() if isinstance(text, str)},
        xmp_fields=properties,
        had_credentials=manifest_offset >= 0,
        dpi=_read_dpi(image),
        subsampling="4:4:4" if is_lossless_webp else _read_subsampling(image, data),
        is_lossless_webp=is_lossless_webp,
        is_indexed=image.mode in {"P", "1"},
    )


def build_exif(metadata: Metadata) -> Image.Exif:
    """Return the result's EXIF tags."""
    # Pillow decodes these as Latin-1, so encoding restores the file's own bytes.
    values = {tag: text.encode("latin-1", "replace") for tag, text in metadata.exif_fields.items()}
    dates = {tag: values.pop(tag) for tag in _EXIF_DATE_TAGS if tag in values}
    exif = Image.Exif()
    exif.update(values)
    if dates and metadata.keep_private:
        exif[ExifTags.IFD.Exif] = dates
    if metadata.dpi:
        exif.update({_Tag.XResolution: metadata.dpi, _Tag.YResolution: metadata.dpi})
        exif[_Tag.ResolutionUnit] = 2  # inches
    return exif


def build_xmp(metadata: Metadata, source_type: str | None, *, include_exif: bool = False) -> bytes:
    """Return the result's XMP packet.

    Args:
        metadata: The source's.
        source_type: The IPTC digital source type of the alteration, if there was one.
        include_exif: Whether to copy EXIF's text too, for a format that has no EXIF.
    """
    properties = {
        name: values
        for name, values in metadata.xmp_fields.items()
        if metadata.keep_private or name not in xmp.PRIVATE_PROPERTIES
    }
    for tag, name in _EXIF_PROPERTIES.items():
        if include_exif and (text := metadata.exif_fields.get(tag)):
            properties.setdefault(name, [(None, _decode_text(text.encode("latin-1", "replace")))])
    # A source's AI mark is never replaced, and only an AI mark replaces another synthetic one.
    stronger_types = _AI_SOURCE_TYPES
    if source_type != GENERATIVE_SOURCE_TYPE:
        stronger_types += "|algorithmicMedia"
    if source_type and not re.search(stronger_types, _get_source_type(properties), re.IGNORECASE):
        properties[xmp.SOURCE_TYPE] = [(None, _SOURCE_TYPE_URL + source_type)]
    return xmp.serialize_xmp(properties)


def _get_source_type(properties: _Properties) -> str:
    return " ".join(text for _, text in properties.get(xmp.SOURCE_TYPE, []))


def _strip_control_characters(text: str) -> str:
    """XML cannot hold them."""
    return "".join(character for character in text if character >= " " or character == "\n")


def _decode_text(raw: bytes) -> str:
    """These fields seldom declare an encoding, but valid UTF-8 is never meant as anything else."""
    try:
        return _strip_control_characters(raw.decode())
    except UnicodeDecodeError:
        return _strip_control_characters(raw.decode("cp1252", "replace"))


def _read_raw_profile(image: Image.Image, kind: str) -> bytes:
    """ImageMagick stores metadata in PNG as a name, a length, then lines of hexadecimal."""
    try:
        return bytes.fromhex(image.info.get(f"Raw profile type {kind}", "").split("\n", 3)[-1])
    except ValueError:
        return b""


def _read_png_properties(image: Image.Image) -> _Properties:
    return {
        name: [(None, _strip_control_characters(image.info[key]))]
        for key, name in _PNG_PROPERTIES.items()
        if isinstance(image.info.get(key), str)
    }


def _read_iptc_properties(image: Image.Image) -> _Properties:
    records: dict[Any, Any] = {}
    with suppress(OSError, SyntaxError, ValueError, IndexError, TypeError):
        records |= IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    block = _read_raw_profile(image, "iptc")
    block = block or _read_raw_profile(image, "8bim").partition(b"8BIM\4\4")[2]
    for match in re.finditer(rb"\x1c\x02(.)(..)", block, re.DOTALL):
        value = block[match.end() : match.end() + int.from_bytes(match[2])]
        records.setdefault((2, ord(match[1])), []).append(value)
    if isinstance(date := records.get((2, 55)), bytes):
        records[2, 55] = b"-".join([date[:4], date[4:6], date[6:8]])  # XMP takes ISO 8601
    return {
        name: [(None, _decode_text(x)) for x in (raw if isinstance(raw, list) else [raw]) if x]
        for number, name in _IPTC_PROPERTIES.items()
        if (raw := records.get((2, number)))
    }


def _read_windows_properties(exif: Image.Exif) -> _Properties:
    properties: _Properties = {}
    for tag, name in _WINDOWS_PROPERTIES.items():
        if isinstance(raw := exif.get(tag), bytes):
            text = _strip_control_characters(raw.decode("utf-16-le", "replace"))
            items = text.split(";") if tag == _Tag.XPKeywords else [text]
            properties[name] = [(None, item) for item in items]
    if exif.get(_Tag.Artist):
        properties.pop("dc:creator", None)
    if isinstance(rating := exif.get(_Tag.Rating), int):
        properties["xmp:Rating"] = [(None, str(rating))]
    return properties


def _read_dpi(image: Image.Image) -> float | None:
    exif, dpi = image.getexif(), 0.0
    # For a JPEG without a JFIF density, Pillow reports EXIF's, or else invents 72.
    if image.info.get("jfif_unit") or image.format not in {"JPEG", "MPO"}:
        dpi = max(map(float, image.info.get("dpi", (0,))))
    if not dpi and isinstance(resolution := exif.get(_Tag.XResolution), Real):
        dpi = float(resolution) * (2.54 if exif.get(_Tag.ResolutionUnit) == 3 else 1)
    return round(dpi, 1) if 1 < dpi < 65535 else None


def _read_subsampling(image: Image.Image, data: bytes) -> Subsampling:
    if image.format in {"JPEG", "MPO"}:
        sampling = JpegImagePlugin.get_sampling(image)
        if sampling == 1 and image.getexif().get(_Tag.Orientation, 1) not in (5, 6, 7, 8):
            return "4:2:2"
        return "4:2:0" if sampling == 2 or image.mode == "L" else "4:4:4"
    if image.format == "AVIF":
        flags = re.search(rb"av1C..(.)", data[:4096], re.DOTALL)
        return "4:4:4" if flags and not flags[1][0] & 0b100 else "4:2:0"  # vertical subsampling
    is_subsampled = image.format in {"WEBP", "HEIF"} and image.info.get("chroma") != 444
    return "4:2:0" if is_subsampled else "4:4:4"


def _is_lossless_webp(data: bytes) -> bool:
    """Walks to the first pixel chunk, since coded pixels may contain any chunk's name."""
    offset = 12
    while (name := data[offset : offset + 4]) not in {b"VP8L", b"VP8 ", b""}:
        size = int.from_bytes(data[offset + 4 : offset + 8], "little")
        offset += 8 + (16 if name == b"ANMF" else size + size % 2)  # a frame's chunks are nested
    return name == b"VP8L"
