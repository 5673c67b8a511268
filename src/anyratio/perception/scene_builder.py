"""From a small copy of a photo to its Scene."""

import numpy as np
from PIL import Image

from anyratio.core.geometry import Box
from anyratio.core.protocols import CropProposer, Source, SubjectFinder
from anyratio.core.scene import Scene
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.perception.background import find_backdrop


def build_scene(
    photo: Source,
    rgb: Image.Image,
    alpha: Image.Image | None,
    finder: SubjectFinder,
    cropper: CropProposer,
) -> Scene:
    """``rgb`` is the proxy in sRGB, and ``alpha`` its opacity if it has any."""
    proxy = np.asarray(rgb)
    opacity = None if alpha is None else np.asarray(alpha, np.float32) / np.float32(255)
    if opacity is not None:
        proxy = _over_contrast(proxy, opacity)
    subject, text, faces = finder(proxy)
    if opacity is not None:
        visible = np.minimum(2 * opacity, 1)
        subject, text = subject * visible, text * visible
    backdrop = find_backdrop(proxy, opacity, subject)
    if opacity is not None and backdrop and backdrop.color == (0, 0, 0, 0):
        subject = visible  # whoever cut it out has said what the subject is

    whole = Box.from_size(photo.size)
    corners = np.rint(faces[:, :4] * np.tile(photo.size, 2)).astype(int).tolist()
    boxes = [Box(*row).intersect(whole) for row in corners]
    kept = [i for i, box in enumerate(boxes) if box.area]
    return Scene(
        photo,
        proxy,
        subject,
        text,
        cropper,
        [boxes[i] for i in kept],
        faces[kept, 4].tolist(),
        backdrop,
    )


def _over_contrast(rgb: Pixels, opacity: FloatArray) -> Pixels:
    """Lay the picture over white, or over dark grey if it would vanish on white."""
    brightness = (rgb[..., 1] * opacity).sum() / max(float(opacity.sum()), 1e-6)
    backdrop = 64 if brightness > 200 else 255
    return np.asarray(backdrop + (rgb - np.float32(backdrop)) * opacity[..., None] + 0.5, np.uint8)
