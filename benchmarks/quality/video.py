"""Subject retention and jitter at 9:16, on the DAVIS 2016 sequences of a directory.

Usage: python -m benchmarks.quality.video DAVIS SEQUENCE...
"""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
from PIL import Image

import anyratio
from benchmarks.support.results import write_table

FRAME_RATE = 24


def encode_sequence(directory, path):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"crf": "16", "preset": "veryfast"})
        for index, file in enumerate(sorted(directory.glob("*.jpg"))):
            frame = av.VideoFrame.from_image(Image.open(file))
            if not index:
                stream.codec_context.width, stream.codec_context.height = frame.width, frame.height
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def measure_frames(masks, boxes, window_width):
    """Return for each frame: the fraction kept, whether the mask fits, and the jitter."""
    kept = [
        m[y0:y1, x0:x1].sum() / m.sum() if m.any() else np.nan
        for m, (x0, y0, x1, y1) in zip(masks, boxes, strict=True)
    ]
    fits = [m.any() and np.ptp(np.flatnonzero(m.any(0))) < window_width for m in masks]
    jitter = np.abs(np.diff(boxes[:, 0], 2)) / masks[0].shape[1]
    return np.array([kept, fits, [np.nan, *jitter, np.nan]])


def summarize_frames(measurements):
    kept, fits, jitter = np.hstack(measurements)
    return {
        "Frames that fit": fits.sum(),
        "Of those, 90% kept (%)": 100 * np.mean(kept[fits == 1] >= 0.9) if fits.any() else "",
        "Mean kept (%)": 100 * np.nanmean(kept),
        "Jitter": np.nanmean(jitter),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("davis", type=Path, help="holds JPEGImages and Annotations")
    parser.add_argument("sequences", nargs="+")
    arguments = parser.parse_args()
    results, widened_count = {"center": [], "crop": [], "auto": []}, 0
    for name in arguments.sequences:
        files = sorted((arguments.davis / "Annotations/480p" / name).glob("*.png"))
        masks = [np.asarray(Image.open(file).convert("L")) > 0 for file in files]
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "clip.mp4")
            encode_sequence(arguments.davis / "JPEGImages/480p" / name, path)
            crop, auto = (anyratio.make_video_plan(path, "9:16", x) for x in ("crop", "auto"))
        widened_count += auto.method != "crop"
        (width, height), left = crop.size, (crop.source_size[0] - crop.size[0]) // 2
        center = np.tile([left, 0, left + width, height], (len(masks), 1))
        for method, boxes in zip(results, (center, crop.boxes, auto.boxes), strict=True):
            results[method].append(measure_frames(masks, boxes, width))
    pairs = zip(arguments.sequences, results["crop"], strict=True)
    write_table("crop, by sequence", {name: summarize_frames([x]) for name, x in pairs})
    rows = {method: summarize_frames(x) for method, x in results.items()}
    rows["auto"]["Sequences widened"] = widened_count
    write_table("DAVIS at 9:16", rows)


if __name__ == "__main__":
    main()
