"""Timers and command runners for the performance benchmarks."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

ANYRATIO_EXECUTABLE = Path(sys.executable).with_name("anyratio")


def measure_milliseconds(function, run_count=7):
    """Return the median wall time, after one warm-up run."""
    times = []
    for _ in range(run_count + 1):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times) * 1000


def make_command_runner(*arguments):
    def run():
        shutil.rmtree("fitted", ignore_errors=True)
        subprocess.run(list(map(str, arguments)), check=True, stderr=subprocess.DEVNULL)

    return run


def make_fit_arguments(source, targets, *options):
    return (
        ANYRATIO_EXECUTABLE,
        "fit",
        source,
        *(argument for t in targets for argument in ("--to", t)),
        *options,
    )


def measure_time_and_memory(arguments):
    """Return seconds and the largest process's peak MB. GNU time excludes this process's memory."""
    shutil.rmtree("fitted", ignore_errors=True)
    command = ["time", "-f", "%e %M", *map(str, arguments)]
    seconds, kilobytes = subprocess.run(command, check=True, capture_output=True).stderr.split()[
        -2:
    ]
    return float(seconds), int(kilobytes) / 1024
