"""Assign photos to splits. No seed is involved, so training sets can be combined."""

import hashlib
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from anyratio.imageops.arrays import Pixels

SPLITS = ("train", "val", "test")
_SPLIT_FRACTIONS = (0.8, 0.1, 0.1)

_HASH_IMAGE_SIDE, _HASH_FREQUENCIES = 32, 8
_FLIP_MASK = np.uint64(0x5555_5555_5555_5555)  # the bits of the odd horizontal frequencies
_MAX_DUPLICATE_DISTANCE = 9  # bits of 64; about one unrelated pair in a million is as close


def assign_split(name: str) -> str:
    """Return "train", "val" or "test" from a hash of ``name``."""
    uniform_value = (
        int.from_bytes(hashlib.sha256(b"split" + os.fsencode(name)).digest()[:4]) / 2**32
    )
    return SPLITS[int(np.searchsorted(np.cumsum(_SPLIT_FRACTIONS), uniform_value, "right"))]


def compute_perceptual_hash(rgb: Pixels) -> int:
    """Return a 64-bit DCT hash of an ``(H, W, 3)`` image, robust to resizing and recompression."""
    gray = (
        Image.fromarray(rgb)
        .convert("F")
        .resize((_HASH_IMAGE_SIDE, _HASH_IMAGE_SIDE), Image.Resampling.BOX)
    )
    # Skip the lowest frequencies: many photos share horizons and plain gradients.
    dct_basis = np.cos(
        np.outer(np.arange(_HASH_FREQUENCIES) + 2, np.arange(_HASH_IMAGE_SIDE) + 0.5)
        * np.pi
        / _HASH_IMAGE_SIDE
    )
    return int.from_bytes(np.packbits(dct_basis @ np.asarray(gray) @ dct_basis.T > 0).tobytes())


def merge_duplicate_splits(splits: Sequence[str], perceptual_hashes: Sequence[int]) -> list[str]:
    """Return ``splits`` with near-duplicates, flipped too, in the most held-out split of any."""
    hashes = np.array(perceptual_hashes, np.uint64)
    rank = np.array([SPLITS.index(split) for split in splits], int)
    for held_out in range(len(SPLITS) - 1, 0, -1):
        pending = np.flatnonzero(rank == held_out).tolist()
        while pending:
            difference = hashes ^ hashes[pending.pop()]
            distances = np.minimum(
                np.bitwise_count(difference), np.bitwise_count(difference ^ _FLIP_MASK)
            )
            duplicates = np.flatnonzero((distances <= _MAX_DUPLICATE_DISTANCE) & (rank < held_out))
            rank[duplicates] = held_out
            pending += duplicates.tolist()
    return [SPLITS[index] for index in rank]
