"""What is known about one photo, whatever the targets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, wraps
from threading import Lock
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from anyratio.core.geometry import Box, Size
from anyratio.core.options import Method
from anyratio.core.protocols import Composition, CropProposer, Source
from anyratio.core.target import Target
from anyratio.imageops.arrays import FloatArray, Mask, Pixels

PROXY_AREA = 160_000  # pixels
MIN_MAIN_FACE_WEIGHT = 0.2  # the weight from which a face is not a passer-by

Point = tuple[float, float]
Derived = TypeVar("Derived")


class Backdrop(NamedTuple):
    """A studio's background."""

    color: tuple[int, int, int, int] | None  # sRGB and alpha; None if it is not one colour
    foreground: Mask  # all that differs from it, shadows included
    trimmed: bool = False  # the frame was cut to the subject's outline, so nothing runs off


class TargetOverride(NamedTuple):
    """The user's correction for one target."""

    box: Box | None = None
    method: Method | None = None
    fill: str | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    """Maps are the size of ``proxy`` and cover the upright photo; boxes are in its full pixels."""

    photo: Source = field(repr=False)
    proxy: Pixels = field(repr=False)  # sRGB
    subject: FloatArray = field(repr=False)
    text: FloatArray = field(repr=False)
    cropper: CropProposer = field(repr=False)
    faces: list[Box] = field(default_factory=list)
    face_scores: list[float] = field(default_factory=list, repr=False)
    backdrop: Backdrop | None = field(default=None, repr=False)
    motion: Mask | None = field(default=None, repr=False)  # what changes in an animation
    photo_review: list[str] = field(default_factory=list, repr=False)  # holds for every result
    # The rest are the user's own.
    chosen_subject: bool = False
    keep: list[Box] = field(default_factory=list)
    chosen_focus: Point | None = None
    chosen_method: Method = "auto"
    choices: dict[str, TargetOverride] = field(default_factory=dict)  # by target name
    _composing: Lock = field(default_factory=Lock, init=False, repr=False)

    @property
    def size(self) -> Size:
        return self.photo.size

    @property
    def proxy_size(self) -> Size:
        return self.proxy.shape[1], self.proxy.shape[0]

    def get_target_override(self, target: Target) -> TargetOverride:
        """What holds for a ratio holds for it at every width."""
        ratio = target.name.partition("@")[0]
        return self.choices.get(target.name) or self.choices.get(ratio, TargetOverride())

    def get_proxy_slices(self, box: Box) -> tuple[slice, slice]:
        """The part of the proxy, or of a map, that a box touches."""
        return (
            box.intersect(Box.from_size(self.size))
            .rescale_outward(self.size, self.proxy_size)
            .slices
        )

    def compute_mask_bounds(self, mask: Mask) -> Box | None:
        """The box around a proxy-sized mask, or None if it is empty."""
        xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
        if not len(xs):
            return None
        return Box(xs[0], ys[0], xs[-1] + 1, ys[-1] + 1).rescale_outward(self.proxy_size, self.size)

    @property
    def composition(self) -> Composition:
        """The cropper runs only once a planner asks for it."""
        # Not a cached_property: before Python 3.12 all scenes would wait on one lock.
        with self._composing:
            return _composition(self)

    @cached_property
    def face_weights(self) -> list[float]:
        """How much each face matters, 0 to 1: a passer-by is small, unsure or off the subject.

        Confidence and the subject map stop counting early, so that between two clear faces
        size decides, and not how easy the network finds each.
        """
        largest = max((face.area for face in self.faces), default=1)
        weights = []
        for face, score in zip(self.faces, self.face_scores, strict=True):
            sure = np.clip((score - 0.34) / 0.18, 0.05, 1)
            on_subject = 1.5 * self.subject[self.get_proxy_slices(face)].mean()
            prominent = face.area / Box.from_size(self.size).area / 0.025
            role = np.clip(max(on_subject, prominent), 0.03, 1)
            weights.append(float(sure * role * (face.area / largest) ** 0.5))
        return weights

    @property
    def main_faces(self) -> list[Box]:
        pairs = zip(self.faces, self.face_weights, strict=True)
        return [face for face, weight in pairs if weight > MIN_MAIN_FACE_WEIGHT]

    @cached_property
    def focus(self) -> Point:
        """The point to keep in view: the user's, else the middle of what matters most."""
        if self.chosen_focus is not None:
            return self.chosen_focus
        if self.keep:
            x, y = np.average([b.center for b in self.keep], 0, [b.area for b in self.keep])
        elif self.main_faces:
            # The mean of two faces may be the gap between them, so take the face nearest to it.
            centers, weights = np.array([f.center for f in self.faces]), np.array(self.face_weights)
            distance = np.hypot(*(centers - np.average(centers, 0, weights)).T)
            x, y = centers[np.argmin((distance + 0.1 * max(self.size)) / weights)]
        else:
            # The small constant pulls a photo with no subject to its centre.
            mass = np.maximum(self.subject, self.text) ** 2 + 1e-4
            x, y = (
                np.average((np.arange(len(sums)) + 0.5) / len(sums), weights=sums) * length
                for sums, length in zip((mass.sum(0), mass.sum(1)), self.size, strict=True)
            )
        return round(float(x), 1), round(float(y), 1)


def cache_per_scene(derive: Callable[[Scene], Derived]) -> Callable[[Scene], Derived]:
    """Share a derived value between a scene's targets. Callers must not change it."""
    known: WeakKeyDictionary[Scene, Derived] = WeakKeyDictionary()

    @wraps(derive)
    def shared(scene: Scene) -> Derived:
        if scene not in known:
            known[scene] = derive(scene)
        return known[scene]

    return shared


@cache_per_scene
def _composition(scene: Scene) -> Composition:
    return scene.cropper(scene.proxy, scene.subject)
