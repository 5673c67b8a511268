"""Perceptual quality and file size of each lossy format at several quality settings.

python -m benchmarks.quality.encoders DATA/large
"""

import argparse
import io
import json
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image
from ssimulacra2 import compute_ssimulacra2

from anyratio.core.metadata import Metadata
from anyratio.image_io.encoding import encode_image

QUALITIES = {"JPEG": (90,), "WEBP": (92,), "AVIF": (83, 90)}
SAMPLES = "astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png"
CROP_SIDE = 384


def load_crop(path):
    """The center of a photo at web scale, which removes a camera JPEG's own artifacts."""
    image = Image.open(path).convert("RGB")
    image.thumbnail((1200, 1200), Image.Resampling.LANCZOS)
    width, height = (min(side, CROP_SIDE) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image.crop((left, top, left + width, top + height))


def measure_encoding(image, format_name, quality):
    data = encode_image(image, format_name, quality, Metadata(subsampling="4:2:0"))
    reference = encode_image(image, "PNG", None, Metadata())
    return compute_ssimulacra2(io.BytesIO(reference), io.BytesIO(data)), len(data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a directory of camera JPEGs")
    paths = sorted(parser.parse_args().photos.glob("*.jpg"))
    images = [load_crop(path) for path in (*paths, *(files("skimage.data") / n for n in SAMPLES))]
    jpeg_sizes = None
    for format_name, qualities in QUALITIES.items():
        for quality in qualities:
            scores, sizes = np.transpose(
                [measure_encoding(x, format_name, quality) for x in images]
            )
            jpeg_sizes = sizes if jpeg_sizes is None else jpeg_sizes
            row = {
                "format": format_name,
                "quality": quality,
                "ssimulacra2": round(scores.mean(), 1),
                "size_over_jpeg": round((sizes / jpeg_sizes).mean(), 2),
                "larger_than_jpeg": f"{(sizes > jpeg_sizes).sum()} of {len(images)}",
            }
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
