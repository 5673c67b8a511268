"""Pictures for ``<img src>``, made from the photos in the operator's folder."""

import hashlib
import threading
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from cachetools import LRUCache
from fastapi import APIRouter, HTTPException, Request
from fastapi import Path as InPath
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response
from pydantic import Field

from anyratio.server.config import MEGA
from anyratio.server.errors import busy, problems
from anyratio.server.folder import Folder, Original
from anyratio.server.parameters import Absent, FitParameters
from anyratio.server.pictures import PICTURE_RESPONSE, Picture
from anyratio.server.service import SCENE_SHARE, Order, Service
from anyratio.server.signing import RENDITIONS

_ENTRY_BYTES = 4_000  # a key, a row and their upkeep
_TRIES = 3


class RenditionParameters(FitParameters):
    v: str | Absent = Field(None, description="Ignored; change it to get past a browser's cache.")
    sig: str | Absent = Field(None, description="The signature, last in the query.")


class Rendition(NamedTuple):
    picture: Picture
    etag: str  # from the content, so that replicas and restarts agree


def _key(original: Original, order: Order, asked: FitParameters) -> Hashable:
    return original, order, asked.focus, *asked.keep


class Renditions:
    def __init__(self, service: Service, folder: Path) -> None:
        self._service, self._folder = service, Folder(folder)
        self._lock = threading.Lock()
        self._cache: LRUCache[Hashable, Rendition] = LRUCache(
            service.config.cache_mb * MEGA * (1 - SCENE_SHARE), self._weight
        )
        service.metrics.cached.labels("renditions").set_function(lambda: self._cache.currsize)

    @staticmethod
    def _weight(rendition: Rendition) -> int:
        return len(rendition.picture.data) + _ENTRY_BYTES

    def _order(self, asked: FitParameters) -> Order:
        order = self._service.order(asked)
        if self._service.config.alter_renditions:
            return order
        if asked.method not in {"auto", "crop"} or asked.whole:
            raise HTTPException(403, "renditions are only cropped, without --alter-renditions")
        return order._replace(settings=replace(order.settings, alter=False))

    def _cached(self, key: Hashable) -> Rendition | None:
        with self._lock:
            return self._cache.get(key)

    def _make(self, original: Original, order: Order, asked: FitParameters) -> Rendition:
        service = self._service
        scene = service.scenes.get_or_analyse(original, lambda: service.analyse(original.path))
        picture = service.fit(service.corrected(scene, asked), order)
        digest = hashlib.sha256(picture.data)
        digest.update(repr(picture.headers).encode())
        return Rendition(picture, f'"{digest.hexdigest()[:32]}"')

    def _make_and_keep(self, name: str, order: Order, asked: FitParameters) -> Rendition:
        for _ in range(_TRIES):
            key = _key(original := self._folder.find(name), order, asked)
            # An equal request may have been served while this one waited.
            rendition = self._cached(key) or self._make(original, order, asked)
            if self._folder.find(name) == original:
                if self._weight(rendition) <= self._cache.maxsize:
                    with self._lock:
                        self._cache[key] = rendition
                return rendition
        raise busy(f"{name} keeps changing while it is read")

    async def get(self, request: Request, name: str, asked: FitParameters) -> Rendition:
        order = self._order(asked)
        with self._folder.unnamed():
            # Beside the work queue, so that what is cached is served however full that is.
            original = await run_in_threadpool(self._folder.find, name)
            return self._cached(_key(original, order, asked)) or await self._service.run(
                request, lambda: self._make_and_keep(name, order, asked)
            )


def rendition_router(service: Service, folder: Path) -> APIRouter:
    router, renditions, config = APIRouter(), Renditions(service, folder), service.config
    route = RENDITIONS + "{path:path}"
    unchanged = {"description": "The picture named by If-None-Match is still right."}
    responses = {200: PICTURE_RESPONSE, 304: unchanged, **problems()}

    @router.head(route, include_in_schema=False)
    @router.get(
        route,
        response_class=Response,
        responses=responses,
        openapi_extra=RenditionParameters.documented(),
    )
    async def rendition(
        request: Request,
        path: Annotated[str, InPath(description="A photo's path under the served folder.")],
    ) -> Response:
        """Fit a photo from the served folder, honouring the corrections saved beside it."""
        picture, etag = await renditions.get(request, path, RenditionParameters.of(request))
        # A shared cache must not hand out what only a token opens.
        shared = "private" if "authorization" in request.headers else "public"
        headers = {"ETag": etag, "Cache-Control": f"{shared}, max-age={config.max_age}"}
        held = request.headers.get("if-none-match", "")
        if etag in held or held == "*":
            return Response(None, 304, picture.headers | headers)
        response = picture.response(path)
        response.headers.update(headers)
        return response

    return router
