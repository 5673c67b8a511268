"""A route class that keeps ordinary uploads in memory."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.formparsers import MultiPartParser


class _UploadParser(MultiPartParser):
    spool_max_size = 8_000_000  # bytes; a larger upload goes to a temporary file, which is slower


class _UploadRequest(Request):
    async def form(self, **limits: Any) -> FormData:  # type: ignore[override]
        if not self.headers.get("content-type", "").startswith("multipart/form-data"):
            return await super().form(**limits)
        return await _UploadParser(self.headers, self.stream(), **limits).parse()


class UploadRoute(APIRoute):
    """Parses multipart bodies with a larger in-memory buffer than Starlette's 1 MB."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_upload(request: Request) -> Response:
            return await handle(_UploadRequest(request.scope, request.receive))

        return handle_upload
