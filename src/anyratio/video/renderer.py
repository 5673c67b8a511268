"""The rendering pass: one decode that writes the files of any number of plans."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import av

from anyratio.core.errors import OutputError, UsageError
from anyratio.core.formats import VideoFormat
from anyratio.runtime.atomic_write import write_atomic
from anyratio.video.clip import Clip
from anyratio.video.color import PlaneConverter
from anyratio.video.compositing import Compositor
from anyratio.video.muxing import Muxer
from anyratio.video.plan import VideoPlan
from anyratio.video.planner import validate_output_size


class Rendition(NamedTuple):
    """One file to write."""

    plan: VideoPlan
    path: Path
    format: VideoFormat


@contextmanager
def _open_scratch_file(directory: Path) -> Iterator[Path]:
    """Yield a path that FFmpeg can reopen. On Linux it has no name that a kill could leave."""
    directory.mkdir(parents=True, exist_ok=True)
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with tempfile.TemporaryFile(dir=directory) as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as scratch_directory:
            yield Path(scratch_directory, "clip")


def render_clip(
    clip: Clip,
    renditions: Sequence[Rendition],
    report_progress: Callable[[float], None] = lambda seconds: None,
) -> list[list[str]]:
    """Write each rendition atomically, replacing any file at its path.

    Returns:
        For each rendition, the review flags of the tracks that it cannot hold.

    Raises:
        UsageError: If a plan is for a clip of another shape or length.
        PhotoError: If the clip is damaged.
        OutputError: If a file cannot be encoded or written.
    """
    plans = [rendition.plan.rescale(clip.size) for rendition in renditions]
    for plan in plans:
        validate_output_size(plan.size)
    try:
        with ExitStack() as stack:
            paths = [stack.enter_context(_open_scratch_file(x.path.parent)) for x in renditions]
            muxers = [
                stack.enter_context(closing(Muxer(path, rendition.format, clip, plan.size)))
                for path, rendition, plan in zip(paths, renditions, plans, strict=True)
            ]
            _write_streams(clip, plans, muxers, report_progress)
            for path, rendition, muxer in zip(paths, renditions, muxers, strict=True):
                muxer.finish()
                write_atomic(rendition.path, path, os.urandom(6).hex())
    except (OSError, av.FFmpegError) as error:
        raise OutputError(f"cannot write {renditions[0].path}: {error.strerror}") from error
    return [muxer.dropped_flags for muxer in muxers]


def _write_streams(
    clip: Clip,
    plans: list[VideoPlan],
    muxers: list[Muxer],
    report_progress: Callable[[float], None],
) -> None:
    compositors = [Compositor(plan, clip.color) for plan in plans]
    converter, index, expected_count = PlaneConverter(clip.color), 0, plans[0].frame_count
    for item in clip:
        if not isinstance(item, av.VideoFrame):
            for muxer in muxers:
                muxer.write_packet(item)
            continue
        if index == expected_count:
            raise UsageError(f"the plan has {expected_count} frames, but {clip.path} has more")
        planes = [clip.orientation.orient_array(x) for x in converter.convert_frame(item)]
        for compositor, muxer in zip(compositors, muxers, strict=True):
            muxer.write_frame(compositor.render_frame(planes, index), item)
        report_progress(plans[0].frame_times[index] / 1e6)
        index += 1
    if index != expected_count:
        raise UsageError(f"the plan has {expected_count} frames, but {clip.path} has {index}")
