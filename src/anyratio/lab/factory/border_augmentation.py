"""Prevent label leakage: a model would learn to detect the border that PatchMatch leaves.

Painting therefore starts at a random offset from the photo's frame, and decoy borders are added.
"""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter

from anyratio.core.geometry import Box
from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Pixels

# Lengths are fractions of the photo's side.
MAX_TRIM = 0.22
MIRROR_PROBABILITY = 0.8
MAX_MIRROR_EXTENT = 0.9
MAX_HOLE_COUNT = 2
HOLE_SIDE_RANGE = (0.1, 0.5)
DECOY_OFFSET_RANGE = (-0.25, 0.5)  # how far outside the frame
DECOY_SIGMA_RANGE = (0.5, 2.5)  # pixels
MAX_DECOY_GAIN = 0.04
MAX_BLUR_SIGMA = 0.7  # pixels of blur over the whole canvas
MAX_NOISE_SIGMA = 3.0  # levels


def randomize_border(job: PaintJob, subject: Box | None, rng: np.random.Generator) -> PaintJob:
    """Return ``job`` with each side randomly trimmed and mirrored outward, and holes added.

    Neither the end of the source pixels nor the mirror axis then coincides with the label.
    ``subject``, a box in canvas pixels, is never modified or copied.
    """
    label, canvas_box = Box(*job.inner), Box.from_size(job.hole.shape[::-1])
    lengths = np.tile(label.size, 2)
    subject_margins = np.abs(np.subtract(subject, label)) if subject else lengths
    depth = rng.random(4) * np.minimum(MAX_TRIM * lengths, subject_margins)
    trimmed = label.inset(*depth.astype(int).tolist())
    mirror_extents = rng.uniform(0, MAX_MIRROR_EXTENT, 4) * (rng.random(4) < MIRROR_PROBABILITY)
    mirrored = trimmed.expand(*mirror_extents).intersect(canvas_box)

    left, top, right, bottom = np.abs(np.subtract(mirrored, trimmed))
    pads = (top, bottom), (left, right)
    canvas, hole = np.zeros_like(job.canvas), np.ones_like(job.hole)
    canvas[mirrored.slices] = np.pad(job.canvas[trimmed.slices], (*pads, (0, 0)), "symmetric")
    hole[mirrored.slices] = np.pad(job.barred[trimmed.slices], pads, "symmetric")
    hole[trimmed.slices] = False
    for _ in range(rng.integers(MAX_HOLE_COUNT + 1)):
        size = rng.uniform(*HOLE_SIDE_RANGE, 2) * label.size
        corner = label[:2] + rng.random(2) * (label.size - size)
        hole_slices = Box(*corner.astype(int), *(corner + size).astype(int)).slices
        hole[hole_slices] |= ~job.barred[hole_slices]
    canvas[hole] = 0
    return replace(job, canvas=canvas, hole=hole, barred=job.barred & ~hole, inner=mirrored)


def degrade_canvas(
    canvas: Pixels, label: Box, subject: Box | None, rng: np.random.Generator
) -> Pixels:
    """Blur an ``(H, W, 3)`` canvas outside a random decoy box, then add uniform blur and noise."""
    image = Image.fromarray(canvas)
    blurred = image.filter(ImageFilter.GaussianBlur(rng.uniform(*DECOY_SIGMA_RANGE)))
    gain = 1 + rng.uniform(-MAX_DECOY_GAIN, MAX_DECOY_GAIN)
    blurred = blurred.point([min(255, round(level * gain)) for level in range(256)] * 3)
    decoy = label.expand(*rng.uniform(*DECOY_OFFSET_RANGE, 4))
    if subject:
        decoy = Box.from_union([decoy, subject])
    blurred.paste(image.crop(decoy), decoy[:2])
    values = np.asarray(blurred.filter(ImageFilter.GaussianBlur(rng.uniform(0, MAX_BLUR_SIGMA))))
    noise = rng.standard_normal((*values.shape[:2], 1), np.float32) * rng.uniform(
        0, MAX_NOISE_SIGMA
    )
    return (values + noise + 0.5).clip(0, 255).astype(np.uint8)
