"""``format=auto``: choose the output format from the Accept header."""

import re
from dataclasses import replace

from fastapi.responses import Response

from anyratio.core.formats import MEDIA_TYPES
from anyratio.core.request import FitRequest

AUTO_FORMAT = "auto"

_MODERN_FORMATS = "AVIF", "WEBP"  # by preference
_UNIVERSAL_FORMATS = "JPEG", "PNG", "GIF"
_REFUSAL_PATTERN = re.compile(r";q=0(\.0*)?(;|$)")


def is_auto_format(name: str | None) -> bool:
    return (name or "").strip().lower() == AUTO_FORMAT


def negotiate_format(request: FitRequest, accept: str) -> FitRequest:
    """Request the best format that ``accept`` names. Every browser sends */*, so it is ignored."""
    entries = accept.lower().replace(" ", "").split(",")
    accepted = {entry.partition(";")[0] for entry in entries if not _REFUSAL_PATTERN.search(entry)}
    for name in _MODERN_FORMATS:
        if MEDIA_TYPES[name] in accepted:
            return replace(request, encode=replace(request.encode, format=name))
    targets = (replace(t, accepts=t.accepts or _UNIVERSAL_FORMATS) for t in request.targets)
    return replace(request, targets=tuple(targets))


def add_vary_header(response: Response, format_name: str | None) -> Response:
    """Tell caches that a negotiated response depends on the Accept header."""
    if is_auto_format(format_name):
        response.headers.add_vary_header("Accept")
    return response
