"""Images for ``<img src>``, made from the photos in the operator's directory."""

import hashlib
import threading
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from cachetools import LRUCache
from fastapi import APIRouter, HTTPException, Request
from fastapi import Path as PathParameter
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic import Field

from anyratio.core.options import CROP_METHODS
from anyratio.core.request import FitRequest
from anyratio.server.config import MEGA
from anyratio.server.errors import describe_errors, make_unavailable_error
from anyratio.server.photo_directory import PhotoDirectory, PhotoVersion
from anyratio.server.responses import IMAGE_RESPONSE, EncodedImage
from anyratio.server.schemas import Absent, FitParameters
from anyratio.server.service import SCENE_CACHE_FRACTION, Service
from anyratio.server.signing import RENDITIONS_PREFIX

_ENTRY_OVERHEAD_BYTES = 4_000  # the key and the JSON row
_MAX_ATTEMPTS = 3


class RenditionParameters(FitParameters):
    v: str | Absent = Field(None, description="Ignored; change it to bypass a browser's cache.")
    sig: str | Absent = Field(None, description="The signature, last in the query.")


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
        service.metrics.cached.labels("renditions").set_function(lambda: self._cache.currsize)

    def _make_request(self, parameters: FitParameters) -> FitRequest:
        request = self._service.make_request(dict(parameters))
        if self._service.config.alter_renditions:
            return request
        options = request.plan
        has_fill = options.alter and "fill" in parameters.model_fields_set
        if options.method not in CROP_METHODS or options.whole or has_fill:
            raise HTTPException(
                403,
                "renditions are only cropped: method, whole and fill need --alter-renditions",
            )
        return replace(request, plan=replace(options, alter=False))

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
        self, http_request: Request, name: str, parameters: FitParameters
    ) -> Rendition:
        """Return the rendition of the photo at the relative path ``name``."""
        request = self._make_request(parameters)
        with self._directory.redact_root_path():
            # Outside the work queue, so that cache hits are served however full it is.
            photo = await run_in_threadpool(self._directory.find_photo, name)
            cached = self._get_cached(_make_key(photo, request, parameters))
            return cached or await self._service.run_job(
                http_request, lambda: self._render_and_store(name, request, parameters)
            )


def create_rendition_router(service: Service, root: Path) -> APIRouter:
    """Return the router that serves renditions of the photos under ``root``."""
    router, cache, config = APIRouter(), RenditionCache(service, root), service.config
    route = RENDITIONS_PREFIX + "{path:path}"
    not_modified = {"description": "The image named by If-None-Match is still current."}

    @router.head(route, include_in_schema=False)
    @router.get(
        route,
        name="rendition",
        response_class=Response,
        responses={200: IMAGE_RESPONSE, 304: not_modified, **describe_errors()},
        openapi_extra=RenditionParameters.build_openapi_extra(),
    )
    async def get_rendition(
        request: Request,
        path: Annotated[str, PathParameter(description="A photo's path under --folder.")],
    ) -> Response:
        """Fit a photo from the served directory, applying the corrections saved beside it."""
        parameters = RenditionParameters.from_request(request)
        image, etag = await cache.get_rendition(request, path, parameters)
        # A shared cache must not serve what requires a token.
        scope = "private" if "authorization" in request.headers else "public"
        headers = {"ETag": etag, "Cache-Control": f"{scope}, max-age={config.max_age}"}
        client_etags = request.headers.get("if-none-match", "")
        if etag in client_etags or client_etags == "*":
            return Response(None, 304, image.headers | headers)
        response = image.make_response(path)
        response.headers.update(headers)
        return response

    return router
