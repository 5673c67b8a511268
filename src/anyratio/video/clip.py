"""Opens a clip safely, and streams its frames and packets."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from numpy.typing import NDArray

from anyratio.core.errors import LimitError, PhotoError
from anyratio.core.geometry import Size
from anyratio.core.limits import validate_source_size
from anyratio.runtime import resources
from anyratio.video.color import ColorTags
from anyratio.video.plan import MAX_FRAME_SIDE

MAX_FRAME_PIXELS = 8192 * 4320
MAX_SECONDS = 4 * 3600
MAX_FRAME_COUNT = 1_000_000

# Playlist demuxers, such as concat and HLS, would open other files and URLs.
_OPEN_OPTIONS = {"format_whitelist": "mov,matroska", "protocol_whitelist": "none"}
_TRUNCATION_TOLERANCE_SECONDS = 0.5
_DEFAULT_FRAME_RATE = 25


class Orientation(NamedTuple):
    """The transposition, then the flips, that make a stored frame upright."""

    is_transposed: bool = False
    x_step: int = 1
    y_step: int = 1

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> "Orientation":
        """Read the display matrix; ``frame.rotation`` would report a mirror as a half turn."""
        matrix: Any = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        is_transposed = abs(b) > abs(a)
        x_scale, y_scale = (c, b) if is_transposed else (a, d)
        return cls(is_transposed, -1 if x_scale < 0 else 1, -1 if y_scale < 0 else 1)

    def orient_array(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return an upright view of a stored (H, W, ...) array."""
        array = array.swapaxes(0, 1) if self.is_transposed else array
        return array[:: self.y_step, :: self.x_step]


