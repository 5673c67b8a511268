"""Analysed photos, kept within a memory budget so that each is analysed once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import cast

from anyratio.core.scene import Scene
from anyratio.server.cached_source import KeptPhoto

_BYTES_A_CELL = 32  # the proxy, its maps, and what the planners derive from them
_SCENE_BYTES = 20_000  # so that tiny photos are bounded too


def _kept(scene: Scene) -> KeptPhoto:
    return cast(KeptPhoto, scene.photo)


def _weight(scene: Scene) -> int:
    return _SCENE_BYTES + _BYTES_A_CELL * scene.subject.size + _kept(scene).nbytes


class SceneCache:
    """Decoded pixels are large and easily had again, so they go long before an analysis does."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._scenes: OrderedDict[Hashable, Scene] = OrderedDict()
        self._underway: set[Hashable] = set()
        self._changed = threading.Condition()
        self.nbytes = 0

    def get(self, key: Hashable) -> Scene | None:
        with self._changed:
            if key in self._scenes:
                self._scenes.move_to_end(key)
            return self._scenes.get(key)

    def get_or_analyse(self, key: Hashable, analyse: Callable[[], Scene]) -> Scene:
        """Whoever asks for a photo during its analysis waits for that one."""
        with self._changed:
            self._changed.wait_for(lambda: key not in self._underway)
            if scene := self.get(key):
                return scene
            self._underway.add(key)
        try:
            scene = analyse()
            with self._changed:
                self._scenes[key] = scene
            return scene
        finally:
            with self._changed:
                self._underway.remove(key)
                self._changed.notify_all()

    def trim(self) -> None:
        """Call it after work, since a photo grows as it is decoded. The latest always stays."""
        with self._changed:
            total = 0
            for key, scene in reversed(list(self._scenes.items())):
                if total and total + _weight(scene) > self._budget / 4:
                    _kept(scene).release()
                if total and total + _weight(scene) > self._budget:
                    del self._scenes[key]
                else:
                    total += _weight(scene)
            self.nbytes = total
