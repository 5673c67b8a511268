"""Thumbor's URLs, for the photos in the operator's directory."""

import math
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response
from starlette.convertors import StringConvertor, register_url_convertor

from anyratio.core.limits import compute_pixel_cost
from anyratio.image_io.source import Photo
from anyratio.result import Result
from anyratio.server.cache.renditions import RenditionCache
from anyratio.server.photo_directory import PhotoVersion
from anyratio.server.responses import EncodedImage
from anyratio.server.service import Service
from anyratio.server.thumbor import rendering
from anyratio.server.thumbor.url import SIGNATURE_PATTERN, ThumborOptions, parse_url


class _SignatureConvertor(StringConvertor):
    regex = SIGNATURE_PATTERN


register_url_convertor("thumbor_signature", _SignatureConvertor())


def _render_image(service: Service, options: ThumborOptions, version: PhotoVersion) -> EncodedImage:
    scene = service.analyze_stored_photo(version) if rendering.needs_analysis(options) else None
    photo = scene.photo if scene else Photo(version.path, service.config.max_pixels)
    decision, canvas_size = rendering.plan_url(options, photo, scene, service.limits)
    plan = decision.plan
    row: dict[str, Any] = {"method": plan.method, "box": plan.box}

    def render() -> Result:
        result = rendering.render_url(options, photo, decision, canvas_size, service.limits)
        width, height = row["size"] = result.image.size
        row["invented"] = round(1 - plan.size[0] * plan.size[1] / (width * height), 6)
        return result

    encoded = service.render_and_encode(compute_pixel_cost(canvas_size, photo.frame_count), render)
    row["subject_kept"] = None if math.isnan(decision.subject_kept) else decision.subject_kept
    row |= {"review": encoded.review, "notes": encoded.notes}
    return EncodedImage(encoded.data, encoded.format, "{}x{}".format(*row["size"]), row)


def create_thumbor_router(service: Service, cache: RenditionCache) -> APIRouter:
    """Return the router for ``/unsafe/...`` and ``/SIGNATURE/...``."""
    router = APIRouter(include_in_schema=False)

    @router.api_route("/{signature:thumbor_signature}/{path:path}", methods=["GET", "HEAD"])
    async def get_thumbor_image(request: Request, path: str) -> Response:
        options, name = parse_url(path)
        return await cache.get_response(
            request, name, options, lambda photo: _render_image(service, options, photo)
        )

    return router
