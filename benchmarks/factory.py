"""The CPU factory's speed, and how well its canvases hide the label's border.

    python benchmarks/factory.py PHOTOS [--photos N] [--border] [FACTORY OPTION]...

The target is 2,000 photos, five canvases each, within an hour on two cores. Every photo is
painted, whatever the subject filter says, so the time is an upper bound.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from anyratio.batch.discovery import find_inputs
from anyratio.lab.factory.dataset import read_canvases

TARGET_PHOTOS, TARGET_MINUTES = 2000, 60
NEAR = 0.03  # of the label's side
SEARCH = 0.5  # likewise, each way
STEP = 4  # lines averaged on each side of a candidate


def factory(photos, out, *options):
    call = ["-m", "anyratio", "lab", "factory", photos, "-o", out, "--keep-rejected", *options]
    subprocess.run([sys.executable, *call], check=True, stdout=subprocess.DEVNULL)
    return read_canvases(out, filters=())


def border_finder(canvas):
    """For each painted side: whether the sharpest fall in detail, or the truest mirror axis, is
    at the label's edge, and the chance of that for a blind guess."""
    gray = np.asarray(Image.open(canvas.image).convert("L"), float)
    x0, y0, x1, y1 = canvas.label
    across, down = gray[y0:y1], gray[:, x0:x1].T
    for band, start, end in (
        (across, x0, x1),
        (down, y0, y1),
        (across[:, ::-1], across.shape[1] - x1, across.shape[1] - x0),
        (down[:, ::-1], down.shape[1] - y1, down.shape[1] - y0),
    ):
        length = end - start
        if start < 2 * STEP:
            continue
        reach = int(SEARCH * length)
        lines = np.arange(max(STEP, start - reach), min(band.shape[1] - STEP, start + reach))
        detail = np.log(np.abs(np.diff(band, 2, axis=0)).mean(axis=0) + 0.1)
        fall = sum(detail[lines + k] - detail[lines - 1 - k] for k in range(STEP))
        grain = np.diff(band, axis=0)
        unlike = sum(np.abs(grain[:, lines + k] - grain[:, lines - 1 - k]) for k in range(STEP))
        size = sum(
            np.abs(grain[:, lines + k]) + np.abs(grain[:, lines - 1 - k]) for k in range(STEP)
        )
        near = np.abs(lines - start) <= NEAR * length
        mirror = unlike.mean(axis=0) / (size.mean(axis=0) + 0.1)
        yield near[fall.argmax()], near[mirror.argmin()], near.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=TARGET_PHOTOS)
    parser.add_argument("--border", action="store_true", help="Measure the border, not the time.")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        photos, out = Path(scratch, "photos"), Path(scratch, "set")
        photos.mkdir()
        found = [item.path for item in find_inputs([arguments.folder], out)]
        chosen = np.random.default_rng(0).permutation(len(found))[: arguments.photos]
        for index in chosen:
            shutil.copy(found[index], photos / f"{index}{found[index].suffix}")

        if arguments.border:
            print("| Canvases | Edges | Found by detail | Found by symmetry | By chance |")
            print("|---|---|---|---|---|")
            for flag in ("--no-disguise", "--disguise"):
                canvases = factory(photos, out / flag, flag, "--canvases", "1", *options)
                edges = [edge for canvas in canvases for edge in border_finder(canvas)]
                shares = " | ".join(f"{share:.0%}" for share in np.mean(edges, axis=0))
                print(f"| `{flag}` | {len(edges)} | {shares} |")
            return

        start = time.perf_counter()
        canvases = factory(photos, out, *options)
        wall, cpu = time.perf_counter() - start, sum(os.times()[2:4])
        print(f"{len(chosen)} photos, {len(canvases)} canvases: {wall:.0f} s, {cpu:.0f} s of CPU")
        minutes = wall / len(chosen) * TARGET_PHOTOS / 60
        print(
            f"At that rate, {TARGET_PHOTOS} photos take {minutes:.1f} of {TARGET_MINUTES} minutes."
        )


if __name__ == "__main__":
    main()
