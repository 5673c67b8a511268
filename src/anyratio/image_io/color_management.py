"""Conversion between Pillow modes, and between an ICC profile and sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from anyratio.image_io.bit_depth import quantize_gray

_PROFILE_SPACE = slice(16, 20)  # in an ICC header


def get_rgb_profile(profile: bytes | None) -> bytes | None:
    """Return an RGB profile, or None for gray and CMYK ones, which decoding applies."""
    return profile if profile and profile[_PROFILE_SPACE] == b"RGB " else None


@lru_cache(maxsize=16)
def _build_transform(profile: bytes, mode: str, to_srgb: bool) -> ImageCms.ImageCmsTransform | None:
    try:
        embedded, srgb = (
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
        )
        source, destination = (embedded, srgb) if to_srgb else (srgb, embedded)
        return ImageCms.buildTransform(source, destination, mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # viewers ignore a damaged profile too


@lru_cache(maxsize=16)
def _differs_from_srgb(profile: bytes) -> bool:
    """Most profiles are variants of sRGB, and not worth applying."""
    transform = _build_transform(profile, "RGB", True)
    probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
    return transform is not None and not np.allclose(
        np.asarray(transform.apply(Image.fromarray(probe))), probe, atol=2
    )


def convert_profile(image: Image.Image, profile: bytes | None, *, to_srgb: bool) -> Image.Image:
    """Convert RGB or RGBA pixels from ``profile`` to sRGB, or from sRGB to ``profile``."""
    transform = (
        profile and _differs_from_srgb(profile) and _build_transform(profile, "RGB", to_srgb)
    )
    if not transform:
        return image
    converted = transform.apply(image if image.mode == "RGB" else image.convert("RGB"))
    if image.mode == "RGBA":
        converted.putalpha(image.getchannel("A"))
    converted.info = {}
    return converted


def convert_to_working_mode(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert to RGB, or to RGBA with the color under full transparency cleared."""
    image = quantize_gray(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")

    profile_mode = {b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[_PROFILE_SPACE] if profile else b"")
    if profile and profile_mode and (transform := _build_transform(profile, profile_mode, True)):
        image = transform.apply(image.convert(profile_mode))
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image.paste((0, 0, 0), alpha.point(lambda value: 0 if value else 255))
        image.putalpha(alpha)
    return image


def is_opaque(image: Image.Image) -> bool:
    """Return whether no pixel is transparent."""
    return image.mode != "RGBA" or image.getchannel("A").getextrema() == (255, 255)
