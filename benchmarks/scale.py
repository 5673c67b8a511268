"""How whole runs of the command scale: files, pixels, workers, reruns and Ray. For quiet Linux.

    python benchmarks/scale.py PHOTOS [PART...] [--count N] [--to TARGET]... [--method METHOD]

The photos under PHOTOS are repeated, as links, to reach each count.
"""

import argparse
import contextlib
import hashlib
import itertools
import os
import re
import select
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil
from PIL import Image, ImageOps

from anyratio.runtime import resources

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.clusters import ray_cluster

COUNTS = {"files": 10_000, "pixels": 20, "workers": 800, "ray": 5_000}
FOLDER_SIZE = 1_000
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float  # with its workers', but not a cluster's
    parent_cpu_seconds: float
    parent_megabytes: float
    worker_megabytes: float


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) / 1024


def fit(folder, *more, fresh=True, out="out"):
    if fresh:
        shutil.rmtree(out, ignore_errors=True)
    targets = [word for target in options.to for word in ("--to", target)]
    call = [sys.executable, "-m", "anyratio", "fit", folder, "-o", out, *targets, *map(str, more)]
    parent_cpu = parent = worker = 0
    before, start = os.times(), time.perf_counter()
    with Path("log").open("w") as log:
        process = psutil.Popen([*call, "--method", options.method], stderr=log)
    finished = os.pidfd_open(process.pid)
    while not select.select([finished], [], [], 0.25)[0]:
        with contextlib.suppress(OSError, psutil.Error):
            parent, parent_cpu = max(parent, peak_megabytes(process)), sum(process.cpu_times()[:2])
            worker = max([worker, *map(peak_megabytes, process.children())])
    seconds = time.perf_counter() - start
    os.close(finished)
    if process.wait():
        sys.exit(Path("log").read_text())
    return Measured(seconds, sum(os.times()[2:4]) - sum(before[2:4]), parent_cpu, parent, worker)


def repeated(photos, count):
    name = tempfile.mkdtemp(dir=".")
    for number, photo in enumerate(itertools.islice(itertools.cycle(photos), count)):
        link = Path(name, str(number // FOLDER_SIZE), f"{number}{photo.suffix}")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(photo.absolute())
    return name


def table(title, rows, *verdicts):
    print(f"\n| {title} | s | CPU s | Parent's CPU s | Parent's MB | Worker's MB |")
    print("|---" * 6 + "|")
    for name, row in rows.items():
        figures = [*(f"{x:.2f}" for x in row[:3]), *(f"{x:.0f}" for x in row[3:])]
        print(f"| {name} | {' | '.join(figures)} |")
    print("", *verdicts, sep="\n", flush=True)


def files(photos, count):
    """Both sizes use the same photos, and each is then run again with nothing changed."""
    rows, verdicts = {}, []
    for size in count // 10, count:
        folder = repeated(photos[: count // 10], size)
        rows[f"{size:,} photos"] = first = fit(folder)
        rows[f"{size:,} again"] = again = sorted(fit(folder, from_scratch=False) for _ in range(3))[
            1
        ]
        verdicts.append(f"{size:,} again: {first.seconds / again.seconds:.0f}x faster (target 50x)")
    few, _, many, _ = rows.values()
    growth = f"Ten times the files: {many.seconds / few.seconds:.1f}x the time (target at most 11x)"
    table("Files", rows, growth, *verdicts)


def pixels(photos, count):
    rows = {}
    for size in (1897, 1265), (6000, 4000):
        copies = [Path(f"{size[0]}-{number}.jpg") for number in range(min(4, len(photos)))]
        for photo, copy in zip(photos, copies, strict=False):
            ImageOps.fit(Image.open(photo).convert("RGB"), size).save(copy, quality=90)
        rows[f"{count} photos of {size[0] * size[1] / 1e6:.1f} MP"] = fit(repeated(copies, count))
    small, large = rows.values()
    growth = large.seconds / small.seconds
    table("Pixels", rows, f"Ten times the pixels: {growth:.1f}x the time (target at most 11x)")


def workers(photos, count):
    folder = repeated(photos, count)
    one, two = (fit(folder, "--workers", number) for number in (1, 2))
    # What the machine allows: two cores may share a cache, or be threads of one.
    halves = repeated(photos[::2], count // 2)
    with ThreadPoolExecutor(2) as pool:
        apart = max(pool.map(lambda out: fit(halves, "--workers", 1, out=out).seconds, "ab"))
    table(
        f"{count:,} photos",
        {"one worker": one, "two workers": two},
        f"Two workers: {one.seconds / two.seconds:.2f}x as fast (target 1.8x)",
        f"Two separate commands on half as many each: {one.seconds / apart:.2f}x",
        f"Core time for each photo: {two.cpu_seconds / count * 1000:.1f} ms",
    )


def outputs():
    results = (path for path in Path("out").rglob("[!.]*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in results}


def ray(photos, count):
    """The cluster is up before the clock starts; joining it and starting the actors count."""
    folder, total = repeated(photos, count), resources.get_thread_count()
    local, expected = fit(folder), outputs()
    with ray_cluster({"num_cpus": total // 2}, {"num_cpus": total - total // 2}) as cluster:
        on_ray = fit(folder, "--ray", cluster.address)
    table(
        f"{count:,} photos on {total} cores",
        {"local workers": local, "Ray, two nodes (the driver's CPU and memory)": on_ray},
        f"Ray: {local.seconds / on_ray.seconds:.0%} of the throughput (target 80%)",
        f"Outputs: {len(expected):,}, {'identical' if outputs() == expected else 'DIFFERENT'}",
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (files, pixels, workers, ray)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--count", type=int, help=f"photos in each part; by default {COUNTS}")
    parser.add_argument("--to", action="append", help="by default 1:1 and 4:5")
    parser.add_argument("--method", default="crop")
    options = parser.parse_args()
    options.to = options.to or ["1:1", "4:5"]
    found = sorted(x for x in options.photos.resolve().rglob("*") if x.suffix in SUFFIXES)
    for name in options.parts or parts:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            parts[name](found, options.count or COUNTS[name])
