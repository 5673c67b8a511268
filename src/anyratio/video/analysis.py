"""The analysis pass: one decode that finds the shots and samples each for every target."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from anyratio import pipeline
from anyratio.core.geometry import Box
from anyratio.core.options import PlanOptions
from anyratio.core.protocols import SubjectFinder
from anyratio.core.target import Target
from anyratio.imageops.arrays import FloatArray, Pixels
from anyratio.imageops.resize import compute_size_for_area
from anyratio.planning.preference import apply_preference
from anyratio.video import color, sampling
from anyratio.video.clip import Clip
from anyratio.video.plan import Shot, round_down_to_even
from anyratio.video.sampling import Sample
from anyratio.video.shots import THUMBNAIL_SOURCE_SIZE, BarDetector, ShotDetector, make_thumbnail
from anyratio.video.spectators import FilteredScenes, remove_spectators
from anyratio.video.trajectory import STEP_SECONDS

_PROXY_AREA = 80_000  # pixels; a little more than the network reads
_MOTION_FRAME_COUNT = 2  # between the frames that are compared
_VERDICT_SECONDS = 1.0
# The network runs again once this fraction of the thumbnail has changed; after a second, less.
_CHANGED_FRACTION, _STALE_CHANGED_FRACTION, _STALE_SECONDS = 0.02, 0.002, 1.0
_CHANGED_LEVELS = 16


class FrameInfo(NamedTuple):
    frame: av.VideoFrame
    seconds: float  # from the first frame
    thumbnail: FloatArray


@dataclass
class ShotAnalysis:
    """One shot's samples. ``samples`` has a list for each time, with an item for each target."""

    shot: Shot
    content: Box  # inside any black bars
    times: list[float] = field(default_factory=list)  # seconds
    samples: list[list[Sample]] = field(default_factory=list)


class FrameReader:
    """Converts a clip's frames to upright sRGB proxies."""

    def __init__(self, clip: Clip) -> None:
        self._clip, self._to_rgb = clip, VideoReformatter()
        self._converter = color.PlaneConverter(clip.color, "BILINEAR")
        width, height = round_down_to_even(compute_size_for_area(clip.size, _PROXY_AREA))
        self._stored_size = (height, width) if clip.orientation.is_transposed else (width, height)

    def make_proxy(self, frame: av.VideoFrame, box: Box) -> Pixels:
        """Return ``box``, in source pixels, as (H, W, 3) at proxy scale."""
        tags = self._clip.color
        planes = self._converter.convert_frame(frame, self._stored_size)
        small = color.make_frame(color.convert_to_sdr(planes, tags), tags.sdr_tags)
        rgb = self._to_rgb.reformat(
            small, format="rgb24", src_color_range=small.color_range, threads=1
        ).to_ndarray()
        rgb = self._clip.orientation.orient_array(rgb)
        slices = box.rescale_nearest(self._clip.size, (rgb.shape[1], rgb.shape[0])).slices
        return np.ascontiguousarray(rgb[slices])


