"""The stages of the patch painter, in order."""

from dataclasses import replace

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Pixels
from anyratio.render.patchmatch.alpha import premultiply_canvas
from anyratio.render.patchmatch.artifact_suppression import suppress_artifacts
from anyratio.render.patchmatch.backdrop import fill_uniform_margins
from anyratio.render.patchmatch.boundary_blending import blend_hole_boundary
from anyratio.render.patchmatch.color_correction import solve_color_correction
from anyratio.render.patchmatch.guide import build_guide
from anyratio.render.patchmatch.proxy import build_proxy
from anyratio.render.patchmatch.search import find_matches
from anyratio.render.patchmatch.source_map import build_source_map
from anyratio.render.patchmatch.synthesis import synthesize_pixels


def paint(job: PaintJob) -> Pixels:
    """Fill ``job.hole`` with patches of the photo, copying nothing from ``job.barred``.

    Args:
        job: The canvas and masks. If every photo pixel is barred, the hole is filled with the
            mean color of ``job.reference``.

    Returns:
        The (H, W, 3 or 4) canvas, unchanged outside the hole. It is ``job.canvas`` itself if
        that is writable and C-contiguous.
    """
    # numba compiles a kernel once per memory layout.
    canvas = np.require(job.canvas, requirements=("C", "W"))
    hole, barred = (np.require(mask, requirements=("C", "W")) for mask in (job.hole, job.barred))
    job = replace(job, canvas=canvas, hole=hole, barred=barred)
    window = fill_uniform_margins(job)
    x0, y0, x1, y1 = window
    if hole[y0:y1, x0:x1].any():
        with premultiply_canvas(canvas, hole, window) as premultiplied:
            _inpaint_window(replace(job, canvas=premultiplied), window)
    return canvas


def _inpaint_window(job: PaintJob, window: tuple[int, int, int, int]) -> None:
    proxy = build_proxy(job, window)
    guide = build_guide(proxy)
    source_map = build_source_map(proxy, find_matches(proxy, guide, job.seed))
    source_map = suppress_artifacts(proxy, guide, source_map)
    synthesize_pixels(job, proxy, source_map, solve_color_correction(proxy, guide, source_map))
    blend_hole_boundary(job, proxy)
