"""Bring any mode to RGB or RGBA, and move between a photo's profile and sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from anyratio.image_io.bit_depth import quantize_gray

_PROFILE_SPACE = slice(16, 20)  # in an ICC header


def get_rgb_profile(profile: bytes | None) -> bytes | None:
    """The profile if it can describe RGB pixels. Grey and CMYK ones are applied on reading."""
    return profile if profile and profile[_PROFILE_SPACE] == b"RGB " else None


@lru_cache(maxsize=16)
def _build_transform(profile: bytes, mode: str, to_srgb: bool) -> ImageCms.ImageCmsTransform | None:
    try:
        own, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        source, result = (own, srgb) if to_srgb else (srgb, own)
        return ImageCms.buildTransform(source, result, mode, "RGB")
    except (OSError, ImageCms.PyCMSError):
        return None  # viewers pass over a damaged profile too


@lru_cache(maxsize=16)
def _differs_from_srgb(profile: bytes) -> bool:
    """Most profiles are one of the many spellings of sRGB, and not worth applying."""
    transform = _build_transform(profile, "RGB", True)
    probe = (np.indices((6, 6, 6)).reshape(3, 1, -1).T * 51).astype(np.uint8)
    return transform is not None and not np.allclose(
        np.asarray(transform.apply(Image.fromarray(probe))), probe, atol=2
    )


def convert_profile(image: Image.Image, profile: bytes | None, *, to_srgb: bool) -> Image.Image:
    """RGB or RGBA pixels from their profile to sRGB, or back."""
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
    """RGB, or RGBA if the file has transparency, with hidden colours cleared."""
    image = quantize_gray(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")

    applied = {b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[_PROFILE_SPACE] if profile else b"")
    if profile and applied and (transform := _build_transform(profile, applied, True)):
        image = transform.apply(image.convert(applied))
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image.paste((0, 0, 0), alpha.point(lambda value: 0 if value else 255))
        image.putalpha(alpha)
    return image


def is_opaque(image: Image.Image) -> bool:
    return image.mode != "RGBA" or image.getchannel("A").getextrema() == (255, 255)


def flatten_alpha(image: Image.Image, color: tuple[int, int, int] = (255, 255, 255)) -> Image.Image:
    """RGB, with any transparency laid over a plain backdrop."""
    if image.mode != "RGBA":
        return image
    backdrop = Image.new("RGB", image.size, color)
    backdrop.paste(image, image)
    return backdrop
