"""Tiny synthetic clips, in which a red square is the subject and a white bar is text."""

from fractions import Fraction

import av
import numpy as np
from PIL import Image

from anyratio import Findings

SIZE = 192, 108
FRAME_RATE = 12
SUBJECT_SIDE = 24
SAMPLE_RATE = 48_000


def make_background(seed=0, size=SIZE):
    cells = np.random.default_rng(seed).integers(30, 190, (6, 8, 3), np.uint8)
    cells[..., 0] //= 2
    return np.array(Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC))


def draw_frame(*centers, seed=0, size=SIZE, side=SUBJECT_SIDE):
    """Return a background with a subject at each center: x, or (x, y)."""
    rgb = make_background(seed, size)
    for center in centers:
        x, y = np.rint(center if np.ndim(center) else (center, size[1] / 2)).astype(int) - side // 2
        rgb[max(0, y) : max(0, y + side), max(0, x) : max(0, x + side)] = 255, 0, 0
    return rgb


def compute_subject_mask(rgb):
    return (rgb[..., 0] > 180) & (rgb[..., 1] < 90)


def find_red_subject(rgb):
    subject = compute_subject_mask(rgb).astype(np.float32)
    return Findings(subject, np.zeros_like(subject), np.zeros((0, 5), np.float32))


def write_clip(
    path,
    frames,
    *,
    times=None,
    audio_codec=None,
    click_time=0.5,
    subtitle_codec=None,
    metadata=None,
    container_options=None,
    configure=lambda stream: None,
):
    """Write RGB frames at `times` in seconds. Audio is silent but for a click at `click_time`."""
    times = [index / FRAME_RATE for index in range(len(frames))] if times is None else times
    codec = "libvpx-vp9" if path.suffix == ".webm" else "libx264"
    with av.open(f"file:{path}", "w", container_options=container_options) as container:
        container.metadata.update(metadata or {})
        video = container.add_stream(codec, FRAME_RATE, {"crf": "12"})
        encoder = video.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.time_base, encoder.thread_count = Fraction(1, 6000), 1
        configure(video)
        audio = audio_codec and container.add_stream(audio_codec, SAMPLE_RATE, layout="mono")
        if subtitle_codec:
            subtitles = container.add_stream(subtitle_codec)
            subtitles.codec_context.subtitle_header = b"[Script Info]\n"
            subtitles.codec_context.time_base = Fraction(1, 1000)
            packet = av.Packet(b"\0\5Hello" if subtitle_codec == "mov_text" else b"Hello")
            packet.stream, packet.time_base = subtitles, Fraction(1, 1000)
            packet.pts, packet.dts, packet.duration = 250, 250, 500
            container.mux(packet)
        for rgb, seconds in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24").reformat(
                format=encoder.pix_fmt, dst_color_range=encoder.color_range or 1
            )
            frame.pts, frame.time_base = round(seconds * 6000), Fraction(1, 6000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if audio:
            samples = np.zeros((1, round((times[-1] - times[0]) * SAMPLE_RATE)), np.float32)
            samples[0, round(click_time * SAMPLE_RATE) :][:48] = 0.9
            sound = av.AudioFrame.from_ndarray(samples, "flt", "mono")
            sound.sample_rate, sound.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
            sound.pts = round(times[0] * SAMPLE_RATE)
            container.mux(audio.encode(sound) + audio.encode())
    return path


def read_frames(path):
    """Return the RGB frames as stored, and their times in seconds."""
    with av.open(f"file:{path}") as container:
        frames = list(container.decode(video=0))
    arrays = [f.to_ndarray(format="rgb24", src_color_range=f.color_range) for f in frames]
    return arrays, np.array([frame.time for frame in frames])


def find_click_time(path):
    """Return the seconds from the first video frame to the loudest audio sample."""
    with av.open(f"file:{path}") as container:
        frame = max(container.decode(audio=0), key=lambda x: np.abs(x.to_ndarray()).max())
    click_time = frame.time + np.abs(frame.to_ndarray()[0]).argmax() / frame.sample_rate
    return click_time - read_frames(path)[1][0]
