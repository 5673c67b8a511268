"""The stages of the patch painter, in order."""

from dataclasses import replace

import numpy as np

from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Pixels
from anyratio.render.patchmatch.alpha import premultiplied
from anyratio.render.patchmatch.backdrop import continue_backdrop
from anyratio.render.patchmatch.calm import calm
from anyratio.render.patchmatch.guide import extrapolate
from anyratio.render.patchmatch.join import soften_join
from anyratio.render.patchmatch.mosaic import lay_mosaic
from anyratio.render.patchmatch.proxy import shrink
from anyratio.render.patchmatch.search import search
from anyratio.render.patchmatch.tone import even_out
from anyratio.render.patchmatch.transfer import transfer


def paint(job: PaintJob) -> Pixels:
    """Fill ``job.hole`` with pieces of the photo, taking nothing from ``job.barred``.

    Real pixels are left as they are. If all of them are barred, the hole gets one flat colour:
    the mean of ``job.reference``.
    """
    # One memory layout means that each kernel compiles once.
    canvas = np.require(job.canvas, requirements=("C", "W"))
    hole, barred = (np.require(mask, requirements=("C", "W")) for mask in (job.hole, job.barred))
    job = replace(job, canvas=canvas, hole=hole, barred=barred)
    window = continue_backdrop(job)
    x0, y0, x1, y1 = window
    if hole[y0:y1, x0:x1].any():
        with premultiplied(canvas, hole, window) as pixels:
            _synthesise(replace(job, canvas=pixels), window)
    return canvas


def _synthesise(job: PaintJob, window: tuple[int, int, int, int]) -> None:
    proxy = shrink(job, window)
    guide = extrapolate(proxy)
    mosaic = calm(proxy, guide, lay_mosaic(proxy, search(proxy, guide, job.seed)))
    transfer(job, proxy, mosaic, even_out(proxy, guide, mosaic))
    soften_join(job, proxy)
