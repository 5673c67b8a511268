"""An encoded result, and the response that carries it."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from fastapi.responses import Response

from anyratio.core.options import FORMAT_SUFFIXES, MEDIA_TYPES

HEADERS = {
    "Anyratio-Method": "What was done: crop, carve, retarget or extend.",
    "Anyratio-Box": "The part of the upright source that was used: x0,y0,x1,y1.",
    "Anyratio-Size": "The result's width,height.",
    "Anyratio-Invented": "The share of the result that was painted, 0 to 1.",
    "Anyratio-Subject-Kept": "The share of the subject that was kept, 0 to 1.",
    "Anyratio-Review": "Reasons a person should look, as a JSON list; [] if none.",
    "Anyratio-Notes": "What is worth knowing but needs no look, as a JSON list.",
}
PICTURE_RESPONSE: dict[str, Any] = {
    "description": "The fitted picture.",
    "content": {kind: {} for kind in MEDIA_TYPES.values()},
    "headers": {
        name: {"description": meaning, "required": True, "schema": {"type": "string"}}
        for name, meaning in HEADERS.items()
    },
}
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"|?*\u202a-\u202e\u2066-\u2069\ud800-\udfff]')
_LONGEST_STEM = 180  # bytes; the target and suffix must still fit in a file system's 255


def safe_stem(name: str | None) -> str:
    """A client's file name without its folders and suffix, fit to be a file name anywhere."""
    stem = _UNSAFE.sub("_", PurePosixPath((name or "").replace("\\", "/")).stem)
    return stem.encode()[:_LONGEST_STEM].decode(errors="ignore").lstrip(". ") or "photo"


def content_disposition(name: str, kind: str = "inline") -> str:
    plain = re.sub(r"[^\w.@ -]", "_", name, flags=re.ASCII)
    return f"{kind}; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"


@dataclass(frozen=True)
class Picture:
    data: bytes
    format: str
    slug: str  # the target, as it stands in a file name
    row: dict[str, Any]  # as in the command's JSON lines

    def file_name(self, source_name: str | None) -> str:
        return f"{safe_stem(source_name)}_{self.slug}{FORMAT_SUFFIXES[self.format][0]}"

    @property
    def headers(self) -> dict[str, str]:
        row = self.row
        values = (
            row["method"],
            ",".join(map(str, row["box"])),
            ",".join(map(str, row["size"])),
            *(f"{row[key]:f}".rstrip("0").rstrip(".") for key in ("invented", "subject_kept")),
            *(json.dumps(row[key]) for key in ("review", "notes")),
        )
        return dict(zip(HEADERS, values, strict=True))

    def response(self, source_name: str | None) -> Response:
        named = {"Content-Disposition": content_disposition(self.file_name(source_name))}
        return Response(self.data, 200, self.headers | named, MEDIA_TYPES[self.format])
