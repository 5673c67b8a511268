"""The batch benchmark's libvips peer: python libvips_batch.py IN OUT PROCESSES WxH..."""

import multiprocessing
import sys
from pathlib import Path

import pyvips


def write_renditions(path):
    for size in sys.argv[4:]:
        width, height = map(int, size.split("x"))
        crop = pyvips.Image.thumbnail(str(path), width, height=height, crop="attention")
        crop.jpegsave(f"{sys.argv[2]}/{path.stem}_{size}.jpg", Q=90, subsample_mode="on")


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(exist_ok=True)
    with multiprocessing.get_context("spawn").Pool(int(sys.argv[3])) as pool:
        pool.map(write_renditions, sorted(Path(sys.argv[1]).iterdir()), chunksize=1)
