"""CPU time and peak memory of reframing a clip to 9:16, beside a fixed crop by ffmpeg.

Usage: python -m benchmarks.performance.video CLIP [REPEAT_COUNT...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.support.results import write_table

FFMPEG = "ffmpeg", "-v", "error", "-y"
ENCODER_OPTIONS = "-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-c:a", "copy"
CROP_OPTIONS = "-vf", "crop=trunc(ih*9/32)*2:ih", *ENCODER_OPTIONS


def measure_process(*arguments):
    """Return the CPU seconds and the peak MB of one command."""
    process = subprocess.Popen(list(map(str, arguments)))
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert not process.returncode, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path)
    parser.add_argument("repeat_counts", type=int, nargs="*", default=[1, 10])
    arguments, rows = parser.parse_args(), {}
    for count in arguments.repeat_counts:
        with tempfile.TemporaryDirectory() as directory:
            path, cropped_path = Path(directory, "clip.mp4"), Path(directory, "cropped.mp4")
            measure_process(
                *FFMPEG, "-stream_loop", count - 1, "-i", arguments.clip, "-c", "copy", path
            )
            baseline, _ = measure_process(*FFMPEG, "-i", path, *CROP_OPTIONS, cropped_path)
            command = sys.executable, "-m", "anyratio", "fit", path, "--to", "9:16"
            seconds, megabytes = measure_process(*command, "-o", Path(directory, "fitted"))
        rows[f"{count} times"] = {
            "ffmpeg CPU s": baseline,
            "anyratio CPU s": seconds,
            "Ratio": seconds / baseline,
            "Peak MB": megabytes,
        }
    write_table(arguments.clip.name, rows)


if __name__ == "__main__":
    main()
