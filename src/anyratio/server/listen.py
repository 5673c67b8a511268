"""Runs the app under uvicorn until a signal, then drains it."""

import contextlib
import gc
import math
import signal
import socket
from collections.abc import Callable
from functools import partial

import uvicorn

from anyratio.core.errors import OutputError
from anyratio.server.app import create_app
from anyratio.server.config import ServerConfig
from anyratio.server.http_protocol import HeaderTimeoutProtocol


def run_server(config: ServerConfig, port: int, on_ready: Callable[[str], None]) -> None:
    """Serve on ``port`` (0 picks a free one), calling ``on_ready`` with the URL."""
    app = create_app(config)
    family, host = socket.AF_INET, config.host
    if ":" in host:
        family, host = socket.AF_INET6, f"[{host}]"
    try:
        listener = socket.create_server((config.host, port), family=family)
    except OSError as error:
        raise OutputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    # Connections inherit this; without it a small response can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # The CLI raises the GC threshold to start quickly, but each connection leaves reference cycles.
    gc.freeze()
    gc.set_threshold(2_000)
    options = uvicorn.Config(
        app,
        http=partial(HeaderTimeoutProtocol, timeout_seconds=config.timeout),  # type: ignore[arg-type]
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=math.ceil(2 * config.timeout) + 1,  # an upload, then its work
    )
    # uvicorn raises the signal again once it has drained; a drain is a clean exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        on_ready(f"http://{host}:{listener.getsockname()[1]}")
        uvicorn.Server(options).run([listener])
