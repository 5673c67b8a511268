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
from peers import smartcrop_py
from PIL import Image, ImageOps, ImageSequence
from service import connect, serving, upload
from timing import command, fit_command, milliseconds, seconds_and_megabytes

import anyratio

# Method, fill and format. Under None, a file keeps its own format.
CASES = [
    *((method, "patch", None) for method in ("crop", "auto", "carve", "retarget", "extend")),
    *(("extend", fill, None) for fill in ("blur", "white")),
    *(("crop", "patch", format) for format in ("png", "webp", "avif")),
]
KEEP = (0.15, 0.3, 0.85, 0.7)  # too wide for a square, so that retarget has to paint
VIPS_OPTIONS = {
    ".jpg": {"Q": 90, "subsample_mode": "on"},
    ".png": {"compression": 3, "filter": "all"},
    ".webp": {"Q": 90, "effort": 2},
    ".avif": {"Q": 90, "effort": 0},
    ".gif": {"effort": 1},
}


def inputs(photo):
    """Each file's name in the table, its path, and the side of the square that it is fitted to."""
    picture = Image.open(photo)
    ImageOps.fit(picture, (480, 270)).save("small.jpg", quality=90)
    ImageOps.fit(picture, (1920, 1080)).save("medium.jpg", quality=90)
    wide = ImageOps.fit(picture, (600, 270))
    first, *rest = (wide.crop((4 * i, 0, 4 * i + 480, 270)) for i in range(24))
    first.save("pan.gif", save_all=True, append_images=rest, duration=40, loop=0)
    yield "thumbnail", Path("small.jpg"), 200
    yield "2 MP", Path("medium.jpg"), 720
    yield f"{picture.width * picture.height / 1e6:.0f} MP", photo, 1080
    yield "24-frame GIF", Path("pan.gif"), 200


def floor(path, result):
    image = Image.open(path)
    image.draft(None, [round(side * result.plan.scale) for side in image.size])
    for frame in ImageSequence.Iterator(image):
        frame.load()
    return result.encode()


def libvips(path, side, suffix, method, fill):
    """It treats an animation as one tall picture, so each frame is framed alone."""

    def framed(source, thumbnail):
        if method != "extend":
            return thumbnail(source, side, height=side, crop="attention")
        whole = thumbnail(source, side, height=side).copy_memory()
        if fill == "white":
            return whole.gravity("centre", side, side, extend="white")
        small = whole.thumbnail_image(96, height=96, crop="centre")
        backdrop = small.gaussblur(6).resize(side / 96)
        return backdrop.insert(whole, 0, (side - whole.height) // 2)

    if path.suffix == ".gif":
        pages = pyvips.Image.new_from_file(str(path), n=-1).pagesplit()
        first, *rest = (framed(page, pyvips.Image.thumbnail_image) for page in pages)
        image = first.pagejoin(rest)
    else:
        image = framed(str(path), pyvips.Image.thumbnail)
    return image.write_to_buffer(suffix, **VIPS_OPTIONS[suffix])


def smartcrop(path, side):
    picture = Image.open(path)
    picture.draft(None, (side, side))
    box = smartcrop_py(picture, (picture.height,) * 2)
    picture.resize((side, side), box=box).save(io.BytesIO(), "JPEG", quality=90)


def pypatchmatch(path, side):
    picture = Image.open(path)
    picture.thumbnail((side, side))
    rows = (side - picture.height) // 2, (side - picture.height + 1) // 2
    canvas = np.pad(np.asarray(picture.convert("RGB")), (rows, (0, 0), (0, 0)))
    hole = np.pad(np.zeros(picture.size[::-1], bool), (rows, (0, 0)), constant_values=True)
    patchmatch.inpaint(canvas, hole, patch_size=3)


@functools.cache
def fastest_peer(path, side, suffix, method, fill):
    if method == "carve":
        size = f"{side}x{side}"
        steps = "-coalesce", "-resize", f"{size}^", "-liquid-rescale", f"{size}!"
        call = command("convert", "-define", f"jpeg:size={size}", path, *steps, f"out{suffix}")
        return milliseconds(call, 0), "ImageMagick"
    if method == "extend" and fill == "patch":
        return milliseconds(lambda: pypatchmatch(path, side), 0), "pypatchmatch"
    times = [(milliseconds(lambda: libvips(path, side, suffix, method, fill), 3), "libvips")]
    if method == "crop" and suffix == ".jpg":
        times.append((milliseconds(lambda: smartcrop(path, side), 1), "smartcrop"))
    return min(times)


def row(url, path, side, method, fill, format):
    target, data = f"{side}x{side}", path.read_bytes()
    keep = [KEEP] if method == "retarget" else None
    asked = {"method": method, "fill": fill, "format": format}
    asked["keep"] = keep and ",".join(map(str, KEEP))
    asked = {name: value for name, value in asked.items() if value}
    query = "&".join([f"to={target}", *(f"{name}={value}" for name, value in asked.items())])

    def python():
        return anyratio.fit(data, target, method, fill=fill, format=format, keep=keep)

    def http():
        status, body = upload(connection, query, data)
        assert status == 200, body

    result = python()
    with connect(url) as connection:
        warm = [milliseconds(work, 5) for work in (lambda: python().encode(), http)]
    options = (word for name, value in asked.items() for word in (f"--{name}", value))
    words = fit_command(path, [target], *options)
    seconds, megabytes = sorted(seconds_and_megabytes(words) for _ in range(3))[1]
    nearest = {"auto": "crop", "retarget": "carve"}.get(method, method)
    peer, name = fastest_peer(path, side, f".{format}" if format else path.suffix, nearest, fill)
    figures = *warm, 1000 * seconds, megabytes, milliseconds(lambda: floor(path, result), 3)
    job = ", ".join(filter(None, [method, result.plan.paints and result.plan.fill, format]))
    return f"{job} | {' | '.join(f'{figure:.0f}' for figure in figures)} | {peer:.0f} {name}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a landscape JPEG of about 20 MP")
    photo = parser.parse_args().photo.resolve()
    pyvips.cache_set_max(0)
    print("| Input | Job | Python | HTTP | Command | Peak MB | Floor | Fastest peer |")
    print("|---" * 8 + "|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), serving() as server:
        for label, path, side in inputs(photo):
            for case in CASES:
                if path.suffix == ".gif" and case[:2] == ("extend", "patch"):
                    continue  # an animation's margins are blurred, which has a row of its own
                print(f"| {label} | {row(server.url, path, side, *case)} |", flush=True)
