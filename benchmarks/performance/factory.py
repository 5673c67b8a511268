"""The CPU factory's speed, and how well its canvases hide the label's border.

    python -m benchmarks.performance.factory PHOTOS [--photos N] [--border] [FACTORY OPTION]...

Every photo is painted, whatever the subject filter says, so the time is an upper bound.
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
from benchmarks.support.results import write_table

REFERENCE_PHOTO_COUNT = 2000
HIT_TOLERANCE = 0.03  # of the label's side
SEARCH_RADIUS = 0.5  # likewise, each way
LINE_COUNT = 4  # lines averaged on each side of a candidate


def run_factory(photos, output_directory, *options):
    call = [
        "-m",
        "anyratio",
        "lab",
        "factory",
        photos,
        "-o",
        output_directory,
        "--keep-rejected",
        *options,
    ]
    subprocess.run([sys.executable, *call], check=True, stdout=subprocess.DEVNULL)
    return read_canvases(output_directory, filters=())


def detect_label_edges(canvas):
    """For each painted side, yield whether two detectors find the label's edge, and chance level.

    The detectors are the steepest drop in detail and the best mirror axis.
    """
    gray = np.asarray(Image.open(canvas.image).convert("L"), float)
    x0, y0, x1, y1 = canvas.label
    rows_band, columns_band = gray[y0:y1], gray[:, x0:x1].T
    for band, start, end in (
        (rows_band, x0, x1),
        (columns_band, y0, y1),
        (rows_band[:, ::-1], rows_band.shape[1] - x1, rows_band.shape[1] - x0),
        (columns_band[:, ::-1], columns_band.shape[1] - y1, columns_band.shape[1] - y0),
    ):
        length = end - start
        if start < 2 * LINE_COUNT:
            continue
        radius = int(SEARCH_RADIUS * length)
        lines = np.arange(
            max(LINE_COUNT, start - radius), min(band.shape[1] - LINE_COUNT, start + radius)
        )
        detail = np.log(np.abs(np.diff(band, 2, axis=0)).mean(axis=0) + 0.1)
        detail_drop = sum(detail[lines + k] - detail[lines - 1 - k] for k in range(LINE_COUNT))
        gradient = np.diff(band, axis=0)
        mirror_difference = sum(
            np.abs(gradient[:, lines + k] - gradient[:, lines - 1 - k]) for k in range(LINE_COUNT)
        )
        magnitude = sum(
            np.abs(gradient[:, lines + k]) + np.abs(gradient[:, lines - 1 - k])
            for k in range(LINE_COUNT)
        )
        is_near = np.abs(lines - start) <= HIT_TOLERANCE * length
        asymmetry = mirror_difference.mean(axis=0) / (magnitude.mean(axis=0) + 0.1)
        yield is_near[detail_drop.argmax()], is_near[asymmetry.argmin()], is_near.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--photos", type=int, default=REFERENCE_PHOTO_COUNT)
    parser.add_argument("--border", action="store_true", help="Measure the border, not the time.")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        photos, output_directory = (
            Path(temporary_directory, "photos"),
            Path(temporary_directory, "set"),
        )
        photos.mkdir()
        paths = [item.path for item in find_inputs([arguments.directory], output_directory)]
        indices = np.random.default_rng(0).permutation(len(paths))[: arguments.photos]
        for index in indices:
            shutil.copy(paths[index], photos / f"{index}{paths[index].suffix}")

        if arguments.border:
            rows, columns = {}, ("Found by detail", "Found by symmetry", "By chance")
            for flag in ("--no-disguise", "--disguise"):
                canvases = run_factory(
                    photos, output_directory / flag, flag, "--canvases", "1", *options
                )
                edges = [edge for canvas in canvases for edge in detect_label_edges(canvas)]
                rows[flag] = {
                    "Edges": len(edges),
                    **dict(zip(columns, np.mean(edges, 0), strict=True)),
                }
            write_table("Label edges", rows)
            return

        start = time.perf_counter()
        canvases = run_factory(photos, output_directory, *options)
        wall, cpu = time.perf_counter() - start, sum(os.times()[2:4])
        row = {"Canvases": len(canvases), "s": wall, "CPU s": cpu}
        row[f"Minutes for {REFERENCE_PHOTO_COUNT} photos"] = (
            wall / len(indices) * REFERENCE_PHOTO_COUNT / 60
        )
        write_table("Factory", {f"{len(indices)} photos": row})


if __name__ == "__main__":
    main()