class ClipAnalyzer:
    """Streams a clip's shots.

    Attributes:
        frame_times: Microseconds from the first frame, for each frame that has been read.
        damaged_times: The seconds of the frames in which the decoder concealed an error.
    """

    def __init__(
        self,
        clip: Clip,
        targets: Sequence[Target],
        options: PlanOptions,
        finder: SubjectFinder | None,
        report_progress: Callable[[float], None],
    ) -> None:
        self._clip, self._targets, self._options, self._finder = clip, targets, options, finder
        self._report_progress = report_progress
        self._reader, self._converter = FrameReader(clip), color.PlaneConverter(clip.color)
        self._clip_bars = BarDetector()
        self.frame_times: list[int] = []
        self.damaged_times: list[float] = []
        self._start_shot(0)

    def iter_shots(self) -> Iterator[ShotAnalysis]:
        """Yield each shot as soon as it ends.

        Raises:
            PhotoError: If the clip is damaged or exceeds a limit.
        """
        detector, scaler = ShotDetector(), color.PlaneConverter(self._clip.color, "POINT")
        first_pts, tick_seconds = None, float(self._clip.time_base)
        for index, frame in enumerate(self._clip.iter_frames()):
            assert frame.pts is not None
            first_pts = frame.pts if first_pts is None else first_pts
            seconds = (frame.pts - first_pts) * tick_seconds
            self.frame_times.append(max(round(seconds * 1e6), index and self.frame_times[-1] + 1))
            if frame.is_corrupt or frame.decode_error_flags:
                self.damaged_times.append(seconds)
            thumbnail = make_thumbnail(scaler.convert_frame(frame, THUMBNAIL_SOURCE_SIZE))
            if detector.detect_boundary(thumbnail):
                yield self._finish_shot(index)
            if not detector.is_blank:
                self._add_frame(FrameInfo(frame, seconds, thumbnail))
        yield self._finish_shot(len(self.frame_times))

    def _start_shot(self, start: int) -> None:
        self._current = ShotAnalysis(Shot(start, start), Box.from_size(self._clip.size))
        self._shot_bars = BarDetector()
        self._next_seconds = self._next_verdict_seconds = -math.inf
        self._analyzed: FrameInfo | None = None
        self._recent: deque[FrameInfo] = deque(maxlen=_MOTION_FRAME_COUNT + 1)

    def _add_frame(self, info: FrameInfo) -> None:
        """Sample a frame once a later one has arrived, from which to measure its motion."""
        self._recent.append(info)
        oldest = self._recent[0]
        if len(self._recent) == self._recent.maxlen and oldest.seconds >= self._next_seconds:
            self._add_sample(oldest, info)
            self._report_progress(info.seconds)

    def _finish_shot(self, end: int) -> ShotAnalysis:
        finished, recent = self._current, self._recent
        last_seconds = finished.times[-1] if finished.times else -math.inf
        if recent and recent[-1].seconds > last_seconds + STEP_SECONDS / 3:
            self._add_sample(recent[-1], recent[0])
        finished.shot = finished.shot._replace(end=end)
        self._start_shot(end)
        return finished

    def _add_sample(self, info: FrameInfo, neighbor: FrameInfo) -> None:
        current = self._current
        start = current.times[0] if current.times else info.seconds
        step_count = math.floor((info.seconds - start) / STEP_SECONDS + 0.05) + 1
        self._next_seconds = start + (step_count - 0.04) * STEP_SECONDS
        current.times.append(info.seconds)
        with_verdict = info.seconds >= self._next_verdict_seconds
        if self._is_unchanged(info) and (not with_verdict or current.samples[-1][0].verdict):
            current.samples.append(current.samples[-1])
            return
        self._analyzed = info
        current.content = content = self._find_content(info.frame)
        scene = pipeline.analyze_photo(
            self._reader.make_proxy(info.frame, content),
            finder=self._finder,
            cropper=sampling.NeutralComposition,
        )
        preferred = apply_preference(scene, self._options.prefer) if self._options.prefer else scene
        if preferred is scene:
            scenes = remove_spectators(
                scene, lambda: self._reader.make_proxy(neighbor.frame, content)
            )
        else:
            scenes = FilteredScenes(preferred, preferred)
        if with_verdict:
            self._next_verdict_seconds = info.seconds + _VERDICT_SECONDS - STEP_SECONDS / 2
        current.samples.append([
            sampling.make_sample(scenes, content, target, self._options, with_verdict=with_verdict)
            for target in self._targets
        ])  # fmt: skip

    def _is_unchanged(self, info: FrameInfo) -> bool:
        if not self._analyzed:
            return False
        is_stale = info.seconds - self._analyzed.seconds >= _STALE_SECONDS
        is_changed = np.abs(info.thumbnail - self._analyzed.thumbnail).max(0) > _CHANGED_LEVELS
        return is_changed.mean() < (_STALE_CHANGED_FRACTION if is_stale else _CHANGED_FRACTION)

    def _find_content(self, frame: av.VideoFrame) -> Box:
        """Use this shot's bars; in a shot too dark to show them, the whole clip's so far."""
        clip = self._clip
        luma = clip.orientation.orient_array(self._converter.convert_frame(frame)[0])
        for detector in self._shot_bars, self._clip_bars:
            detector.add_frame(luma, 0 if clip.color.color_range == ColorRange.JPEG else 16)
        bars = self._shot_bars.measure_bars(), self._clip_bars.measure_bars(), clip.size
        x, y = (
            math.ceil(((clip_bar or 0) if shot_bar is None else shot_bar) * length - 1e-6)
            for shot_bar, clip_bar, length in zip(*bars, strict=True)
        )
        content = Box.from_size(clip.size).inset(x, y, x, y)
        return content if min(content.size) >= 2 else Box.from_size(clip.size)
