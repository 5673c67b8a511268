"""What previews need of each photo, kept small so that a whole shoot stays analysed."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

from cachetools import LRUCache
from fastapi import Depends, FastAPI, Request
from numpy.typing import NDArray
from PIL import Image

from anyratio.core.geometry import Size
from anyratio.core.scene import Scene
from anyratio.image_io.source import Photo
from anyratio.server.config import MEGA

_CACHE_SHARE = 0.5  # about 120 photos by default
_IN_USE = 4
_SCENE_BYTES = 20_000  # so that tiny photos are bounded too


@dataclass(frozen=True)
class ScreenCopy:
    """Stands in for a photo: its true size, with no more pixels than a screen shows."""

    size: Size
    data: bytes  # encoded, in sRGB

    def decode(self, scale: float = 1.0) -> Image.Image:
        return Photo(self.data).decode()

    def frames(self, scale: float = 1.0) -> list[Image.Image]:
        return [self.decode()]

    def thumbnail(self, area: int, frame: int = 0) -> Image.Image:
        return Photo(self.data).thumbnail(area)


def screen_copy(draft: Scene) -> bytes:
    assert isinstance(draft.photo, ScreenCopy)
    return draft.photo.data


def _weight(draft: Scene) -> int:
    arrays: list[NDArray[Any]] = [draft.proxy, draft.subject, draft.text]
    if draft.backdrop:
        arrays.append(draft.backdrop.foreground)
    return _SCENE_BYTES + len(screen_copy(draft)) + sum(array.nbytes for array in arrays)


class Drafts:
    """Scenes whose photo is a ScreenCopy, by the key of their upload."""

    def __init__(self, budget: int) -> None:
        self._scenes: LRUCache[str, Scene] = LRUCache(budget, _weight)
        # What planners derive lives as long as its scene and is heavy, so they work on copies.
        self._in_use: LRUCache[str, Scene] = LRUCache(_IN_USE)
        self._lock = threading.Lock()

    def get(self, key: str) -> Scene | None:
        with self._lock:
            draft = self._scenes.get(key)
            return draft and self._in_use.setdefault(key, replace(draft))

    def add(self, key: str, draft: Scene) -> None:
        if _weight(draft) <= self._scenes.maxsize:
            with self._lock:
                self._scenes[key] = replace(draft)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.drafts = Drafts(round(app.state.service.config.cache_mb * MEGA * _CACHE_SHARE))
    yield


async def _drafts(request: Request) -> Drafts:
    return request.app.state.drafts


DraftsOf = Annotated[Drafts, Depends(_drafts)]
