"""Encoded renditions, by photo version and request."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response

from anyratio.server.config import MEGA
from anyratio.server.errors import make_unavailable_error
from anyratio.server.photo_directory import PhotoDirectory, PhotoVersion
from anyratio.server.responses import EncodedImage
from anyratio.server.service import SCENE_CACHE_FRACTION, Service

_ENTRY_OVERHEAD_BYTES = 4_000  # the key and the JSON row
_MAX_ATTEMPTS = 3

Renderer = Callable[[PhotoVersion], EncodedImage]


class Rendition(NamedTuple):
    image: EncodedImage
    etag: str  # from the content, so that replicas and restarts agree


def _make_rendition(image: EncodedImage) -> Rendition:
    digest = hashlib.sha256(image.data)
    digest.update(repr(image.headers).encode())
    return Rendition(image, f'"{digest.hexdigest()[:32]}"')


def _estimate_bytes(rendition: Rendition) -> int:
    return len(rendition.image.data) + _ENTRY_OVERHEAD_BYTES


class RenditionCache:
    """Renders on a miss, and never caches a result whose photo changed meanwhile."""

    def __init__(self, service: Service, root: Path) -> None:
        self._service, self._directory = service, PhotoDirectory(root)
        self._lock = threading.Lock()
        self._cache: LRUCache[Hashable, Rendition] = LRUCache(
            service.config.cache_mb * MEGA * (1 - SCENE_CACHE_FRACTION), _estimate_bytes
        )
        service.metrics.cache_bytes.labels("renditions").set_function(lambda: self._cache.currsize)

    def _get_cached(self, key: Hashable) -> Rendition | None:
        with self._lock:
            return self._cache.get(key)

    def _render_and_store(self, name: str, variant: Hashable, render: Renderer) -> Rendition:
        for _ in range(_MAX_ATTEMPTS):
            photo = self._directory.find_photo(name)
            # An equal request may have been served while this one waited.
            rendition = self._get_cached((photo, variant)) or _make_rendition(render(photo))
            if self._directory.find_photo(name) == photo:
                if _estimate_bytes(rendition) <= self._cache.maxsize:
                    with self._lock:
                        self._cache[photo, variant] = rendition
                return rendition
        raise make_unavailable_error(f"{name} keeps changing while it is read")

    async def get_response(
        self, request: Request, name: str, variant: Hashable, render: Renderer
    ) -> Response:
        """Respond with a rendition, or with 304 if the client's copy is current.

        Args:
            request: The HTTP request.
            name: The photo's relative path.
            variant: Everything except the photo that determines the output of ``render``.
            render: Called on a worker thread, on a cache miss.
        """
        with self._directory.redact_root_path():
            # Outside the work queue, so that cache hits are served however full it is.
            photo = await run_in_threadpool(self._directory.find_photo, name)
            image, etag = self._get_cached((photo, variant)) or await self._service.run_job(
                request, lambda: self._render_and_store(name, variant, render)
            )
        # A shared cache must not serve what requires a token.
        scope = "private" if "authorization" in request.headers else "public"
        max_age = self._service.config.max_age
        headers = {"ETag": etag, "Cache-Control": f"{scope}, max-age={max_age}"}
        client_etags = request.headers.get("if-none-match", "")
        if etag in client_etags or client_etags == "*":
            return Response(None, 304, image.headers | headers)
        response = image.make_response(name)
        response.headers.update(headers)
        return response
