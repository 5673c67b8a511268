"""Admits a request, and bounds the size, time and number of the bodies that come in."""

import asyncio

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anyratio.server.errors import make_error_response
from anyratio.server.middleware.access import check_access
from anyratio.server.service import Service

_SECURITY_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._config, self._work = app, service.config, service.work
        self._upload_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        request = HTTPConnection(scope)
        length = int(request.headers.get("content-length", 0))
        has_body = bool(length) or "transfer-encoding" in request.headers
        try:
            check_access(request, self._config)
            if has_body:
                self._check_size(length)
                self._work.check_capacity(self._upload_count)
        except HTTPException as error:
            return await make_error_response(error)(scope, receive, send_with_headers)
        self._upload_count += has_body
        try:
            await self._app(scope, self._limit_body(receive), send_with_headers)
        finally:
            self._upload_count -= has_body

    def _check_size(self, length: int) -> None:
        if length > self._config.max_upload_bytes:
            limit = self._config.max_upload_mb
            raise HTTPException(413, f"the upload exceeds this server's limit of {limit:g} MB")

    def _limit_body(self, receive: Receive) -> Receive:
        seconds, byte_count = self._config.timeout, 0
        deadline: float | None = asyncio.get_running_loop().time() + seconds

        async def receive_limited() -> Message:
            nonlocal deadline, byte_count
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                detail = f"the upload did not arrive within {seconds:g} seconds"
                raise HTTPException(408, detail, {"Connection": "close"}) from None
            byte_count += len(message.get("body", b""))
            self._check_size(byte_count)
            if not message.get("more_body"):
                deadline = None  # later calls only wait for a disconnect
            return message

        return receive_limited
