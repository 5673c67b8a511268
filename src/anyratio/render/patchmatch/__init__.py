"""The ``patch`` fill: multi-scale PatchMatch on a proxy, synthesized from full-size pixels.

A *cell* is one element of the proxy grid and covers ``cell_size`` x ``cell_size`` canvas pixels.
A *patch* is a square of cells. The *hole* is the region to paint: margins outside the photo, and
interior holes over seam artifacts. Rectangles are (x0, y0, x1, y1).

Kernels cannot allocate, so callers pass in output and scratch arrays. Indices in inner loops are
cast to ``np.uint64``, because numba's check for negative indices prevents vectorization.
"""

from anyratio.render.patchmatch.painter import paint

__all__ = ["paint"]
