"""Every method, fill and format, through Python, HTTP and the command, beside peer and floor.

Python and HTTP are warm, and never served from a cache. The command starts cold. The floor is
Pillow decoding at the smallest scale that serves and encoding the result, with nothing between.
Run it on a quiet Linux machine; it takes about four minutes.
"""

import argparse
import contextlib
import functools
import io
import tempfile
from pathlib import Path

import numpy as np
import patchmatch
import pyvips
from PIL import Image, ImageOps, ImageSequence

import anyratio
from benchmarks.performance.service import connect, start_server, upload_photo
from benchmarks.support.peers import crop_with_smartcrop
from benchmarks.support.results import write_table
from benchmarks.support.timing import (
    make_command_runner,
    make_fit_arguments,
    measure_milliseconds,
    measure_time_and_memory,
)

# Method, fill and format. Under None, a file keeps its own format.
CASES = [
    *((method, "patch", None) for method in ("crop", "auto", "carve", "retarget", "extend")),
    *(("extend", fill, None) for fill in ("blur", "white")),
    *(("crop", "patch", format) for format in ("png", "webp", "avif")),
]
KEEP_BOX = (0.15, 0.3, 0.85, 0.7)  # too wide for a square, so that retarget has to paint
VIPS_OPTIONS = {
    ".jpg": {"Q": 90, "subsample_mode": "on"},
    ".png": {"compression": 3, "filter": "all"},
    ".webp": {"Q": 90, "effort": 2},
    ".avif": {"Q": 90, "effort": 0},
    ".gif": {"effort": 1},
}


def iter_inputs(photo):
    """Each file's name in the table, its path, and the side of the square that it is fitted to."""
    image = Image.open(photo)
    ImageOps.fit(image, (480, 270)).save("small.jpg", quality=90)
    ImageOps.fit(image, (1920, 1080)).save("medium.jpg", quality=90)
    wide = ImageOps.fit(image, (600, 270))
    first, *rest = (wide.crop((4 * i, 0, 4 * i + 480, 270)) for i in range(24))
    first.save("pan.gif", save_all=True, append_images=rest, duration=40, loop=0)
    yield "thumbnail", Path("small.jpg"), 200
    yield "2 MP", Path("medium.jpg"), 720
    yield f"{image.width * image.height / 1e6:.0f} MP", photo, 1080
    yield "24-frame GIF", Path("pan.gif"), 200


def decode_and_encode(path, result):
    image = Image.open(path)
    image.draft(None, [round(side * result.plan.scale) for side in image.size])
    for frame in ImageSequence.Iterator(image):
        frame.load()
    return result.encode()


def run_libvips(path, side, suffix, method, fill):
    """libvips stacks an animation's frames into one tall image, so each is fitted separately."""

    def fit_frame(source, thumbnail):
        if method != "extend":
            return thumbnail(source, side, height=side, crop="attention")
        contained = thumbnail(source, side, height=side).copy_memory()
        if fill == "white":
            return contained.gravity("centre", side, side, extend="white")
        small = contained.thumbnail_image(96, height=96, crop="centre")
        backdrop = small.gaussblur(6).resize(side / 96)
        return backdrop.insert(contained, 0, (side - contained.height) // 2)

    if path.suffix == ".gif":
        pages = pyvips.Image.new_from_file(str(path), n=-1).pagesplit()
        first, *rest = (fit_frame(page, pyvips.Image.thumbnail_image) for page in pages)
        image = first.pagejoin(rest)
    else:
        image = fit_frame(str(path), pyvips.Image.thumbnail)
    return image.write_to_buffer(suffix, **VIPS_OPTIONS[suffix])


def run_smartcrop(path, side):
    image = Image.open(path)
    image.draft(None, (side, side))
    box = crop_with_smartcrop(image, (image.height,) * 2)
    image.resize((side, side), box=box).save(io.BytesIO(), "JPEG", quality=90)


def run_pypatchmatch(path, side):
    image = Image.open(path)
    image.thumbnail((side, side))
    rows = (side - image.height) // 2, (side - image.height + 1) // 2
    canvas = np.pad(np.asarray(image.convert("RGB")), (rows, (0, 0), (0, 0)))
    hole = np.pad(np.zeros(image.size[::-1], bool), (rows, (0, 0)), constant_values=True)
    patchmatch.inpaint(canvas, hole, patch_size=3)


@functools.cache
def time_fastest_peer(path, side, suffix, method, fill):
    if method == "carve":
        size = f"{side}x{side}"
        steps = "-coalesce", "-resize", f"{size}^", "-liquid-rescale", f"{size}!"
        call = make_command_runner(
            "convert", "-define", f"jpeg:size={size}", path, *steps, f"out{suffix}"
        )
        return measure_milliseconds(call, 0), "ImageMagick"
    if method == "extend" and fill == "patch":
        return measure_milliseconds(lambda: run_pypatchmatch(path, side), 0), "pypatchmatch"
    times = [
        (measure_milliseconds(lambda: run_libvips(path, side, suffix, method, fill), 3), "libvips")
    ]
    if method == "crop" and suffix == ".jpg":
        times.append((measure_milliseconds(lambda: run_smartcrop(path, side), 1), "smartcrop"))
    return min(times)


def benchmark_case(url, path, side, method, fill, format):
    target, data = f"{side}x{side}", path.read_bytes()
    keep = [KEEP_BOX] if method == "retarget" else None
    parameters = {"method": method, "fill": fill, "format": format}
    parameters["keep"] = keep and ",".join(map(str, KEEP_BOX))
    parameters = {name: value for name, value in parameters.items() if value}
    query = "&".join([f"to={target}", *(f"{name}={value}" for name, value in parameters.items())])

    def call_python():
        return anyratio.fit(data, target, method, fill=fill, format=format, keep=keep)

    def call_http():
        status, body = upload_photo(connection, query, data)
        assert status == 200, body

    result = call_python()
    with connect(url) as connection:
        warm_times = [
            measure_milliseconds(function, 5)
            for function in (lambda: call_python().encode(), call_http)
        ]
    options = (argument for name, value in parameters.items() for argument in (f"--{name}", value))
    arguments = make_fit_arguments(path, [target], *options)
    seconds, megabytes = sorted(measure_time_and_memory(arguments) for _ in range(3))[1]
    nearest = {"auto": "crop", "retarget": "carve"}.get(method, method)
    peer, name = time_fastest_peer(
        path, side, f".{format}" if format else path.suffix, nearest, fill
    )
    job = ", ".join(filter(None, [method, result.plan.paints and result.plan.fill, format]))
    return job, {
        "Python ms": warm_times[0],
        "HTTP ms": warm_times[1],
        "Command ms": 1000 * seconds,
        "Peak MB": megabytes,
        "Floor ms": measure_milliseconds(lambda: decode_and_encode(path, result), 3),
        "Peer ms": peer,
        "Fastest peer": name,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a landscape JPEG of about 20 MP")
    photo = parser.parse_args().photo.resolve()
    pyvips.cache_set_max(0)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        start_server() as server,
    ):
        for label, path, side in iter_inputs(photo):
            # An animation's margins are blurred, which has a row of its own.
            cases = [c for c in CASES if path.suffix != ".gif" or c[:2] != ("extend", "patch")]
            write_table(
                label, dict(benchmark_case(server.url, path, side, *case) for case in cases)
            )
