"""Read and write an animation's frames and timing."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageChops

from anyratio.image_io.color_management import is_opaque

_WEBP_MERGE_LEVELS = 32  # WebP's lowest quality merges frames that differ by less
_MIN_DURATION_MS, _FALLBACK_DURATION_MS = 10, 100  # as browsers play short frames


class Animation(NamedTuple):
    frames: Sequence[Image.Image]  # full frames, all RGB or all RGBA
    durations: Sequence[float]  # milliseconds
    plays: int  # 0 loops forever


def read_animation(
    image: Image.Image, normalize: Callable[[Image.Image], Image.Image]
) -> Animation:
    """Decode every frame. ``normalize`` must return a copy, since Pillow reuses its buffer."""
    plays = image.info.get("loop", 0)
    if image.format == "GIF":  # GIF counts repeats, and plays once by default
        plays = plays and plays + 1 if "loop" in image.info else 1
    frames, durations = [], []
    first_index = int(image.info.get("default_image", False))
    for index in range(first_index, getattr(image, "n_frames", 1)):
        image.seek(index)
        frames.append(normalize(image))
        durations.append(image.info.get("duration", 0))
    # GIF and WebP use transparency to store only what changed, so the mode does not tell.
    has_alpha = not all(map(is_opaque, frames))
    for index, frame in enumerate(frames):
        frames[index] = frame.convert("RGBA" if has_alpha else "RGB")
        frames[index].info = {}
    return Animation(frames, durations, plays)


def retime_animation(animation: Animation, format_name: str) -> Animation:
    """Return the animation with the timing that keeps its speed in ``format_name``."""
    frames, durations, plays = animation
    if format_name == "AVIF":
        durations = [
            _FALLBACK_DURATION_MS if duration <= _MIN_DURATION_MS else duration
            for duration in durations
        ]
    if format_name != "GIF":
        return Animation(frames, durations, plays)
    # GIF counts in hundredths, and one hundredth would play slowly, so such frames are dropped.
    kept_frames: list[Image.Image] = []
    kept_durations: list[float] = []
    for frame, duration in zip(frames, durations, strict=True):
        if kept_durations and _MIN_DURATION_MS < kept_durations[-1] < 2 * _MIN_DURATION_MS:
            kept_durations[-1] += duration
        else:
            kept_frames.append(frame)
            kept_durations.append(duration)
    if _MIN_DURATION_MS < kept_durations[-1] < 2 * _MIN_DURATION_MS:
        kept_durations[-1] = 2 * _MIN_DURATION_MS
    return Animation(kept_frames, kept_durations, plays)


def build_animation_options(animation: Animation, format_name: str) -> dict[str, Any]:
    """Return the keywords for the first frame's ``save`` that write the other frames."""
    frames, durations, plays = animation
    # Rounding the running time, and not each step, keeps the total.
    resolution_ms = 10 if format_name == "GIF" else 1
    end_times = [
        int(end / resolution_ms + 0.5) * resolution_ms
        for end in itertools.accumulate(durations, initial=0)
    ]
    options = {
        "save_all": True,
        "append_images": frames[1:],
        "duration": np.diff(end_times).tolist(),
        "loop": plays,
    }
    if format_name == "GIF":
        options["loop"] = None if plays == 1 else max(0, plays - 1)
        options["disposal"] = 2 if "transparency" in frames[0].info else 1
    # Encoders merge identical frames into a still, which has no timing.
    if format_name == "PNG" and all(frame == frames[0] for frame in frames[1:]):
        options |= {"default_image": True, "append_images": frames[:1], "duration": end_times[-1]}
    if format_name == "WEBP" and len(frames) > 1 and _are_nearly_identical(frames):
        last = np.array(frames[-1])
        last[0, 0, 2] ^= _WEBP_MERGE_LEVELS
        options["append_images"] = [*frames[1:-1], Image.fromarray(last)]
    return options


def _are_nearly_identical(frames: Sequence[Image.Image]) -> bool:
    changes = (ImageChops.difference(frame, frames[0]).getextrema() for frame in frames[1:])
    return all(np.max(change) < _WEBP_MERGE_LEVELS for change in changes)
