"""The user's own subject mask, keep boxes and focal point, which override the network."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Box, Size
from anyratio.core.scene import Scene, TargetOverride
from anyratio.imageops.resize import resize_map

Numbers = Sequence[float]


def override_subject(scene: Scene, mask: ArrayLike) -> Scene:
    """Replace the subject map. Faces and lettering outside the new subject stop counting."""
    values = np.asarray(mask)
    if (
        values.ndim != 2
        or not values.size
        or values.dtype.kind not in "buif"
        or not np.isfinite(values).all()
    ):
        raise UsageError(
            f"subject must be a 2-D array of numbers, not {values.dtype} {values.shape}"
        )
    (height, width), size = values.shape, scene.size
    if abs(width * size[1] - height * size[0]) > 0.02 * width * size[1] + max(size):
        raise UsageError(
            f"the subject mask is {width}x{height}, "
            f"another shape than the upright photo ({size[0]}x{size[1]})"
        )
    if not values.max() > 0:
        raise UsageError("the subject mask is empty: draw the subject in white")
    # People draw masks as 0/1, as 0/255 or in any colour; the strongest value is the subject.
    subject = (resize_map(values, scene.proxy_size) / float(values.max())).clip(0, 1)
    inside = [
        i
        for i, face in enumerate(scene.faces)
        if subject[scene.get_proxy_slices(face)].mean() > 0.4
    ]
    return replace(
        scene,
        subject=subject,
        text=scene.text * subject,
        backdrop=scene.backdrop and scene.backdrop._replace(foreground=subject > 0.5),
        chosen_subject=True,
        faces=[scene.faces[i] for i in inside],
        face_scores=[scene.face_scores[i] for i in inside],
    )


def override_keep_boxes(scene: Scene, boxes: Sequence[Numbers] | Numbers) -> Scene:
    several = isinstance(boxes, Iterable) and all(isinstance(box, Iterable) for box in boxes)
    listed = boxes if several else [boxes]
    return replace(scene, keep=[_box("keep box", box, scene.size) for box in listed])


def override_targets(scene: Scene, by_target: dict[str, dict[str, Any]]) -> Scene:
    choices = {name: TargetOverride(**entry) for name, entry in by_target.items()}
    for name, choice in choices.items():
        if choice.box is not None:
            choices[name] = choice._replace(box=_box(f"box for {name}", choice.box, scene.size))
    return replace(scene, choices=choices)


def _box(name: str, given: object, size: Size) -> Box:
    corners = _in_pixels(name, given, 4, size).round(6)
    whole = np.concatenate([np.floor(corners[:2]), np.ceil(corners[2:])])
    inside = Box(*map(int, whole)).intersect(Box.from_size(size))
    if not inside.area:
        raise UsageError(
            f"{name} {np.asarray(given).tolist()} holds nothing of the "
            f"{size[0]}x{size[1]} photo; give x0, y0, x1, y1"
        )
    return inside


def override_focus(scene: Scene, point: Numbers) -> Scene:
    x, y = _in_pixels("focus", point, 2, scene.size).tolist()
    if not (0 <= x <= scene.size[0] and 0 <= y <= scene.size[1]):
        raise UsageError(f"focus {x:g},{y:g} is outside the {scene.size[0]}x{scene.size[1]} photo")
    return replace(scene, chosen_focus=(x, y))


def _in_pixels(name: str, given: object, count: int, size: Size) -> NDArray[np.float64]:
    """Numbers are pixels, unless all are at most 1 and some are not integers: those are shares."""
    try:
        listed = list(given)  # type: ignore[call-overload]
        values = np.array(listed, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (count,) or not np.isfinite(values).all():
        raise UsageError(f"{name} takes {count} numbers, not {given!r}")
    if values.max() <= 1 and not all(isinstance(value, Integral) for value in listed):
        return values * np.tile(size, count // 2)
    return values
