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
from service import twelve_megapixels
from timing import command, fit_command, milliseconds, seconds_and_megabytes, table

import anyratio
from anyratio.runtime import resources

SIZES = ["1080x1080", "1080x1350", "1080x1920", "1200x630", "1280x720", "1500x500"]
COPIES = 25


def peak_megabytes(words):
    return seconds_and_megabytes(words)[1]


def decode_and_six_encodes(photo):
    sizes = [anyratio.Target.parse(size).size for size in SIZES]
    image = Image.open(photo)
    image.draft(None, np.max(sizes, 0).tolist())
    for size in sizes:
        image.crop((0, 0, *size)).save(io.BytesIO(), "JPEG", quality=90)


def folder(photos):
    Path("in").mkdir()
    for copy in range(COPIES):
        for photo in photos:
            shutil.copy(photo, f"in/{copy}-{photo.name}")
    peer = sys.executable, Path(__file__).with_name("libvips_folder.py"), "in", "fitted"
    commands = {
        "anyratio crop": fit_command("in", SIZES, "--method", "crop"),
        "anyratio auto": fit_command("in", SIZES),
        **{
            f"libvips attention, {n} processes": (*peer, n, *SIZES)
            for n in (1, resources.get_thread_count())
        },
    }
    count = COPIES * len(photos)
    rows = {name: milliseconds(command(*words), 1) / count for name, words in commands.items()}
    rows["floor: one decode and six encodes, over the cores"] = (
        over(photos, decode_and_six_encodes) / resources.get_thread_count()
    )
    table(f"{count} camera JPEGs to six sizes, whole command", rows, "ms a photo")
    table(
        "Peak memory of a worker there", {"crop": peak_megabytes(commands["anyratio crop"])}, "MB"
    )


def over(photos, work, runs=7):
    return statistics.mean(milliseconds(lambda photo=photo: work(photo), runs) for photo in photos)


def one_rendition(photos):
    def peer(photo):
        crop = pyvips.Image.thumbnail_buffer(photo, 1080, height=1080, crop="attention")
        return crop.jpegsave_buffer(Q=90, subsample_mode="on")

    pyvips.cache_set_max(0)
    photos = twelve_megapixels(photos[0].parent)
    cropped = [photo for photo in photos if anyratio.make_plan(photo, SIZES[0]).method == "crop"]
    rows = {
        f"anyratio {method}": over(
            cropped, lambda p, m=method: anyratio.fit(p, SIZES[0], m).encode(), 15
        )
        for method in ("crop", "auto")
    }
    title = f"One {SIZES[0]} crop of a 12 MP JPEG, Python ({len(cropped)} photos)"
    table(title, rows | {"libvips attention": over(cropped, peer)})


def cold_start(photos):
    ImageOps.fit(Image.open(photos[0]), (640, 480)).save("small.jpg")
    imports = command(sys.executable, "-c", "import numpy, PIL.Image, onnxruntime")
    rows = {"importing NumPy, Pillow and ONNX Runtime": milliseconds(imports, 15)}
    rows["anyratio fit"] = milliseconds(
        command(*fit_command("small.jpg", ["1:1"], "--method", "crop")), 15
    )
    table("One small crop from a cold start", rows)


def carving(photos):
    def shrunk(size):
        return [np.asarray(ImageOps.fit(Image.open(photo), size)) for photo in photos]

    def magick(pixels, *operation):
        Image.fromarray(pixels).save("in.ppm")
        return milliseconds(command("convert", "in.ppm", *operation, "out.ppm"), 1)

    def peer(pictures, size):
        def carve(pixels, size=size):
            return seam_carving.resize(pixels, size, energy_mode="forward")

        carve(pictures[0][:9, :9].copy(), (8, 9))  # compiles it
        return over(pictures, carve, 0)

    small = shrunk((1024, 768))
    for pictures in (small, shrunk((2048, 1536))[:1]):
        side, width = pictures[0].shape[:2]
        rows = {
            "anyratio, analysis included": over(
                pictures, lambda p: anyratio.fit(p, "1:1", "carve")
            ),
            "seam-carving": peer(pictures, (side, side)),
            "ImageMagick, less its start-up and files": statistics.mean(
                magick(p, "-liquid-rescale", f"{side}x{side}!") - magick(p) for p in pictures
            ),
        }
        table(f"Carving {width}x{side} to a square, one core", rows)

    # Most of the width is kept, so that every photo needs margins painted.
    def retarget(photo):
        return anyratio.fit(photo, "9:16", "retarget", keep=[(0.15, 0.3, 0.85, 0.7)])

    def decode_and_encode(photo):
        Image.open(photo).load()
        return results[photo].save(io.BytesIO(), "JPEG", quality=90)

    rows = {"anyratio retarget, patch": (quick := over(small, retarget))}
    table(
        "1024x768 to 9:16, one core",
        rows | {"seam-carving, carving alone": peer(small, (432, 768))},
    )
    largest = [max(photos, key=lambda photo: np.prod(Image.open(photo).size))]
    results = {photo: retarget(photo).image for photo in largest}
    rows = {
        "4x the 1024 px time, plus decoding and encoding": 4 * quick
        + over(largest, decode_and_encode, 3),
        "anyratio retarget, patch": over(largest, lambda p: retarget(p).encode(), 3),
    }
    table("The largest photo to 9:16, one core", rows)
    options = "--keep", "0.15,0.3,0.85,0.7", "--method"
    rows = {
        method: peak_megabytes(fit_command(largest[0], ["9:16"], *options, method))
        for method in ("crop", "carve", "retarget", "extend")
    }
    table("Peak memory for that photo", rows, "MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (folder, one_rendition, cold_start, carving)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of camera JPEGs")
    parser.add_argument("part", nargs="?", choices=parts)
    options = parser.parse_args()
    if options.part is None:  # a process for each, since the thread budget is set only once
        for name in parts:
            subprocess.run([sys.executable, __file__, options.photos, name], check=True)
        sys.exit()
    if options.part == "carving":
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    photos = sorted(options.photos.resolve().glob("*.jpg"))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        parts[options.part](photos)
