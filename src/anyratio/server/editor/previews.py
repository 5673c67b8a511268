"""The pictures that the page shows: the source, altered results, and overlays."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from anyratio import api
from anyratio.core.arrays import Map, Mask
from anyratio.core.plan import Plan
from anyratio.core.resample import size_for_area
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.delivery import deliver
from anyratio.photo import colour
from anyratio.photo.read import Photo
from anyratio.plan import regions
from anyratio.plan.harm import survivors

_SOURCE_AREA = 1_500_000  # pixels; the decoding that analysis made is large enough for it
_RESULT_AREA = 600_000
_QUALITY = 85


def _encoded(picture: Image.Image) -> bytes:
    buffer = io.BytesIO()
    if picture.mode == "RGB":
        picture.save(buffer, "JPEG", quality=_QUALITY)
    else:
        picture.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def data_url(data: bytes) -> str:
    kind = "png" if data.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def stencil(values: Map | Mask) -> str:
    """White, and opaque where a map is 1. The page gives it a colour."""
    picture = Image.new("LA", values.shape[::-1], 255)
    picture.putalpha(Image.fromarray(np.rint(values * np.float32(255)).astype(np.uint8)))
    return data_url(_encoded(picture))


def source_picture(photo: Photo) -> bytes:
    small = photo.thumbnail(_SOURCE_AREA)
    return _encoded(colour.convert(small, photo.metadata.profile, to_srgb=True))


def result_pictures(draft: Scene, source: bytes, target: Target, plan: Plan) -> dict[str, Any]:
    """Nothing for a crop, which the page cuts from the source's picture itself."""
    if plan.method == "crop":
        return {}
    small = replace(plan, size=size_for_area(plan.size, _RESULT_AREA), ratio=None)
    result = deliver(api.apply_plan(source, small), target)
    return {
        "picture": data_url(_encoded(result.image)),
        "painted": stencil(result.invented) if plan.paints else None,
        "seams": plan.shrink
        and stencil(regions.filled(draft, [plan.box]) & ~survivors(draft, plan)),
    }
