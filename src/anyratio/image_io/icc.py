"""An ICC profile for files that declare their color space by other means.

AVIF, HEIC and PNG may give H.273 code points, PNG a gamma and primaries, and a camera's JPEG a
note that it is Adobe RGB. Pillow applies and writes only ICC, so each becomes a profile.
"""

import io
import math
import re
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue

_D65 = (0.3127, 0.329)
_SRGB = (*_D65, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_ADOBE_RGB, _ADOBE_GAMMA = (*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06), 563 / 256
_WIDE_PRIMARIES = {
    9: (*_D65, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),  # BT.2020
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # cinema P3
    12: (*_D65, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),  # Display P3
}
_LINEAR, _PQ, _HLG = 8, 16, 18
# Pillow reports neither PNG's cICP chunk nor the colr box of AVIF. The first is the main image's.
_CODE_POINTS = re.compile(rb"\0\0\0\x04cICP(.)(.)|colrnclx\0(.)\0(.)", re.DOTALL)
_HEADER_BYTES = 65536
_D50 = np.array([0.9642, 1, 0.8249])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_DIFFUSE_WHITE = 203  # nits, from ITU-R BT.2408
_KNEE = 0.5  # of diffuse white; highlights above it are rolled off
_LEVELS = np.linspace(0, 1, 256)


class ColorSpace(NamedTuple):
    profile: bytes | None
    is_hdr: bool = False  # the profile then maps tones, so it must be applied and not passed on


def read_color_space(image: Image.Image, data: bytes) -> ColorSpace:
    """Return the profile of an opened image, given its file's bytes."""
    info = image.info
    match = image.format in {"PNG", "AVIF", "HEIF"} and _CODE_POINTS.search(data, 0, _HEADER_BYTES)
    primaries, transfer = b"".join(filter(None, match.groups())) if match else (0, 0)
    gamut = _WIDE_PRIMARIES.get(primaries, _SRGB)
    # In PNG the code points outrank a profile; in the others they may be a gain map's.
    if transfer in {_PQ, _HLG} and (image.format == "PNG" or not info.get("icc_profile")):
        return ColorSpace(_build_profile(gamut, _compute_tone_map(transfer)), is_hdr=True)
    if info.get("icc_profile"):
        return ColorSpace(info["icc_profile"])
    if transfer == _LINEAR or gamut != _SRGB:
        return ColorSpace(
            _build_profile(gamut, _LEVELS if transfer == _LINEAR else _compute_srgb_curve())
        )
    if image.format == "PNG" and not match and "srgb" not in info and info.get("gamma"):
        gamut, gamma = info.get("chromaticity", _SRGB), 1 / info["gamma"]
        if len(gamut) != len(_SRGB) or min(gamut) <= 0:
            gamut = _SRGB
        if abs(gamma - 2.2) > 0.05 or not np.allclose(gamut, _SRGB, atol=0.01):
            return ColorSpace(_build_profile(gamut, _LEVELS**gamma))
    if image.format in {"JPEG", "MPO"} and _is_adobe_rgb(image.getexif()):
        return ColorSpace(_build_profile(_ADOBE_RGB, _LEVELS**_ADOBE_GAMMA))
    return ColorSpace(None)


def _is_adobe_rgb(exif: Image.Exif) -> bool:
    tags = exif.get_ifd(ExifTags.IFD.Exif)
    return (
        tags.get(ExifTags.Base.ColorSpace) == 0xFFFF
        and ExifTags.IFD.Interop in tags
        and exif.get_ifd(ExifTags.IFD.Interop).get(ExifTags.Interop.InteropIndex) == "R03"
    )


def _compute_srgb_curve() -> NDArray[np.float64]:
    return np.where(_LEVELS < 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)


def _compute_tone_map(transfer: int) -> NDArray[np.float64]:
    """The linear light of each level by ITU-R BT.2100, with the highlights rolled off into 0..1."""
    if transfer == _PQ:
        linearized = _LEVELS ** (1 / 78.84375)
        ratio = (linearized - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * linearized)
        nits = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        log_segment = (np.exp((_LEVELS - 0.55991073) / 0.17883277) + 0.28466892) / 12
        nits = 1000 * np.where(_LEVELS <= 0.5, _LEVELS**2 / 3, log_segment) ** 1.2
    light = nits / _DIFFUSE_WHITE
    excess = (light - _KNEE).clip(min=0) / (1 - _KNEE)
    return np.minimum(light, _KNEE) + (1 - _KNEE) * excess / (1 + excess)


def _build_profile(gamut: Chromaticities, light: NDArray[np.float64]) -> bytes:
    """A version 2 display profile: a matrix, and one curve for all channels."""
    x, y = np.reshape(gamut, (4, 2)).T
    white, *primaries = np.stack([x / y, np.ones(4), (1 - x - y) / y], 1)
    matrix = np.transpose(primaries) * np.linalg.solve(np.transpose(primaries), white)
    gains = (_BRADFORD @ _D50) / (_BRADFORD @ white)
    colorants = np.linalg.solve(_BRADFORD, gains[:, None] * (_BRADFORD @ matrix)).T
    return _serialize_profile(colorants, light)


def estimate_gamma(profile: bytes) -> float:
    """Return the exponent that matches a profile's tone curve at mid-gray; infinity if unknown."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        gray = Image.new("L", (1, 1), 128).convert("L" if profile[16:20] == b"GRAY" else "RGB")
        converted = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), gray.mode, "RGB"
        )
    except (OSError, ImageCms.PyCMSError):
        return math.inf
    light = _compute_srgb_curve()[converted.apply(gray).tobytes()[1]]
    if not (source.profile.is_matrix_shaper and 0 < light < 1):
        return math.inf
    gamma = math.log(light) / math.log(128 / 255)
    return 1.0 if abs(gamma - 1) < 0.03 else gamma  # the 8-bit probe is no more precise


def replace_tone_curve(profile: bytes) -> bytes | None:
    """Return a matrix profile's primaries with the sRGB curve, or None for a gray profile."""
    parsed = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    colorants = parsed.red_colorant, parsed.green_colorant, parsed.blue_colorant
    xyz = [colorant[0] for colorant in colorants if colorant]
    return _serialize_profile(np.array(xyz), _compute_srgb_curve()) if xyz else None


def _serialize_profile(colorants: NDArray[np.float64], light: NDArray[np.float64]) -> bytes:
    red, green, blue = colorants

    def pack_xyz(values: NDArray[np.float64]) -> bytes:
        return b"XYZ \0\0\0\0" + np.rint(values * 65536).astype(">i4").tobytes()

    curve = struct.pack(">4s4xI", b"curv", 256) + np.rint(light * 65535).astype(">u2").tobytes()
    tags = {
        b"desc": struct.pack(">4s4xI12s80x", b"desc", 12, b"Source RGB"),
        b"cprt": struct.pack(">4s4x16s", b"text", b"No copyright"),
        b"wtpt": pack_xyz(_D50),
        b"rXYZ": pack_xyz(red),
        b"gXYZ": pack_xyz(green),
        b"bXYZ": pack_xyz(blue),
        **dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve),
    }
    table, offset = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, offset, len(content))
        offset += len(content)
    header = struct.pack(">I4xB3x12s12x4s28x", offset, 2, b"mntrRGB XYZ ", b"acsp")
    return (header + pack_xyz(_D50)[8:]).ljust(128, b"\0") + table + b"".join(tags.values())
