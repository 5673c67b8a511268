"""An encoded result, and the response that carries it."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from fastapi.responses import Response

from anyratio.core.formats import FORMAT_SUFFIXES, MEDIA_TYPES

HEADERS = {
    "Anyratio-Method": "What was done: crop, carve, retarget or extend.",
    "Anyratio-Box": "The part of the upright source that was used: x0,y0,x1,y1.",
    "Anyratio-Size": "The result's width,height.",
    "Anyratio-Invented": "The fraction of the result that was painted, 0 to 1.",
    "Anyratio-Subject-Kept": "The fraction of the subject that was kept, 0 to 1.",
    "Anyratio-Review": "Review flags, as a JSON list; [] if none.",
    "Anyratio-Notes": "Information that needs no check, as a JSON list.",
}
IMAGE_RESPONSE: dict[str, Any] = {
    "description": "The fitted image.",
    "content": {media_type: {} for media_type in MEDIA_TYPES.values()},
    "headers": {
        name: {"description": description, "required": True, "schema": {"type": "string"}}
        for name, description in HEADERS.items()
    },
}
_UNSAFE_CHARACTERS = re.compile(
    r'[\x00-\x1f\x7f-\x9f<>:"|?*\u202a-\u202e\u2066-\u2069\ud800-\udfff]'
)
_MAX_STEM_BYTES = 180  # bytes; the target and suffix must still fit in a file system's 255


def sanitize_stem(name: str | None) -> str:
    """A client's file name without its directories and suffix, valid on any file system."""
    stem = _UNSAFE_CHARACTERS.sub("_", PurePosixPath((name or "").replace("\\", "/")).stem)
    return stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(". ") or "photo"


def build_content_disposition(name: str, disposition_type: str = "inline") -> str:
    ascii_name = re.sub(r"[^\w.@ -]", "_", name, flags=re.ASCII)
    return f"{disposition_type}; filename=\"{ascii_name}\"; filename*=UTF-8''{quote(name, safe='')}"


def _format_fraction(value: float | None) -> str:
    return "" if value is None else f"{value:f}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class EncodedImage:
    data: bytes
    format: str
    slug: str  # the target, as spelled in a file name
    row: dict[str, Any]  # as in the command's JSON lines

    def build_file_name(self, source_name: str | None) -> str:
        return f"{sanitize_stem(source_name)}_{self.slug}{FORMAT_SUFFIXES[self.format][0]}"

    @property
    def headers(self) -> dict[str, str]:
        row = self.row
        values = (
            row["method"],
            ",".join(map(str, row["box"])),
            ",".join(map(str, row["size"])),
            *(_format_fraction(row[key]) for key in ("invented", "subject_kept")),
            *(json.dumps(row[key]) for key in ("review", "notes")),
        )
        return {name: text for name, text in zip(HEADERS, values, strict=True) if text}

    def make_response(self, source_name: str | None) -> Response:
        disposition = {
            "Content-Disposition": build_content_disposition(self.build_file_name(source_name))
        }
        return Response(self.data, 200, self.headers | disposition, MEDIA_TYPES[self.format])
