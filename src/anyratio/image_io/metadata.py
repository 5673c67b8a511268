"""What a result says about itself: built afresh from an allow-list, so GPS never travels."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from PIL import ExifTags, Image, IptcImagePlugin

_NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "cc": "http://creativecommons.org/ns#",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
}
_SOURCE_TYPE = "Iptc4xmpExt:DigitalSourceType"
_SOURCE_TYPES = "http://cv.iptc.org/newscodes/digitalsourcetype/"
_LICENSOR, _LICENSOR_URL = "plus:Licensor", "plus:LicensorURL"  # of each, only that is kept
# Each property kept, and the RDF container that it takes.
_KEPT = {
    "dc:creator": "Seq",
    "dc:rights": "Alt",
    "dc:description": "Alt",
    "photoshop:Credit": None,
    "Iptc4xmpCore:AltTextAccessibility": "Alt",
    "xmpRights:UsageTerms": "Alt",
    "xmpRights:WebStatement": None,
    "xmpRights:Marked": None,
    "cc:license": None,
    "cc:attributionName": None,
    "cc:attributionURL": None,
    _LICENSOR: "Seq",
    _SOURCE_TYPE: None,
}
_KEPT_EXIF = {
    ExifTags.Base.Artist: "dc:creator",
    ExifTags.Base.Copyright: "dc:rights",
    ExifTags.Base.ImageDescription: "dc:description",
}
_KEPT_IPTC = {80: "dc:creator", 116: "dc:rights", 120: "dc:description", 110: "photoshop:Credit"}
_KEPT_PNG = {"Author": "dc:creator", "Copyright": "dc:rights", "Description": "dc:description"}
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"

_CREDENTIALS = b"jumdc2pa"  # how a C2PA manifest store begins, in every format
_GENERATED = re.compile(rb"digitalsourcetype/((?:compositeWithT|t)rainedAlgorithmicMedia)")
GIF_XMP = b"!\xff\x0bXMP DataXMP"  # the application extension that holds a packet

Values = list[tuple[str | None, str]]  # language and text


def _expanded(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _text_of(item: Element) -> str:
    url = _expanded(_LICENSOR_URL)
    for part in item.iter():
        if text := part.text if part.tag == url else part.get(url):
            return text
    return item.get(_expanded("rdf:resource"), item.text or "")


def _read_xmp(packet: bytes) -> dict[str, Values]:
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return {}
    found: dict[str, Values] = {}
    # Only the photo's own descriptions: nested ones belong to its ingredients and history.
    for rdf in root.iter(_expanded("rdf:RDF")):
        for description in rdf:
            for name in _KEPT:
                if (text := description.get(_expanded(name))) is not None:
                    found[name] = [(None, text)]
                for element in description.findall(_expanded(name)):
                    found[name] = [
                        (item.get(_LANGUAGE), _text_of(item))
                        for item in list(element.iter(_expanded("rdf:li"))) or [element]
                    ]
    return found


def _printable(text: str) -> str:
    """XML cannot hold control characters."""
    return "".join(c for c in text if c >= " " or c == "\n")


def _decoded(raw: bytes) -> str:
    """These fields seldom say their encoding, but valid UTF-8 is never meant as anything else."""
    try:
        return _printable(raw.decode())
    except UnicodeDecodeError:
        return _printable(raw.decode("cp1252", "replace"))


def _raw_profile(image: Image.Image, kind: str) -> bytes:
    """How ImageMagick keeps metadata in a PNG: a name, a length, then lines of hex."""
    try:
        return bytes.fromhex(image.info.get(f"Raw profile type {kind}", "").split("\n", 3)[-1])
    except ValueError:
        return b""


def _read_iptc(image: Image.Image) -> dict[str, Values]:
    records: dict[Any, Any] = {}
    with suppress(OSError, SyntaxError, ValueError, IndexError, TypeError):
        records |= IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
    block = _raw_profile(image, "iptc") or _raw_profile(image, "8bim").partition(b"8BIM\4\4")[2]
    for match in re.finditer(rb"\x1c\x02(.)(..)", block, re.DOTALL):
        value = block[match.end() : match.end() + int.from_bytes(match[2])]
        records.setdefault((2, ord(match[1])), []).append(value)
    return {
        name: [(None, _decoded(item)) for item in (raw if isinstance(raw, list) else [raw]) if item]
        for number, name in _KEPT_IPTC.items()
        if (raw := records.get((2, number)))
    }


def _read_windows_author(exif: Image.Exif) -> dict[str, Values]:
    raw = exif.get(ExifTags.Base.XPAuthor)
    if not isinstance(raw, bytes) or exif.get(ExifTags.Base.Artist):
        return {}
    return {"dc:creator": [(None, _printable(raw.decode("utf-16-le", "replace")))]}


@dataclass(frozen=True)
class Metadata:
    profile: bytes | None = None  # ICC, always one for RGB
    exif_fields: dict[int, str] = field(default_factory=dict)
    xmp_fields: dict[str, Values] = field(default_factory=dict)
    had_credentials: bool = False  # C2PA signs the source's bytes, so it cannot be carried over

    @classmethod
    def read(cls, image: Image.Image, profile: bytes | None, data: bytes) -> "Metadata":
        exif = image.getexif()
        texts = {int(t): exif[t] for t in _KEPT_EXIF if isinstance(exif.get(t), str)}
        packet = image.info.get("xmp") or _raw_profile(image, "xmp")
        if image.format == "GIF":  # Pillow passes over it there
            packet = b"".join(data.partition(GIF_XMP)[2].partition(b"</x:xmpmeta>")[:2])
        xmp = _read_xmp(packet) if isinstance(packet, bytes) else {}
        png: dict[str, Values] = {
            name: [(None, _printable(image.info[key]))]
            for key, name in _KEPT_PNG.items()
            if isinstance(image.info.get(key), str)
        }
        fields = {
            name: filled
            for layer in (_read_windows_author(exif), png, _read_iptc(image), xmp)
            for name, values in layer.items()
            if (filled := [value for value in values if value[1].strip()])
        }
        # A JPEG keeps them in its header, which spares a search of the whole file.
        header = b"".join(part for _, part in image.applist) if hasattr(image, "applist") else data
        signed = header.find(_CREDENTIALS)
        # Generators often leave their mark nowhere else.
        if signed >= 0 and (mark := _GENERATED.search(header, signed)):
            fields.setdefault(_SOURCE_TYPE, [(None, _SOURCE_TYPES + mark[1].decode())])
        return cls(profile, texts, fields, signed >= 0)

    def exif_tags(self) -> dict[int, bytes]:
        # Pillow reads these as Latin-1, so that gives back the very bytes the file held.
        return {tag: text.encode("latin-1", "replace") for tag, text in self.exif_fields.items()}

    def exif(self) -> bytes:
        exif = Image.Exif()
        exif.update(self.exif_tags())
        return exif.tobytes() if self.exif_fields else b""

    def xmp(self, source_type: str | None, *, with_exif: bool = False) -> bytes:
        """The XMP packet, marked with an IPTC digital source type if pixels were altered."""
        fields = dict(self.xmp_fields)
        for tag, raw in self.exif_tags().items() if with_exif else ():
            fields.setdefault(_KEPT_EXIF[ExifTags.Base(tag)], [(None, _decoded(raw))])
        # Our own mark never replaces one that says the photo came from a generator.
        synthetic = any(
            word in text.lower()
            for _, text in fields.get(_SOURCE_TYPE, [])
            for word in ("algorithmicmedia", "synthetic")
        )
        if source_type and not synthetic:
            fields[_SOURCE_TYPE] = [(None, _SOURCE_TYPES + source_type)]
        if not any(fields.values()):
            return b""
        root = Element("x:xmpmeta", {f"xmlns:{name}": uri for name, uri in _NAMESPACES.items()})
        description = SubElement(SubElement(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
        for name, values in fields.items():
            element, container = SubElement(description, name), _KEPT[name]
            if container is None:
                element.text = values[0][1] if values else ""
                continue
            items = SubElement(element, f"rdf:{container}")
            for language, text in values:
                attributes = {"xml:lang": language or "x-default"} if container == "Alt" else {}
                item = SubElement(items, "rdf:li", attributes)
                if name == _LICENSOR:
                    item = SubElement(SubElement(item, "rdf:Description"), _LICENSOR_URL)
                item.text = text
        return ElementTree.tostring(root, encoding="unicode").encode()
