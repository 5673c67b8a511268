"""An HTTP protocol that closes connections which never complete a request's headers."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class HeaderTimeoutProtocol(HttpToolsProtocol):
    """Uvicorn's keep-alive timer starts only after a response, and any byte cancels it.

    Args:
        timeout_seconds: The time allowed for a request's headers, from the start of the
            connection or the end of the previous response.
    """

    def __init__(self, *, timeout_seconds: float, **options: Any) -> None:
        super().__init__(**options)
        self._timeout_seconds = timeout_seconds

    def _start_timer(self) -> None:
        self._header_timer = self.loop.call_later(self._timeout_seconds, self._close_if_idle)

    def _close_if_idle(self) -> None:
        # A request in progress has its own timeouts, and its response restarts the timer.
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()  # buffered response data is still sent

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._header_timer.cancel()
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._header_timer.cancel()
        super().connection_lost(exc)
