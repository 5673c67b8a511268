"""The small pictures that a report embeds: WebP in sRGB, without metadata."""

import io
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from anyratio.core.geometry import Box, Size
from anyratio.core.plan import Plan
from anyratio.core.scene import PROXY_AREA, Scene
from anyratio.image_io import color_management
from anyratio.image_io.source import Photo, PhotoLike
from anyratio.imageops.resize import compute_size_for_area, resize_image
from anyratio.result import Result

_QUALITY = 60
_LEGIBLE_LENGTH = 280  # pixels; about the width of a picture on the page


class Preview(NamedTuple):
    picture: bytes | None  # None if the page can cut it from the source's preview
    painted: bytes | None  # opaque where pixels were invented; None if none were


def source_preview(scene: Scene) -> bytes:
    picture = Image.fromarray(scene.proxy)
    # The proxy has lost its transparency. Analysis left this decoding in memory.
    photo = scene.photo.decode(max(scene.proxy_size) / max(scene.size))
    if photo.mode == "RGBA":
        picture.putalpha(resize_image(photo.getchannel("A"), picture.size))
    return _webp(picture)


def result_preview(result: Result, *, picture: bool = True) -> Preview:
    """The stencil is quick, and a later report cannot make it from the result's file."""
    plan = result.plan
    if _source_preview_serves(plan.method, plan.box, plan.source_size, result.review):
        return Preview(None, None)
    size = compute_size_for_area(plan.size, PROXY_AREA)
    stencil = _stencil(replace(plan, size=size)) if plan.paints else None
    if not picture:
        return Preview(None, stencil)
    small = color_management.convert_profile(
        resize_image(result.image, size), result.metadata.profile, to_srgb=True
    )
    return Preview(_webp(small), stencil)


def photo_preview(source: PhotoLike) -> bytes:
    """Of a source or a result that is at hand only as a file."""
    photo = Photo(source, max_pixels=sys.maxsize)  # it passed its own run's limit
    return _webp(
        color_management.convert_profile(
            photo.make_thumbnail(PROXY_AREA), photo.metadata.profile, to_srgb=True
        )
    )


def saved_preview(row: dict[str, Any], read_output: Callable[[], bytes]) -> Preview:
    if _source_preview_serves(row["method"], Box(*row["box"]), row["source_size"], row["review"]):
        return Preview(None, None)
    return Preview(photo_preview(read_output()), None)


def _source_preview_serves(method: str, box: Box, source_size: Size, review: list[str]) -> bool:
    """Most results are unflagged crops, and leaving their pictures out keeps the page small."""
    scale = max(compute_size_for_area(source_size, PROXY_AREA)) / max(source_size)
    legible = max(box.size) * scale >= _LEGIBLE_LENGTH
    return method == "crop" and (scale == 1 or (legible and not review))


def _stencil(plan: Plan) -> bytes:
    stencil = Image.new("RGBA", plan.size)
    stencil.putalpha(Image.fromarray(plan.invented() * np.uint8(255)))
    return _webp(stencil, lossless=True)


def _webp(picture: Image.Image, *, lossless: bool = False) -> bytes:
    buffer = io.BytesIO()
    picture.save(buffer, "WEBP", quality=_QUALITY, lossless=lossless, method=2)
    return buffer.getvalue()
