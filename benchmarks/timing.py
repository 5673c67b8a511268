"""Clocks, commands and tables for the speed benchmarks."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

ANYRATIO = Path(sys.executable).with_name("anyratio")


def milliseconds(work, runs=7):
    """The median, after one run that warms caches."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times) * 1000


def command(*words):
    def run():
        shutil.rmtree("fitted", ignore_errors=True)
        subprocess.run(list(map(str, words)), check=True, stderr=subprocess.DEVNULL)

    return run


def fit_command(source, targets, *options):
    return ANYRATIO, "fit", source, *(word for t in targets for word in ("--to", t)), *options


def seconds_and_megabytes(words):
    """Memory is the largest process's. GNU time starts it, so our own size is not inherited."""
    shutil.rmtree("fitted", ignore_errors=True)
    call = ["time", "-f", "%e %M", *map(str, words)]
    seconds, kilobytes = subprocess.run(call, check=True, capture_output=True).stderr.split()[-2:]
    return float(seconds), int(kilobytes) / 1024


def table(title, rows, unit="ms"):
    print(f"\n| {title} | {unit} | Against the first |\n|---|---|---|")
    for name, value in rows.items():
        print(f"| {name} | {value:.0f} | {value / next(iter(rows.values())):.2f}x |", flush=True)
