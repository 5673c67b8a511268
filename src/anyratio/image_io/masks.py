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
    """Return an (H, W) mask: the alpha channel of a partly transparent image, else its luma."""
    image = Photo(mask, max_pixels, "subject").decode()
    if image.mode == "RGBA" and np.mean(np.asarray(image.getchannel("A")) < 128) > 0.01:
        return np.asarray(image.getchannel("A"))
    return np.asarray(image.convert("L"))


def transform_mask_file(path: Path, plan: Plan, max_pixels: int, fill_value: int = 0) -> bytes:
    """Apply a plan to a label image. Return a PNG with the same depth, palette and values."""
    Photo(path, max_pixels).decode()  # raises a clear error for a bad file
    with Image.open(path) as opened:
        mask = ImageOps.exif_transpose(opened)
    plan = plan.rescale(mask.size)
    validate_output_size(plan.size, 1, max_pixels)
    values = plan.apply(np.asarray(mask), fill_value)
    if mask.mode in {"I", "F"}:
        if not np.array_equal(values.astype(np.uint16), values):
            raise OutputError(f"{path}: PNG holds only integers from 0 to 65535")
        values = values.astype(np.uint16)
    transformed = Image.fromarray(values)
    if palette := mask.getpalette():
        transformed.putpalette(palette)
    buffer = io.BytesIO()
    transformed.save(buffer, "PNG")
    return buffer.getvalue()
