"""A thumbor detector. In thumbor.conf: ``DETECTORS = ["anyratio.thumbor"]``."""

import numpy as np
from PIL import ExifTags, Image
from thumbor.detectors import BaseDetector
from thumbor.point import FocalPoint

from anyratio import api
from anyratio.core.geometry import Axis, Size
from anyratio.core.scene import PROXY_AREA, Scene
from anyratio.core.target import Target
from anyratio.imageops.resize import compute_size_for_area, resize_image
from anyratio.planning.strategies.crop import compute_position_costs

_FACE_ORIGIN = "Face Detection"  # the name by which thumbor's red_eye filter finds faces
_CENTER_WEIGHT = 100  # times that of all faces; a focal() box weighs its area, and so leads
_SHAPES = [Target("", ratio) for ratio in (1 / 2, 2 / 3, 4 / 5, 1, 4 / 3, 16 / 9, 5 / 2)]


def _best_center(scene: Scene, axis: Axis) -> int:
    """Thumbor stores one answer for all shapes, so take the centre that costs them least in all."""
    extent = scene.size[axis]
    centers = np.arange(extent + 1)
    costs = 1e-6 * np.abs(centers - scene.focus[axis]) / extent  # settles ties
    for shape in _SHAPES:
        if shape.find_excess_axis(scene.size) == axis:
            length = shape.compute_largest_size(scene.size)[axis]
            starts = (centers - length // 2).clip(0, extent - length)
            costs += compute_position_costs(scene, shape, axis, length)[starts]
    return int(costs.argmin())


def _as_stored(x: float, y: float, orientation: int, size: Size) -> tuple[float, float]:
    """A point, given as shares of the upright photo, in the pixels that thumbor holds."""
    if orientation in {5, 6, 7, 8}:
        x, y = y, x
    x = 1 - x if orientation in {2, 3, 7, 8} else x
    y = 1 - y if orientation in {3, 4, 6, 7} else y
    return x * size[0], y * size[1]


def focal_points(image: Image.Image, orientation: int) -> list[FocalPoint]:
    """Thumbor centres every shape on the points' weighted mean, so one point does the steering."""
    proxy = resize_image(image, compute_size_for_area(image.size, PROXY_AREA), quick=True)
    proxy.getexif()[ExifTags.Base.Orientation] = orientation
    scene = api.analyse(proxy)

    def stored(*point: float) -> tuple[float, float]:
        x, y = np.divide(point, scene.size)
        return _as_stored(x, y, orientation, image.size)

    faces = []
    for face in scene.faces:
        width, height = np.abs(np.subtract(stored(*face[:2]), stored(*face[2:])))
        faces.append(FocalPoint(*stored(*face.center), height, width, 1, _FACE_ORIGIN))
    weight = _CENTER_WEIGHT * max(1, len(faces))
    center = stored(_best_center(scene, 0), _best_center(scene, 1))
    return [FocalPoint(*center, weight=weight, origin="anyratio"), *faces]


class Detector(BaseDetector):  # type: ignore[misc]
    async def detect(self) -> None:
        engine = self.context.request.engine

        def find() -> list[FocalPoint]:
            mode, pixels = engine.image_data_as_rgb(update_image=False)
            # Without RESPECT_ORIENTATION a phone's photo is still on its side.
            return focal_points(
                Image.frombytes(mode, engine.size, pixels), engine.get_orientation() or 1
            )

        self.context.request.focal_points += await self.context.thread_pool.queue(find)
