"""The labelled photos that the quality benchmarks read."""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image

from anyratio import Box
from anyratio.lab.perception.datasets import list_face_photos, list_masked_photos, split_holdout


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds ecssd, fddb and duts-tr")
    parser.add_argument(
        "--tuning",
        action="store_true",
        help="use training photos, so that the test sets stay unseen",
    )
    return parser


def with_masks(options):
    """ECSSD, or the slice of DUTS-TR that the network did not train on."""
    pairs = list_masked_photos(options.data / ("duts-tr" if options.tuning else "ecssd"))
    for photo, mask in split_holdout(pairs)[1] if options.tuning else pairs:
        yield Image.open(photo).convert("RGB"), np.asarray(Image.open(mask).convert("L"))


def with_faces(options):
    """FDDB's test split, or a sample of its train split."""
    rows = list_face_photos(options.data / "fddb", "train" if options.tuning else "test")
    for photo, shares in rows[::5] if options.tuning else rows:
        picture = Image.open(photo).convert("RGB")
        corners = np.rint(shares.clip(0, 1) * np.tile(picture.size, 2)).astype(int).tolist()
        yield picture, [box for box in map(Box._make, corners) if box.area]


def bounds(mask):
    return Box(*Image.fromarray(mask).getbbox())


def fits(box, size):
    return box.size[0] <= size[0] and box.size[1] <= size[1]
