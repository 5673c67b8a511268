"""The pictures that the page shows: the source, altered results, and overlays."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from anyratio import api
from anyratio.core.plan import Plan
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.image_io import color_management
from anyratio.image_io.source import Photo
from anyratio.imageops.arrays import FloatArray, Mask
from anyratio.imageops.resize import compute_size_for_area
from anyratio.output_constraints import apply_output_constraints
from anyratio.planning import regions
from anyratio.planning.metrics import compute_retained_mask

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


def stencil(values: FloatArray | Mask) -> str:
    """White, and opaque where a map is 1. The page gives it a colour."""
    picture = Image.new("LA", values.shape[::-1], 255)
    picture.putalpha(Image.fromarray(np.rint(values * np.float32(255)).astype(np.uint8)))
    return data_url(_encoded(picture))


def source_picture(photo: Photo) -> bytes:
    small = photo.thumbnail(_SOURCE_AREA)
    return _encoded(color_management.convert_profile(small, photo.metadata.profile, to_srgb=True))


def result_pictures(draft: Scene, source: bytes, target: Target, plan: Plan) -> dict[str, Any]:
    """Nothing for a crop, which the page cuts from the source's picture itself."""
    if plan.method == "crop":
        return {}
    small = replace(plan, size=compute_size_for_area(plan.size, _RESULT_AREA), ratio=None)
    result = apply_output_constraints(api.apply_plan(source, small), target)
    return {
        "picture": data_url(_encoded(result.image)),
        "painted": stencil(result.invented) if plan.paints else None,
        "seams": plan.shrink
        and stencil(
            regions.rasterize_boxes(draft, [plan.box]) & ~compute_retained_mask(draft, plan)
        ),
    }
