"""Which split a photo is in. It depends on no seed, so training sets can be combined."""

import hashlib
import os
from collections.abc import Sequence

import numpy as np
from PIL import Image

from anyratio.imageops.arrays import Pixels

SPLITS = ("train", "val", "test")
_SHARES = (0.8, 0.1, 0.1)

_SIDE, _FREQUENCIES = 32, 8
_MIRROR = np.uint64(0x5555_5555_5555_5555)  # the bits of the odd horizontal frequencies
_SAME_PHOTO = 9  # differing bits, of 64; about one pair of strangers in a million is as close


def draw_split(name: str) -> str:
    draw = int.from_bytes(hashlib.sha256(b"split" + os.fsencode(name)).digest()[:4]) / 2**32
    return SPLITS[int(np.searchsorted(np.cumsum(_SHARES), draw, "right"))]


def fingerprint(rgb: Pixels) -> int:
    """The signs of a picture's lowest cosine frequencies, which survive resizing and recoding."""
    grey = Image.fromarray(rgb).convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    # Level bands and plain gradients, which many photos share, fall in the frequencies left out.
    waves = np.cos(np.outer(np.arange(_FREQUENCIES) + 2, np.arange(_SIDE) + 0.5) * np.pi / _SIDE)
    return int.from_bytes(np.packbits(waves @ np.asarray(grey) @ waves.T > 0).tobytes())


def keep_duplicates_together(drawn: Sequence[str], fingerprints: Sequence[int]) -> list[str]:
    """Move copies of one photo, mirrored ones too, to the most held-out split that any drew."""
    prints = np.array(fingerprints, np.uint64)
    rank = np.array([SPLITS.index(split) for split in drawn], int)
    for held_out in range(len(SPLITS) - 1, 0, -1):
        waiting = np.flatnonzero(rank == held_out).tolist()
        while waiting:
            difference = prints ^ prints[waiting.pop()]
            apart = np.minimum(np.bitwise_count(difference), np.bitwise_count(difference ^ _MIRROR))
            copies = np.flatnonzero((apart <= _SAME_PHOTO) & (rank < held_out))
            rank[copies] = held_out
            waiting += copies.tolist()
    return [SPLITS[index] for index in rank]