class Clip:
    """One pass over a clip, from ``open_clip``.

    Attributes:
        size: The first frame's upright size, in square pixels.
        start_time: The seconds to subtract from every timestamp, so that playback starts at zero.
        duration: The header's length in seconds, or None.
    """

    def __init__(self, path: Path, container: InputContainer, max_pixels: int) -> None:
        self.path, self.container = path, container
        self._max_pixels = min(max_pixels, MAX_FRAME_PIXELS)
        videos = [
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        if not videos or not videos[0].codec_context:
            raise PhotoError(f"{path}: it has no video stream in a supported codec")
        self.stream = stream = videos[0]
        self.time_base = _to_fraction(stream.time_base)
        self.frame_rate = _to_fraction(stream.guessed_rate or _DEFAULT_FRAME_RATE)
        self.start_time = Fraction(max(0, container.start_time or 0), av.time_base)
        self.duration = container.duration / av.time_base if container.duration else None
        decoder = stream.codec_context
        self._validate_size((decoder.width, decoder.height))
        self._validate_length(stream.frames, (self.duration or 0) - self.start_time)
        decoder.thread_type, decoder.thread_count = "AUTO", resources.get_thread_count()
        decoder.options = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}

        self._decoded: tuple[Any, list[Any]] = None, []
        self._items = self._demux()
        self._head: list[Any] = []
        for item in self._items:
            self._head.append(item)
            if isinstance(item, av.VideoFrame):
                break
        frame = self._head[-1]
        self.orientation, self.color = Orientation.from_frame(frame), ColorTags.from_frame(frame)
        width = max(2, round(frame.width * _to_fraction(stream.sample_aspect_ratio or 1)))
        self._validate_size((width, frame.height))
        is_transposed = self.orientation.is_transposed
        self.size: Size = (frame.height, width) if is_transposed else (width, frame.height)

    def __iter__(self) -> Iterator[Any]:
        """Yield video frames with increasing ``pts``, and the other streams' packets."""
        head, self._head = self._head, []
        return itertools.chain(head, self._items)

    def iter_frames(self) -> Iterator[av.VideoFrame]:
        """Yield only the video frames."""
        return (item for item in self if isinstance(item, av.VideoFrame))

    def decode_packet(self, packet: Any) -> list[Any]:
        """Return the last packet's audio frames or subtitles, decoded once for all outputs."""
        if self._decoded[0] is not packet:
            decoder = packet.stream.codec_context
            try:
                is_audio = packet.stream.type == "audio"
                items = decoder.decode(packet) if is_audio else [decoder.decode2(packet)]
            except av.FFmpegError as error:
                cause = f"its {packet.stream.type} track is damaged: {error.strerror}"
                raise PhotoError(f"{self.path}: {cause}") from error
            self._decoded = packet, [item for item in items if item]
        return self._decoded[1]

    def _validate_size(self, size: Size) -> None:
        try:
            validate_source_size(size, 1, self._max_pixels)
        except LimitError as error:
            raise LimitError(f"{self.path}: a frame of {error}") from None
        if max(size) > MAX_FRAME_SIDE:
            raise LimitError(f"{self.path}: a side of {size} exceeds {MAX_FRAME_SIDE} pixels")

    def _validate_length(self, frame_count: int, seconds: float | Fraction) -> None:
        if seconds > MAX_SECONDS or frame_count > MAX_FRAME_COUNT:
            raise LimitError(
                f"{self.path}: it exceeds the limit of {MAX_SECONDS // 3600} hours "
                f"or {MAX_FRAME_COUNT:,} frames"
            )

    def _demux(self) -> Iterator[Any]:
        frame_count, last_pts, end_time = 0, None, 0.0
        offset = round(self.start_time / self.time_base)
        interval = max(1, round(1 / self.frame_rate / self.time_base))
        try:
            for packet in self.container.demux():
                if packet.pts is not None:
                    end_pts = packet.pts + (packet.duration or 0)
                    end_time = max(end_time, end_pts * float(packet.time_base))
                if packet.stream_index != self.stream.index:
                    if packet.size and packet.pts is not None:
                        packet.pts -= round(self.start_time / float(packet.time_base))
                        yield packet
                    continue
                for frame in self.stream.decode(packet):
                    self._validate_size((frame.width, frame.height))
                    if frame.pts is None:
                        pts = 0 if last_pts is None else last_pts + interval
                    else:
                        pts = frame.pts - offset
                    frame.pts = last_pts = pts if last_pts is None else max(pts, last_pts + 1)
                    frame_count += 1
                    self._validate_length(frame_count, last_pts * float(self.time_base))
                    yield frame
        except av.FFmpegError as error:
            raise PhotoError(
                f"{self.path}: the clip is damaged after frame {frame_count}: {error.strerror}"
            ) from error
        if not frame_count:
            raise PhotoError(f"{self.path}: the clip is damaged: no frame can be decoded")
        tolerance = _TRUNCATION_TOLERANCE_SECONDS + float(1 / self.frame_rate)
        if self.duration and end_time < self.duration - tolerance:
            raise PhotoError(
                f"{self.path}: the clip is truncated: it ends at {end_time:.1f} s "
                f"of {self.duration:.1f} s"
            )


def _to_fraction(value: Any) -> Fraction:
    return Fraction(value.numerator, value.denominator)


@contextmanager
def open_clip(path: str | os.PathLike[str], max_pixels: int = MAX_FRAME_PIXELS) -> Iterator[Clip]:
    """Open an MP4, MOV, WebM or MKV file, and decode its first frame.

    Raises:
        PhotoError: If the file is not such a clip, is damaged, or exceeds a limit.
    """
    path = Path(path)
    with ExitStack() as stack:
        try:
            if path.exists() and not path.is_file():
                raise PhotoError(f"{path}: not a regular file")
            # A file object, because FFmpeg reads a name such as "concat:a|b" as a protocol.
            file = stack.enter_context(path.open("rb"))
            container = av.open(file, "r", options=_OPEN_OPTIONS)
        except av.FFmpegError as error:
            raise PhotoError(
                f"{path}: not an MP4, MOV, WebM or MKV clip, or its header is damaged or missing"
            ) from error
        except OSError as error:
            cause = error.strerror if error.filename else "the file is empty or unreadable"
            raise PhotoError(f"{path}: {cause}") from error
        yield Clip(path, stack.enter_context(container), max_pixels)
