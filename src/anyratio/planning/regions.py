"""The parts of a scene that must not be bent, cut or copied, as masks at proxy size."""

from collections.abc import Iterable

import numpy as np

from anyratio.core.geometry import Box
from anyratio.core.scene import Scene, cache_per_scene
from anyratio.imageops.arrays import FloatArray, Mask

_FOCUS_REACH = 0.08  # of the shorter side
_SUBJECT, _FAINT = 0.5, 0.15
_SURE_TEXT = 0.93


def expand_face_to_head(face: Box) -> Box:
    """A face box grown to hold hair, ears and chin. It may reach outside the photo."""
    return face.expand(0.16, 0.14, 0.16, 0.08)


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Dilate by a square, doubling the reach at each step."""
    grown = mask.copy()
    for view in (grown, grown.T):
        reach = 0
        while reach < radius:
            step = min(reach + 1, radius - reach)
            view[step:] |= view[:-step].copy(order="K")
            view[:-step] |= view[step:].copy(order="K")
            reach += step
    return grown


def rasterize_boxes(scene: Scene, boxes: Iterable[Box]) -> Mask:
    mask = np.zeros(scene.subject.shape, bool)
    for box in boxes:
        mask[scene.get_proxy_slices(box)] = True
    return mask


def _near_its_core(extent: Mask, core: Mask, core_radius: int, reach: int) -> Mask:
    """``extent`` without its specks: only what lies near a solid piece of ``core``."""
    if not core.any():
        return core
    return extent & dilate_mask(~dilate_mask(~core, core_radius), reach)


@cache_per_scene
def compute_subject_map(scene: Scene) -> FloatArray:
    """The subject map, raised to 1 for whatever stands on a backdrop."""
    if scene.backdrop is None or scene.has_user_mask:
        return scene.subject
    return np.maximum(scene.subject, scene.backdrop.foreground, dtype=np.float32)


@cache_per_scene
def compute_subject_mask(scene: Scene) -> Mask:
    return compute_subject_map(scene) > _SUBJECT


@cache_per_scene
def compute_text_mask(scene: Scene) -> Mask:
    """Windows and railings look a little like words, so lettering needs a core that is certain."""
    side = max(scene.proxy_size)
    return _near_its_core(scene.text > 0.4, scene.text > _SURE_TEXT, side // 200, side // 8)


def collect_user_boxes(scene: Scene) -> list[Box]:
    """The user's boxes, and one around the user's point."""
    if scene.overrides.focus is None:
        return list(scene.overrides.keep)
    (x, y), reach = map(int, scene.overrides.focus), 1 + int(_FOCUS_REACH * min(scene.size))
    return [*scene.overrides.keep, Box(x - reach, y - reach, x + reach, y + reach)]


def compute_hard_constraint_mask(scene: Scene, faces: Iterable[Box]) -> Mask:
    """Heads and what the user chose: no tolerance applies to them."""
    # Rendering interpolates between cells, so a seam two cells away is the nearest that is safe.
    return dilate_mask(
        rasterize_boxes(scene, [*map(expand_face_to_head, faces), *collect_user_boxes(scene)]), 2
    )


@cache_per_scene
def compute_solid_subject_mask(scene: Scene) -> Mask:
    """The subject with its faint fringe and without its specks."""
    side = max(scene.proxy_size)
    fringed = (compute_subject_map(scene) > _FAINT) & dilate_mask(
        compute_subject_mask(scene), side // 50
    )
    if scene.backdrop or scene.has_user_mask:
        return fringed
    return _near_its_core(fringed, scene.subject > 0.7, side // 300, side // 8)


@cache_per_scene
def compute_protected_mask(scene: Scene) -> Mask:
    return dilate_mask(
        compute_solid_subject_mask(scene) | compute_text_mask(scene), 1
    ) | compute_hard_constraint_mask(scene, scene.faces)


@cache_per_scene
def compute_exclusion_mask(scene: Scene) -> Mask:
    """Where patches must not come from: all that might be subject, and a border around it."""
    doubtful = (scene.subject > _FAINT) | (scene.text > 0.3)
    if scene.analysis.motion is not None:
        doubtful |= scene.analysis.motion
    return dilate_mask(doubtful | compute_protected_mask(scene), 1 + max(scene.proxy_size) // 80)
