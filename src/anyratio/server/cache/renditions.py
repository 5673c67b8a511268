"""Encoded renditions, by photo version and request."""

import hashlib
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from cachetools import LRUCache
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from anyratio.core.request import FitRequest
from anyratio.server.config import MEGA
from anyratio.server.errors import make_unavailable_error
from anyratio.server.photo_directory import PhotoDirectory, PhotoVersion
from anyratio.server.responses import EncodedImage
from anyratio.server.schemas import FitParameters
from anyratio.server.service import SCENE_CACHE_FRACTION, Service

_ENTRY_OVERHEAD_BYTES = 4_000  # the key and the JSON row
_MAX_ATTEMPTS = 3


class Rendition(NamedTuple):
    image: EncodedImage
    etag: str  # from the content, so that replicas and restarts agree


def _estimate_bytes(rendition: Rendition) -> int:
    return len(rendition.image.data) + _ENTRY_OVERHEAD_BYTES


def _make_key(photo: PhotoVersion, request: FitRequest, parameters: FitParameters) -> Hashable:
    return photo, request, parameters.focus, *parameters.keep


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

    def _render(
        self, photo: PhotoVersion, request: FitRequest, parameters: FitParameters
    ) -> Rendition:
        service = self._service
        scene = service.scenes.get_or_analyze(
            photo, lambda: service.analyze_photo(photo.path, request)
        )
        scene = service.apply_corrections(scene, parameters.parse_hints())
        image = service.fit_scene(scene, request)
        digest = hashlib.sha256(image.data)
        digest.update(repr(image.headers).encode())
        return Rendition(image, f'"{digest.hexdigest()[:32]}"')

    def _render_and_store(
        self, name: str, request: FitRequest, parameters: FitParameters
    ) -> Rendition:
        for _ in range(_MAX_ATTEMPTS):
            photo = self._directory.find_photo(name)
            key = _make_key(photo, request, parameters)
            # An equal request may have been served while this one waited.
            rendition = self._get_cached(key) or self._render(photo, request, parameters)
            if self._directory.find_photo(name) == photo:
                if _estimate_bytes(rendition) <= self._cache.maxsize:
                    with self._lock:
                        self._cache[key] = rendition
                return rendition
        raise make_unavailable_error(f"{name} keeps changing while it is read")

    async def get_rendition(
        self, http_request: Request, name: str, request: FitRequest, parameters: FitParameters
    ) -> Rendition:
        """Return the rendition of the photo at the relative path ``name``."""
        with self._directory.redact_root_path():
            # Outside the work queue, so that cache hits are served however full it is.
            photo = await run_in_threadpool(self._directory.find_photo, name)
            cached = self._get_cached(_make_key(photo, request, parameters))
            return cached or await self._service.run_job(
                http_request, lambda: self._render_and_store(name, request, parameters)
            )
