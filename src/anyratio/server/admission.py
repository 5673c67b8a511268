"""Admits a request, and bounds the size, time and number of the bodies that come in."""

import asyncio

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anyratio.server.access import check_access
from anyratio.server.errors import refusal_response
from anyratio.server.service import Service

_ALWAYS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


class Gate:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._config, self._work = app, service.config, service.work
        self._bodies = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_ALWAYS)
            await send(message)

        request = HTTPConnection(scope)
        length = int(request.headers.get("content-length", 0))
        has_body = bool(length) or "transfer-encoding" in request.headers
        try:
            check_access(request, self._config)
            if has_body:
                self._check_size(length)
                self._work.check_room(self._bodies)
        except HTTPException as refusal:
            return await refusal_response(refusal)(scope, receive, with_headers)
        self._bodies += has_body
        try:
            await self._app(scope, self._bounded(receive), with_headers)
        finally:
            self._bodies -= has_body

    def _check_size(self, length: int) -> None:
        if length > self._config.max_upload_bytes:
            limit = self._config.max_upload_mb
            raise HTTPException(413, f"the upload is past this server's limit of {limit:g} MB")

    def _bounded(self, receive: Receive) -> Receive:
        seconds, received = self._config.timeout, 0
        deadline: float | None = asyncio.get_running_loop().time() + seconds

        async def bounded() -> Message:
            nonlocal deadline, received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                cause = f"the upload did not arrive within {seconds:g} seconds"
                raise HTTPException(408, cause, {"Connection": "close"}) from None
            received += len(message.get("body", b""))
            self._check_size(received)
            if not message.get("more_body"):
                deadline = None  # what follows only waits to hear of a disconnection
            return message

        return bounded
