"""Names for the arrays that pass between stages. Axes are always (row, column[, channel])."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]  # RGB, or RGBA with straight alpha
FloatArray = NDArray[np.float32]
Mask = NDArray[np.bool_]
