"""PruneRepaint's content-aware seam carving, and the scars that it leaves."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyratio.core.fills import get_fill_spec
from anyratio.core.geometry import Axis, Box
from anyratio.core.options import PlanOptions
from anyratio.core.plan import FULL_SHIFT, Plan, Shrink, orient_along_axis
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.planning import regions, structure

_SALIENCY_WEIGHT = 2500  # against luma differences of 0 to 255
SALIENCY_FLOOR = 0.1
_LINE_COST, _SPREAD, _LINE_SPREAD = 25, 1.2, 30
_VISIBLE_JUMP = 14  # grey levels across a join

Columns = NDArray[np.int32]  # for each carved pixel, the proxy column it came from


@dataclass(frozen=True)
class Energy:
    """What steers the seams. The paper has no guards; its ablations turn the others off."""

    saliency: bool = True
    spatial_prior: bool = True
    guards: bool = True  # faces, lettering, straight lines, spreading, and a floor on saliency

    @classmethod
    def of(cls, settings: PlanOptions) -> "Energy":
        return cls(guards=settings.preset != "paper")


def compute_salient_mask(subject: FloatArray, floor: float = 0.0) -> Mask:
    return subject > max(float(subject.mean()), floor)


def _prior(subject: FloatArray, salient: Mask, spatial: bool) -> FloatArray:
    """Saliency, fading with distance from the subject's middle column."""
    if spatial and salient.any():
        x = np.arange(subject.shape[1], dtype=np.float32)
        middle = np.average(x, weights=salient.sum(0))
        subject = subject * (1 - np.abs(x - middle) / len(x))
    return np.asarray(np.maximum(subject, 0.1) * salient, np.float32)


def carve_proxy(
    scene: Scene, axis: Axis, length: int, energy: Energy, tolerance: float | None
) -> Columns:
    """Carve towards ``length`` source pixels: all the way, or within a tolerance's budget."""
    from anyratio.planning.strategies.seam_search import remove_seams  # numba loads only for seams

    gray = orient_along_axis(structure.scene_luma(scene), axis)
    height, width = gray.shape
    subject = orient_along_axis(scene.subject, axis) * energy.saliency
    salient = compute_salient_mask(subject, SALIENCY_FLOOR * energy.guards)
    spread = np.zeros_like(gray)
    if energy.guards:
        subject = orient_along_axis(
            np.maximum(regions.compute_subject_map(scene), scene.text), axis
        )
        salient = (salient & (tolerance is None)) | orient_along_axis(
            regions.compute_protected_mask(scene), axis
        )
    bias = _SALIENCY_WEIGHT * _prior(subject, salient, energy.spatial_prior)
    if energy.guards:
        slanting, upright = structure.straight_lines(*structure.gradients(gray))
        bias += _LINE_COST * (slanting + upright)
        spread += _SPREAD + _LINE_SPREAD * slanting
    untouchable = orient_along_axis(
        regions.compute_hard_constraint_mask(scene, scene.faces if energy.guards else []), axis
    )
    # One such pixel costs more than any whole seam that avoids them all.
    guarded = untouchable | salient if energy.guards and tolerance == 0 else untouchable
    bias[guarded] += 2 * _SALIENCY_WEIGHT * height

    cells = max(1, min(width - 1, round(length * width / scene.size[axis])))
    limit = width
    if tolerance is None:
        untouchable = np.zeros_like(untouchable)
    else:
        salient_width = np.count_nonzero(salient.any(0))
        cells = max(cells, math.ceil((1 - tolerance) * salient_width - 1e-9))
        limit = math.floor(tolerance * salient_width + 1e-9)
    return remove_seams(gray, bias, spread, width - cells, salient, limit, untouchable)


def as_shrink(columns: Columns, scene: Scene, axis: Axis, length: int) -> Shrink | None:
    """The seams as a Shrink to ``length``, or to what they reached if the budget stopped them."""
    width, cells = scene.proxy_size[axis], columns.shape[1]
    if cells > max(1, round(length * width / scene.size[axis])):
        length = round(cells * scene.size[axis] / width)
    if length >= scene.size[axis]:
        return None
    shifts = (columns - np.arange(cells)) * (FULL_SHIFT / max(1, width - cells))
    return Shrink(axis, length, np.rint(shifts).astype(np.uint16))


def scars(columns: Columns, scene: Scene, axis: Axis, settings: PlanOptions) -> Mask:
    """The carved pixels around which seams fell densely, upright, at proxy size."""
    removed = np.ones((len(columns), scene.proxy_size[axis]), np.int32)
    np.put_along_axis(removed, columns, 0, 1)
    padding = settings.window // 2 + 1, (settings.window - 1) // 2
    running = np.pad(removed, ((0, 0), padding)).cumsum(1)
    dense = running[:, settings.window :] - running[:, : -settings.window] >= settings.threshold

    def carved(layer: NDArray[Any]) -> NDArray[Any]:
        return np.take_along_axis(orient_along_axis(layer, axis), columns, 1)

    flagged = np.take_along_axis(dense, columns, 1)
    flagged &= ~carved(regions.compute_hard_constraint_mask(scene, []))
    if settings.preset != "paper":
        flagged &= ~carved(regions.compute_protected_mask(scene))
        if get_fill_spec(settings.fill).fallback:
            # Patches trade detail for smoothness, which only pays where a join really shows.
            step = np.diff(carved(structure.scene_luma(scene)), axis=1, prepend=0)
            joined = np.diff(columns, axis=1, prepend=columns[:, :1]) > settings.threshold
            flagged &= regions.dilate_mask(joined & (np.abs(step) > _VISIBLE_JUMP), 4)
    return orient_along_axis(flagged, axis)


def plan_carve(scene: Scene, target: Target, energy: Energy) -> Plan:
    axis, size = target.find_excess_axis(scene.size), target.compute_largest_size(scene.size)
    shrink = None
    if size != scene.size:
        shrink = as_shrink(
            carve_proxy(scene, axis, size[axis], energy, None), scene, axis, size[axis]
        )
    return Plan(scene.size, Box.from_size(scene.size), size, shrink)
