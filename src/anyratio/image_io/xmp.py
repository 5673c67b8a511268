"""Parse and serialize the allow-listed XMP properties."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from anyratio.core.metadata import XmpValues

SOURCE_TYPE = "Iptc4xmpExt:DigitalSourceType"
PRIVATE_PROPERTIES = {"photoshop:DateCreated": None, "dc:subject": "Bag", "xmp:Rating": None}
GIF_EXTENSION = b"!\xff\x0bXMP DataXMP"  # the application extension that holds a packet

_NAMESPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "cc": "http://creativecommons.org/ns#",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
}
_LICENSOR, _LICENSOR_URL = "plus:Licensor", "plus:LicensorURL"  # only its URL is kept
_CONTACT = "Iptc4xmpCore:CreatorContactInfo"
_CONTACT_FIELDS = [
    f"Iptc4xmpCore:Ci{name}"
    for name in "AdrExtadr AdrCity AdrRegion AdrPcode AdrCtry EmailWork TelWork UrlWork".split()  # noqa: SIM905
]
# The RDF container of each allowed property.
_CONTAINERS = {
    "dc:creator": "Seq",
    "dc:rights": "Alt",
    "dc:description": "Alt",
    "dc:title": "Alt",
    "photoshop:AuthorsPosition": None,
    "photoshop:Credit": None,
    "photoshop:Headline": None,
    "photoshop:Instructions": None,
    "photoshop:Source": None,
    "Iptc4xmpCore:AltTextAccessibility": "Alt",
    "xmpRights:UsageTerms": "Alt",
    "xmpRights:WebStatement": None,
    "xmpRights:Marked": None,
    "cc:license": None,
    "cc:attributionName": None,
    "cc:attributionURL": None,
    "plus:DataMining": None,
    "plus:OtherConstraints": "Alt",
    _LICENSOR: "Seq",
    _CONTACT: None,
    SOURCE_TYPE: None,
    **PRIVATE_PROPERTIES,
}
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"


def _expand_name(name: str) -> str:
    prefix, local_name = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local_name}"


def _find_field(structure: Element, name: str) -> str | None:
    """Return a structure's field, whether it is written as an element or as an attribute."""
    tag = _expand_name(name)
    texts = (part.text if part.tag == tag else part.get(tag) for part in structure.iter())
    return next(filter(None, texts), None)


def _read_values(name: str, element: Element) -> XmpValues:
    if name == _CONTACT:
        return [(field, _find_field(element, field) or "") for field in _CONTACT_FIELDS]
    resource = _expand_name("rdf:resource")
    return [
        (
            item.get(_LANGUAGE),
            _find_field(item, _LICENSOR_URL) or item.get(resource, item.text or ""),
        )
        for item in list(element.iter(_expand_name("rdf:li"))) or [element]
    ]


def parse_xmp(packet: bytes) -> dict[str, XmpValues]:
    """Return the allowed properties of a packet, or none if it is malformed."""
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
    except (ElementTree.ParseError, ValueError, LookupError):
        return {}
    properties: dict[str, XmpValues] = {}
    # Only top-level descriptions: nested ones belong to the photo's ingredients and history.
    for rdf in root.iter(_expand_name("rdf:RDF")):
        for description in rdf:
            for name in _CONTAINERS:
                if (text := description.get(_expand_name(name))) is not None:
                    properties[name] = [(None, text)]
                for element in description.findall(_expand_name(name)):
                    properties[name] = _read_values(name, element)
    return properties


def serialize_xmp(properties: dict[str, XmpValues]) -> bytes:
    """Return a packet with non-empty ``properties``, or no bytes if there are none."""
    if not properties:
        return b""
    root = Element("x:xmpmeta", {f"xmlns:{name}": uri for name, uri in _NAMESPACES.items()})
    description = SubElement(SubElement(root, "rdf:RDF"), "rdf:Description", {"rdf:about": ""})
    for name, values in properties.items():
        element, container = SubElement(description, name), _CONTAINERS[name]
        if name == _CONTACT:
            element.set("rdf:parseType", "Resource")
            for field, text in values:
                if field:
                    SubElement(element, field).text = text
        elif container is None:
            element.text = values[0][1]
        else:
            items = SubElement(element, f"rdf:{container}")
            for language, text in values:
                attributes = {"xml:lang": language or "x-default"} if container == "Alt" else {}
                item = SubElement(items, "rdf:li", attributes)
                if name == _LICENSOR:
                    item = SubElement(SubElement(item, "rdf:Description"), _LICENSOR_URL)
                item.text = text
    return ElementTree.tostring(root, encoding="unicode").encode()
