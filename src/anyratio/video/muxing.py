"""Writes one output file: encodes its video, and copies or converts its audio and subtitles."""

from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
from av.video.frame import PictureType

from anyratio.core.formats import VideoFormat
from anyratio.core.geometry import Size
from anyratio.runtime import resources
from anyratio.video.clip import Clip


class _ContainerSpec(NamedTuple):
    muxer: str
    options: dict[str, str]
    video_encoder: str
    audio_encoder: str
    subtitle_encoder: str
    # MP4 can hold more codecs than these, but browsers and phones cannot play them.
    copied_codecs: tuple[str, ...]


_FASTSTART = {"movflags": "+faststart"}
_PLAYABLE = "aac", "mp3", "mov_text"
_WEB = "opus", "vorbis", "webvtt"
_LOSSLESS_AND_SURROUND = "pcm_s16le", "pcm_s24le", "pcm_f32le", "alac", "ac3", "eac3"
_MATROSKA_ONLY = "flac", "dts", "truehd", "subrip", "ass", "dvd_subtitle", "hdmv_pgs_subtitle"
_CONTAINERS: dict[str, _ContainerSpec] = {
    "mp4": _ContainerSpec("mp4", _FASTSTART, "libx264", "aac", "mov_text", _PLAYABLE),
    "mov": _ContainerSpec(
        "mov", _FASTSTART, "libx264", "aac", "mov_text", _PLAYABLE + _LOSSLESS_AND_SURROUND
    ),
    "webm": _ContainerSpec("webm", {}, "libvpx-vp9", "libopus", "webvtt", _WEB),
    "mkv": _ContainerSpec(
        "matroska",
        {},
        "libx264",
        "aac",
        "ass",
        ("aac", "mp3", *_WEB, *_LOSSLESS_AND_SURROUND, *_MATROSKA_ONLY),
    ),
}
_VIDEO_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "20"},
    "libvpx-vp9": {"crf": "28", "b": "0", "cpu-used": "4", "row-mt": "1"},
}
_SAMPLE_RATE, _CHANNEL_BIT_RATE = 48_000, 96_000
_CHANNEL_LAYOUTS = {1: "mono", 6: "5.1", 8: "7.1"}  # others become stereo


class Muxer:
    """An output file. The source's container metadata, which holds its location, is not copied.

    Attributes:
        dropped_flags: A review flag for each audio or subtitle track that cannot be converted.
    """

    def __init__(self, path: Path, format_name: VideoFormat, clip: Clip, size: Size) -> None:
        self._spec = spec = _CONTAINERS[format_name]
        self._clip = clip
        self._container = av.open(f"file:{path}", "w", spec.muxer, container_options=spec.options)
        self._video: Any = self._container.add_stream(
            spec.video_encoder, clip.frame_rate, _VIDEO_OPTIONS[spec.video_encoder]
        )
        encoder: Any = self._video.codec_context
        encoder.width, encoder.height = size
        encoder.pix_fmt, encoder.sample_aspect_ratio = "yuv420p", Fraction(1)
        # The source's time base preserves a variable frame rate.
        encoder.time_base = self._video.time_base = clip.time_base
        encoder.thread_type, encoder.thread_count = "FRAME", resources.get_thread_count()
        clip.color.sdr_tags.assign_to(encoder)
        self._encoded_streams: list[Any] = [self._video]
        self._writers: dict[int, Callable[[Any], None]] = {}
        self.dropped_flags: list[str] = []
        for stream in (*clip.container.streams.audio, *clip.container.streams.subtitles):
            self._add_track(stream)

    def write_frame(self, frame: av.VideoFrame, source: av.VideoFrame) -> None:
        """Encode ``frame`` with the timing of ``source``."""
        frame.pts, frame.duration, frame.time_base = source.pts, source.duration, source.time_base
        frame.pict_type = PictureType.NONE
        self._container.mux(self._video.encode(frame))

    def write_packet(self, packet: Any) -> None:
        """Write one of the source's packets. Data tracks, which can hold GPS, are dropped."""
        if writer := self._writers.get(packet.stream.index):
            writer(packet)

    def finish(self) -> None:
        """Flush the encoders and complete the file."""
        for stream in self._encoded_streams:
            self._container.mux(stream.encode(None))
        self._container.close()

    def close(self) -> None:
        """Release the file, whether or not it is complete."""
        with suppress(av.FFmpegError):
            self._container.close()

    def _add_track(self, source: Any) -> None:
        decoder = source.codec_context
        name = decoder.codec.canonical_name if decoder else "unknown"
        if name in self._spec.copied_codecs:
            stream = self._container.add_stream_from_template(source)
            writer = self._make_copier(stream)
        elif decoder and source.type == "audio":
            stream, writer = self._add_audio_converter(source)
        elif decoder and source.type == "subtitle" and decoder.codec.text_sub:
            stream, writer = self._add_subtitle_converter(source)
        else:
            self.dropped_flags.append(f"{source.type} track {source.index} ({name}) dropped")
            return
        stream.disposition = source.disposition
        stream.metadata.update(
            {key: source.metadata[key] for key in ("language", "title") if key in source.metadata}
        )
        self._writers[source.index] = writer

    def _make_copier(self, stream: Any) -> Callable[[Any], None]:
        last_dts: int | None = None

        def copy_packet(source: Any) -> None:
            nonlocal last_dts
            # Negative times are kept: they are encoder priming, or what an edit list hides.
            pts = source.pts
            if pts is None or (last_dts is not None and pts < last_dts + (stream.type == "audio")):
                return
            packet: Any = av.Packet(bytes(source))  # other outputs share the source packet
            packet.pts = packet.dts = last_dts = pts
            packet.duration, packet.time_base = source.duration, source.time_base
            packet.stream, packet.is_keyframe = stream, True
            self._container.mux(packet)

        return copy_packet

    def _add_audio_converter(self, source: Any) -> tuple[Any, Callable[[Any], None]]:
        layout = _CHANNEL_LAYOUTS.get(source.codec_context.channels, "stereo")
        stream: Any = self._container.add_stream(
            self._spec.audio_encoder, _SAMPLE_RATE, layout=layout
        )
        stream.codec_context.bit_rate = _CHANNEL_BIT_RATE * stream.codec_context.channels
        self._encoded_streams.append(stream)

        def convert_packet(packet: Any) -> None:
            for frame in self._clip.decode_packet(packet):
                self._container.mux(stream.encode(frame))

        return stream, convert_packet

    def _add_subtitle_converter(self, source: Any) -> tuple[Any, Callable[[Any], None]]:
        stream: Any = self._container.add_stream(self._spec.subtitle_encoder)
        source.codec_context.open(strict=False)
        stream.codec_context.subtitle_header = source.codec_context.subtitle_header
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        copy_packet = self._make_copier(stream)

        def convert_packet(packet: Any) -> None:
            for subtitle in self._clip.decode_packet(packet):
                self._container.start_encoding()
                encoded = stream.codec_context.encode_subtitle(subtitle)
                encoded.pts, encoded.duration = packet.pts, packet.duration
                encoded.time_base = packet.time_base
                copy_packet(encoded)

        return stream, convert_packet
