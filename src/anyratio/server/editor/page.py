"""Serves the page and its files."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

router = APIRouter()

_STATIC_DIRECTORY = Path(__file__).with_name("static")
# Explicit, because some systems' MIME tables map .js to text/plain, which browsers reject.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_STATIC_FILES = {
    path.name: path for path in _STATIC_DIRECTORY.iterdir() if path.suffix in _MEDIA_TYPES
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-cache",
}


@router.get("/")
async def get_page() -> Response:
    return await get_static_file("index.html")


@router.get("/editor/static/{name}")
async def get_static_file(name: str) -> Response:
    if name not in _STATIC_FILES:
        raise HTTPException(404, "the editor has no such file")
    path = _STATIC_FILES[name]
    return Response(path.read_bytes(), media_type=_MEDIA_TYPES[path.suffix], headers=_HEADERS)
