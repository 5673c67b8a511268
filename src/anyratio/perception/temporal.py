"""One Scene for a whole animation, so that one plan serves every frame."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from anyratio.core.geometry import Box
from anyratio.core.protocols import Source
from anyratio.core.scene import PROXY_AREA, Backdrop, Scene
from anyratio.imageops.arrays import Mask

_MOST_ANALYSED = 12  # frames
_CLEAR_SUBJECT, _CAMERA_MOVES = 0.005, 0.5  # shares of the picture
_CHANGED = 14  # grey levels; dithering and compression give fewer


def analyze_animation(photo: Source, scene_of: Callable[[int], Scene]) -> Scene:
    """Whatever matters in any of some evenly spread frames matters throughout."""
    count = len(photo.frames())
    picks = np.linspace(0, count - 1, min(count, _MOST_ANALYSED)).round().astype(int)
    scenes = [scene_of(frame) for frame in picks.tolist()]
    motion = _motion(photo, count)
    faces = _tracks([pair for s in scenes for pair in zip(s.faces, s.face_scores, strict=True)])
    subject = np.max([scene.subject for scene in scenes], 0)
    if np.mean(subject > 0.9) < _CLEAR_SUBJECT and motion.mean() < _CAMERA_MOVES:
        subject = np.maximum(subject, motion, dtype=np.float32)  # what moves is then the point
    return replace(
        scenes[0],
        subject=subject,
        text=np.max([scene.text for scene in scenes], 0),
        faces=[box for box, _ in faces],
        face_scores=[score for _, score in faces],
        backdrop=_common_backdrop([scene.backdrop for scene in scenes], motion),
        motion=motion,
    )


def _motion(photo: Source, count: int) -> Mask:
    """Every frame counts here, since something quick can cross between those analysed."""
    low = np.array(photo.thumbnail(PROXY_AREA))
    high = low.copy()
    for frame in range(1, count):
        pixels = np.asarray(photo.thumbnail(PROXY_AREA, frame))
        np.minimum(low, pixels, out=low)
        np.maximum(high, pixels, out=high)
    return np.asarray((high - low > _CHANGED).any(2))


def _tracks(faces: list[tuple[Box, float]]) -> list[tuple[Box, float]]:
    """Overlapping sightings become one box around them all."""
    tracks: list[tuple[Box, float]] = []
    for face, score in faces:
        same = [track for track in tracks if track[0].intersect(face).area > 0.3 * face.area]
        tracks = [track for track in tracks if track not in same]
        boxes, scores = zip((face, score), *same, strict=True)
        tracks.append((Box.from_union(boxes), max(scores)))
    return tracks


def _common_backdrop(found: list[Backdrop | None], motion: Mask) -> Backdrop | None:
    backdrops = [backdrop for backdrop in found if backdrop]
    if len(backdrops) < len(found):
        return None
    colors = {backdrop.color for backdrop in backdrops}
    foreground = np.any([motion, *(backdrop.foreground for backdrop in backdrops)], 0)
    trimmed = all(backdrop.trimmed for backdrop in backdrops)
    return Backdrop(colors.pop() if len(colors) == 1 else None, foreground, trimmed)
