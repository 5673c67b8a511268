"""Color tags, conversion between frames and plane arrays, and HDR tone mapping."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from anyratio.core.geometry import Size

Planes = Sequence[NDArray[Any]]  # Y, U and V, with 4:2:0 subsampling

# Matrix coefficients, as numbered by ITU-T H.273.
_RGB, _BT709, _UNSPECIFIED, _BT601 = 0, 1, 2, 6
_RGB_TO_YUV_709 = np.array(
    [[0.2126, 0.7152, 0.0722], [-0.11457, -0.38543, 0.5], [0.5, -0.45415, -0.04585]], np.float32
)
_RGB_TO_YUV_601 = np.array(
    [[0.299, 0.587, 0.114], [-0.16874, -0.33126, 0.5], [0.5, -0.41869, -0.08131]], np.float32
)
_YUV_TO_RGB_2020 = np.array([[1, 0, 1.4746], [1, -0.16455, -0.57135], [1, 1.8814, 0]], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_REFERENCE_WHITE_NITS = 203
_KNEE = 0.5  # of reference white; brighter tones are compressed
_TABLE_SIZE = 4096


class ColorTags(NamedTuple):
    """A stream's color description, as FFmpeg's enumeration values."""

    colorspace: int = _BT709
    color_range: int = ColorRange.MPEG
    color_primaries: int = ColorPrimaries.BT709
    color_trc: int = ColorTrc.BT709

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> "ColorTags":
        """Resolve a missing matrix from the frame size, as players do; a crop changes that size."""
        matrix, is_rgb = frame.colorspace, frame.format.is_rgb or frame.format.has_palette
        if is_rgb or matrix in (_RGB, _UNSPECIFIED):
            matrix = _BT709 if is_rgb or frame.width >= 1280 or frame.height > 576 else _BT601
        is_full = frame.color_range == ColorRange.JPEG and not is_rgb
        color_range = ColorRange.JPEG if is_full else ColorRange.MPEG
        return cls(matrix, color_range, frame.color_primaries, frame.color_trc)

    @property
    def is_hdr(self) -> bool:
        return self.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)

    @property
    def sdr_tags(self) -> "ColorTags":
        """The tags of the planes that ``convert_to_sdr`` returns."""
        return ColorTags() if self.is_hdr else self

    def assign_to(self, target: Any) -> None:
        """Tag a frame or a codec context."""
        for name, value in self._asdict().items():
            setattr(target, name, value)

    def convert_rgb(self, rgb: NDArray[Any]) -> NDArray[np.float32]:
        """Convert (3, N) RGB in 0..1 to 8-bit YUV levels, offset so that truncation rounds."""
        matrix = _RGB_TO_YUV_709 if self.colorspace == _BT709 else _RGB_TO_YUV_601
        is_full = self.color_range == ColorRange.JPEG
        scale, black = ((255, 255, 255), 0) if is_full else ((219, 224, 224), 16)
        offsets = np.array([[black + 0.5], [128.5], [128.5]], np.float32)
        return (matrix * np.array(scale, np.float32)[:, None]) @ rgb + offsets


def get_planes(frame: av.VideoFrame) -> Planes:
    """Return views of a planar frame's planes."""
    dtype = np.dtype("<u2" if frame.format.components[0].bits > 8 else "u1")
    planes: Any = frame.planes
    return [
        np.ndarray((p.height, p.width), dtype, p, strides=(p.line_size, dtype.itemsize))
        for p in planes
    ]


def make_frame(planes: Planes, tags: ColorTags) -> av.VideoFrame:
    """Copy ``planes`` into a new 8-bit or 10-bit frame."""
    height, width = planes[0].shape
    frame = av.VideoFrame(width, height, "yuv420p" if planes[0].itemsize == 1 else "yuv420p10le")
    for destination, plane in zip(get_planes(frame), planes, strict=True):
        destination[:] = plane
    tags.assign_to(frame)
    return frame


class PlaneConverter:
    """Scales frames to 4:2:0 planes, 10-bit if they are HDR. It caches one scaler."""

    def __init__(self, tags: ColorTags, interpolation: str = "BICUBIC") -> None:
        self._tags, self._interpolation = tags, interpolation
        self._format = "yuv420p10le" if tags.is_hdr else "yuv420p"
        self._reformatter = VideoReformatter()

    def convert_frame(self, frame: av.VideoFrame, size: Size | None = None) -> Planes:
        """Return the planes at ``size``, without a copy if nothing changes."""
        size = size or (frame.width, frame.height)
        if size != (frame.width, frame.height) or (
            frame.format.name.replace("yuvj", "yuv") != self._format
        ):
            frame = self._reformatter.reformat(
                frame,
                *size,
                self._format,
                dst_colorspace="ITU709" if frame.format.is_rgb else None,
                interpolation=self._interpolation,
                src_color_range=frame.color_range,
                dst_color_range=self._tags.color_range,
                threads=1,
            )
        return get_planes(frame)


@cache
def _make_linearization_table(transfer: int) -> NDArray[np.float32]:
    """Tabulate display light relative to reference white, by the formulas of ITU-R BT.2100."""
    signal = np.linspace(0, 1, _TABLE_SIZE)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(signal < 0.5, signal**2 / 3, highlights) ** 1.2
    return (nits / _REFERENCE_WHITE_NITS).astype(np.float32)


def _tone_map(yuv: NDArray[np.float32], tags: ColorTags) -> NDArray[np.float32]:
    """Convert (3, N) 10-bit BT.2020 HDR samples to 8-bit BT.709 levels."""
    is_full = tags.color_range == ColorRange.JPEG
    black, *ranges = (0, 1023, 1023, 1023) if is_full else (64, 876, 896, 896)
    to_indices = _YUV_TO_RGB_2020 * np.array((_TABLE_SIZE - 1) / np.array(ranges), np.float32)
    indices = (to_indices @ (yuv - np.array([[black], [512], [512]], np.float32))).astype(np.intp)
    rgb = _BT2020_TO_BT709 @ _make_linearization_table(tags.color_trc).take(indices, mode="clip")
    np.maximum(rgb, 1e-9, out=rgb)
    # One gain for all channels preserves the hue of highlights.
    peak = np.maximum(rgb.max(0), _KNEE)
    rgb *= (1 - (1 - _KNEE) ** 2 / (peak + (1 - 2 * _KNEE))) / peak
    return tags.sdr_tags.convert_rgb(np.exp(np.log(rgb) / np.float32(2.2)))


@cache
def _make_gray_curve(tags: ColorTags) -> NDArray[np.float32]:
    """Tabulate the SDR luma of each 10-bit gray."""
    grays = np.full((3, 1024), 512, np.float32)
    grays[0] = np.arange(1024)
    return _tone_map(grays, tags)[0]


def convert_to_sdr(planes: Planes, tags: ColorTags) -> Planes:
    """Tone-map 10-bit BT.2020 planes of even size to 8-bit BT.709. SDR planes are unchanged."""
    if not tags.is_hdr:
        return planes
    # The color transform runs at chroma resolution; the gray curve restores the luma detail.
    samples = np.stack([planes[0][::2, ::2], *planes[1:]], dtype=np.float32)
    yuv = _tone_map(samples.reshape(3, -1), tags).reshape(samples.shape)
    luma = _make_gray_curve(tags).take(planes[0], mode="clip")
    blocks = luma.reshape(len(luma) // 2, 2, -1)
    blocks += (yuv[0] - luma[::2, ::2]).repeat(2, 1)[:, None]
    return [plane.clip(0, 255).astype(np.uint8) for plane in (luma, *yuv[1:])]
