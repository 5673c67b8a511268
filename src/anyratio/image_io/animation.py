"""An animation's frames and timing, in and out of the formats that hold them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageChops

from anyratio.image_io.color_management import is_opaque

_MERGED_BELOW = 32  # grey levels between frames, in WebP at its lowest quality
_TOO_QUICK, _SHOWN_INSTEAD = 10, 100  # milliseconds: how browsers play a frame that is too short


class Animation(NamedTuple):
    frames: Sequence[Image.Image]  # whole pictures, all RGB or all RGBA
    durations: Sequence[float]  # milliseconds
    plays: int  # 0 is for ever


def read_animation(image: Image.Image, prepare: Callable[[Image.Image], Image.Image]) -> Animation:
    """``prepare`` must give each frame pixels of its own."""
    plays = image.info.get("loop", 0)
    if image.format == "GIF":  # which counts repeats, and plays once if it says nothing
        plays = plays and plays + 1 if "loop" in image.info else 1
    frames, durations = [], []
    hidden = int(image.info.get("default_image", False))
    for index in range(hidden, getattr(image, "n_frames", 1)):
        image.seek(index)
        frames.append(prepare(image))
        durations.append(image.info.get("duration", 0))
    # GIF and WebP use transparency to store only what changed, which is no sign that any shows.
    clear = not all(map(is_opaque, frames))
    for index, frame in enumerate(frames):
        frames[index] = frame.convert("RGBA" if clear else "RGB")
        frames[index].info = {}
    return Animation(frames, durations, plays)


def retime_animation(animation: Animation, format_name: str) -> Animation:
    """Timed so that it plays at the same speed in another format."""
    frames, durations, plays = animation
    if format_name == "AVIF":
        durations = [_SHOWN_INSTEAD if time <= _TOO_QUICK else time for time in durations]
    if format_name != "GIF":
        return Animation(frames, durations, plays)
    # GIF counts in hundredths, and one hundredth would play slowly, so such frames are dropped.
    kept: list[Image.Image] = []
    times: list[float] = []
    for frame, time in zip(frames, durations, strict=True):
        if times and _TOO_QUICK < times[-1] < 2 * _TOO_QUICK:
            times[-1] += time
        else:
            kept.append(frame)
            times.append(time)
    if _TOO_QUICK < times[-1] < 2 * _TOO_QUICK:
        times[-1] = 2 * _TOO_QUICK
    return Animation(kept, times, plays)


def build_animation_options(animation: Animation, format_name: str) -> dict[str, Any]:
    """What Pillow needs, beside the first frame, to write the rest."""
    frames, durations, plays = animation
    # Rounding the running time, and not each step, keeps the total.
    tick = 10 if format_name == "GIF" else 1
    ends = [int(end / tick + 0.5) * tick for end in itertools.accumulate(durations, initial=0)]
    options = {
        "save_all": True,
        "append_images": frames[1:],
        "duration": np.diff(ends).tolist(),
        "loop": plays,
    }
    if format_name == "GIF":
        options["loop"] = None if plays == 1 else max(0, plays - 1)
        options["disposal"] = 2 if "transparency" in frames[0].info else 1
    # Encoders turn frames that look alike into a still, which has no timing.
    if format_name == "PNG" and all(frame == frames[0] for frame in frames[1:]):
        options |= {"default_image": True, "append_images": frames[:1], "duration": ends[-1]}
    if format_name == "WEBP" and len(frames) > 1 and _alike(frames):
        last = np.array(frames[-1])
        last[0, 0, 2] ^= _MERGED_BELOW
        options["append_images"] = [*frames[1:-1], Image.fromarray(last)]
    return options


def _alike(frames: Sequence[Image.Image]) -> bool:
    changes = (ImageChops.difference(frame, frames[0]).getextrema() for frame in frames[1:])
    return all(np.max(change) < _MERGED_BELOW for change in changes)
