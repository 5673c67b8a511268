"""Runs the app under uvicorn until a signal, then drains it."""

import contextlib
import gc
import math
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.formparsers import MultiPartParser

from anyratio.core.errors import OutputError
from anyratio.server.app import create_app
from anyratio.server.config import ServerConfig

_UPLOAD_IN_MEMORY = 8_000_000  # bytes; a larger one waits in a temporary file, which is slower


def listen(config: ServerConfig, port: int, announce: Callable[[str], None]) -> None:
    app = create_app(config)
    family, host = socket.AF_INET, config.host
    if ":" in host:
        family, host = socket.AF_INET6, f"[{host}]"
    try:
        listener = socket.create_server((config.host, port), family=family)
    except OSError as error:
        raise OutputError(f"cannot listen on {host}:{port}: {error.strerror}") from error
    # Connections inherit this; without it a small answer can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    MultiPartParser.spool_max_size = _UPLOAD_IN_MEMORY
    # The command collects rarely, to start quickly; here every connection leaves a little garbage.
    gc.freeze()
    gc.set_threshold(2_000)
    options = uvicorn.Config(
        app,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=math.ceil(2 * config.timeout) + 1,  # an upload, then its work
    )
    # uvicorn raises the signal again once it has drained; a drain is a clean exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        announce(f"http://{host}:{listener.getsockname()[1]}")
        uvicorn.Server(options).run([listener])
