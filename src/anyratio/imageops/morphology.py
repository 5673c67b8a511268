"""Binary morphology."""

from anyratio.imageops.arrays import Mask


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Dilate with a square structuring element, in O(log radius) passes.

    Args:
        mask: Shape (H, W).
        radius: Chebyshev radius in pixels, >= 0.

    Returns:
        A new mask of the same shape.
    """
    dilated = mask.copy()
    for view in (dilated, dilated.T):
        current_radius = 0
        while current_radius < radius:
            step = min(current_radius + 1, radius - current_radius)
            view[step:] |= view[:-step].copy(order="K")
            view[:-step] |= view[step:].copy(order="K")
            current_radius += step
    return dilated
