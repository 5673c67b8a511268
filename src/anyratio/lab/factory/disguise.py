"""Hiding the label. A cheap painter leaves a border, which a model would learn to find.

So the paint starts somewhere else than at the photo's frame, and false borders are added.
"""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageFilter

from anyratio.core.geometry import Box
from anyratio.core.protocols import PaintJob
from anyratio.imageops.arrays import Pixels

# Lengths are shares of the photo's side.
DEEPEST_TRIM = 0.22
MIRROR_CHANCE = 0.8
FURTHEST_MIRROR = 0.9
MOST_HOLES = 2
HOLE_SIDE = (0.1, 0.5)
DECOY_EDGE = (-0.25, 0.5)  # how far outside the frame
DECOY_BLUR = (0.5, 2.5)  # pixels
DECOY_GAIN = 0.04
SOFTEST = 0.7  # pixels of blur over the whole canvas
MOST_NOISE = 3.0  # levels


def move_border(job: PaintJob, subject: Box | None, rng: np.random.Generator) -> PaintJob:
    """Trim each side by a random depth, mirror what is left outward, and punch holes in it.

    Sharp, real-looking pixels then end anywhere from well inside the frame to well outside it,
    and the mirror's axis is not the frame either. The subject is never touched or copied.
    """
    label, whole = Box(*job.inner), Box.from_size(job.hole.shape[::-1])
    lengths = np.tile(label.size, 2)
    room = np.abs(np.subtract(subject, label)) if subject else lengths
    depth = rng.random(4) * np.minimum(DEEPEST_TRIM * lengths, room)
    real = label.inset(*depth.astype(int).tolist())
    reach = rng.uniform(0, FURTHEST_MIRROR, 4) * (rng.random(4) < MIRROR_CHANCE)
    sharp = real.expand(*reach).intersect(whole)

    left, top, right, bottom = np.abs(np.subtract(sharp, real))
    pads = (top, bottom), (left, right)
    canvas, hole = np.zeros_like(job.canvas), np.ones_like(job.hole)
    canvas[sharp.slices] = np.pad(job.canvas[real.slices], (*pads, (0, 0)), "symmetric")
    hole[sharp.slices] = np.pad(job.barred[real.slices], pads, "symmetric")
    hole[real.slices] = False
    for _ in range(rng.integers(MOST_HOLES + 1)):
        size = rng.uniform(*HOLE_SIDE, 2) * label.size
        corner = label[:2] + rng.random(2) * (label.size - size)
        punched = Box(*corner.astype(int), *(corner + size).astype(int)).slices
        hole[punched] |= ~job.barred[punched]
    canvas[hole] = 0
    return replace(job, canvas=canvas, hole=hole, barred=job.barred & ~hole, inner=sharp)


def degrade(canvas: Pixels, label: Box, subject: Box | None, rng: np.random.Generator) -> Pixels:
    """Add a decoy border, outside which all is softer, then blur and grain the whole alike."""
    picture = Image.fromarray(canvas)
    softer = picture.filter(ImageFilter.GaussianBlur(rng.uniform(*DECOY_BLUR)))
    gain = 1 + rng.uniform(-DECOY_GAIN, DECOY_GAIN)
    softer = softer.point([min(255, round(level * gain)) for level in range(256)] * 3)
    decoy = label.expand(*rng.uniform(*DECOY_EDGE, 4))
    if subject:
        decoy = Box.from_union([decoy, subject])
    softer.paste(picture.crop(decoy), decoy[:2])
    values = np.asarray(softer.filter(ImageFilter.GaussianBlur(rng.uniform(0, SOFTEST))))
    grain = rng.standard_normal((*values.shape[:2], 1), np.float32) * rng.uniform(0, MOST_NOISE)
    return (values + grain + 0.5).clip(0, 255).astype(np.uint8)
