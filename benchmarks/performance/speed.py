"""Time and memory, each beside its peer in the same run. Run it on a quiet Linux machine."""

import argparse
import contextlib
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyvips
import seam_carving
from PIL import Image, ImageOps

import anyratio
from anyratio.runtime import resources
from benchmarks.performance.service import encode_12mp_photos
from benchmarks.support import libvips_batch
from benchmarks.support.results import write_comparison
from benchmarks.support.timing import (
    make_command_runner,
    make_fit_arguments,
    measure_milliseconds,
    measure_time_and_memory,
)

SIZES = ["1080x1080", "1080x1350", "1080x1920", "1200x630", "1280x720", "1500x500"]
COPY_COUNT = 25


def measure_peak_megabytes(arguments):
    return measure_time_and_memory(arguments)[1]


def decode_and_encode_sizes(photo):
    sizes = [anyratio.Target.parse(size).size for size in SIZES]
    image = Image.open(photo)
    image.draft(None, np.max(sizes, 0).tolist())
    for size in sizes:
        image.crop((0, 0, *size)).save(io.BytesIO(), "JPEG", quality=90)


def benchmark_batch(photos):
    Path("in").mkdir()
    for copy in range(COPY_COUNT):
        for photo in photos:
            shutil.copy(photo, f"in/{copy}-{photo.name}")
    peer = sys.executable, libvips_batch.__file__, "in", "fitted"
    commands = {
        "anyratio crop": make_fit_arguments("in", SIZES, "--method", "crop"),
        "anyratio auto": make_fit_arguments("in", SIZES),
        **{
            f"libvips attention, {n} processes": (*peer, n, *SIZES)
            for n in (1, resources.get_thread_count())
        },
    }
    count = COPY_COUNT * len(photos)
    rows = {
        name: measure_milliseconds(make_command_runner(*arguments), 1) / count
        for name, arguments in commands.items()
    }
    rows["floor: one decode and six encodes, over the cores"] = (
        measure_mean_milliseconds(photos, decode_and_encode_sizes) / resources.get_thread_count()
    )
    write_comparison(f"{count} camera JPEGs to six sizes, whole command", rows, "ms a photo")
    write_comparison(
        "Peak memory of a worker there",
        {"crop": measure_peak_megabytes(commands["anyratio crop"])},
        "MB",
    )


def measure_mean_milliseconds(photos, function, runs=7):
    return statistics.mean(
        measure_milliseconds(lambda photo=photo: function(photo), runs) for photo in photos
    )


def benchmark_one_rendition(photos):
    def peer(photo):
        crop = pyvips.Image.thumbnail_buffer(photo, 1080, height=1080, crop="attention")
        return crop.jpegsave_buffer(Q=90, subsample_mode="on")

    pyvips.cache_set_max(0)
    photos = encode_12mp_photos(photos[0].parent)
    cropped = [photo for photo in photos if anyratio.make_plan(photo, SIZES[0]).method == "crop"]
    rows = {
        f"anyratio {method}": measure_mean_milliseconds(
            cropped, lambda p, m=method: anyratio.fit(p, SIZES[0], m).encode(), 15
        )
        for method in ("crop", "auto")
    }
    title = f"One {SIZES[0]} crop of a 12 MP JPEG, Python ({len(cropped)} photos)"
    write_comparison(title, rows | {"libvips attention": measure_mean_milliseconds(cropped, peer)})


def benchmark_cold_start(photos):
    ImageOps.fit(Image.open(photos[0]), (640, 480)).save("small.jpg")
    imports = make_command_runner(sys.executable, "-c", "import numpy, PIL.Image, onnxruntime")
    rows = {"importing NumPy, Pillow and ONNX Runtime": measure_milliseconds(imports, 15)}
    rows["anyratio fit"] = measure_milliseconds(
        make_command_runner(*make_fit_arguments("small.jpg", ["1:1"], "--method", "crop")), 15
    )
    write_comparison("One small crop from a cold start", rows)


def benchmark_carving(photos):
    def load_resized(size):
        return [np.asarray(ImageOps.fit(Image.open(photo), size)) for photo in photos]

    def time_imagemagick(pixels, *operation):
        Image.fromarray(pixels).save("in.ppm")
        return measure_milliseconds(
            make_command_runner("convert", "in.ppm", *operation, "out.ppm"), 1
        )

    def peer(images, size):
        def carve(pixels, size=size):
            return seam_carving.resize(pixels, size, energy_mode="forward")

        carve(images[0][:9, :9].copy(), (8, 9))  # compiles it
        return measure_mean_milliseconds(images, carve, 0)

    small = load_resized((1024, 768))
    for images in (small, load_resized((2048, 1536))[:1]):
        side, width = images[0].shape[:2]
        rows = {
            "anyratio, analysis included": measure_mean_milliseconds(
                images, lambda p: anyratio.fit(p, "1:1", "carve")
            ),
            "seam-carving": peer(images, (side, side)),
            "ImageMagick, less its start-up and files": statistics.mean(
                time_imagemagick(p, "-liquid-rescale", f"{side}x{side}!") - time_imagemagick(p)
                for p in images
            ),
        }
        write_comparison(f"Carving {width}x{side} to a square, one core", rows)

    # Most of the width is kept, so that every photo needs margins painted.
    def retarget(photo):
        return anyratio.fit(photo, "9:16", "retarget", keep=[(0.15, 0.3, 0.85, 0.7)])

    def decode_and_encode(photo):
        Image.open(photo).load()
        return results[photo].save(io.BytesIO(), "JPEG", quality=90)

    rows = {
        "anyratio retarget, patch": (
            small_milliseconds := measure_mean_milliseconds(small, retarget)
        )
    }
    write_comparison(
        "1024x768 to 9:16, one core",
        rows | {"seam-carving, carving alone": peer(small, (432, 768))},
    )
    largest = [max(photos, key=lambda photo: np.prod(Image.open(photo).size))]
    results = {photo: retarget(photo).image for photo in largest}
    rows = {
        "4x the 1024 px time, plus decoding and encoding": 4 * small_milliseconds
        + measure_mean_milliseconds(largest, decode_and_encode, 3),
        "anyratio retarget, patch": measure_mean_milliseconds(
            largest, lambda p: retarget(p).encode(), 3
        ),
    }
    write_comparison("The largest photo to 9:16, one core", rows)
    options = "--keep", "0.15,0.3,0.85,0.7", "--method"
    rows = {
        method: measure_peak_megabytes(make_fit_arguments(largest[0], ["9:16"], *options, method))
        for method in ("crop", "carve", "retarget", "extend")
    }
    write_comparison("Peak memory for that photo", rows, "MB")


if __name__ == "__main__":
    parts = {
        "batch": benchmark_batch,
        "one_rendition": benchmark_one_rendition,
        "cold_start": benchmark_cold_start,
        "carving": benchmark_carving,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a directory of camera JPEGs")
    parser.add_argument("part", nargs="?", choices=parts)
    options = parser.parse_args()
    if options.part is None:  # a process for each, since the thread budget is set only once
        for name in parts:
            subprocess.run([sys.executable, "-m", __spec__.name, options.photos, name], check=True)
        sys.exit()
    if options.part == "carving":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    photos = sorted(options.photos.resolve().glob("*.jpg"))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        parts[options.part](photos)
