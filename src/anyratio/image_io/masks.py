"""Mask files: the user's subject, and labels that follow a photo through its plan."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from anyratio.core.errors import OutputError
from anyratio.core.limits import MAX_PIXELS, validate_output_size
from anyratio.core.plan import Plan
from anyratio.image_io.source import Photo, PhotoLike
from anyratio.imageops.arrays import Pixels


def read_subject_mask(mask: PhotoLike, max_pixels: int = MAX_PIXELS) -> Pixels:
    """A picture's opacity if part of it is transparent, else its brightness."""
    picture = Photo(mask, max_pixels, "subject").decode()
    if picture.mode == "RGBA" and np.mean(np.asarray(picture.getchannel("A")) < 128) > 0.01:
        return np.asarray(picture.getchannel("A"))
    return np.asarray(picture.convert("L"))


def transform_mask_file(path: Path, plan: Plan, max_pixels: int) -> bytes:
    """A PNG of the mask after the plan, with its depth, palette and values as they were."""
    Photo(path, max_pixels).decode()  # explains a bad file
    with Image.open(path) as opened:
        mask = ImageOps.exif_transpose(opened)
    plan = plan.rescale(mask.size)
    validate_output_size(plan.size, 1, max_pixels)
    values = plan.apply(np.asarray(mask))
    if mask.mode in {"I", "F"}:
        if not np.array_equal(values.astype(np.uint16), values):
            raise OutputError(f"{path}: PNG holds only whole values from 0 to 65535")
        values = values.astype(np.uint16)
    carried = Image.fromarray(values)
    if palette := mask.getpalette():
        carried.putpalette(palette)
    buffer = io.BytesIO()
    carried.save(buffer, "PNG")
    return buffer.getvalue()
