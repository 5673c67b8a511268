"""``<picture>`` markup whose URLs are renditions."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Request
from fastapi import Path as PathParameter
from fastapi.responses import PlainTextResponse, Response
from pydantic import Field

from anyratio import pipeline
from anyratio.config.targets import resolve_targets
from anyratio.core.errors import UsageError
from anyratio.core.geometry import Size
from anyratio.markup import make_picture_html, parse_media_rules
from anyratio.server.errors import describe_errors
from anyratio.server.photo_directory import PhotoDirectory
from anyratio.server.schemas import QueryParameters
from anyratio.server.service import Service
from anyratio.server.signing import rendition_url

_MAX_TARGET_COUNT = 32
_Text = Annotated[str, Field(max_length=256)]


class PictureParameters(QueryParameters):
    to: list[_Text] = Field(min_length=1, max_length=32, description="Such as 16:9@400w,800w.")
    alt: str = Field(description="The alternative text.")
    format: list[_Text] = Field(["webp", "jpg"], max_length=6, description="The formats to offer.")
    media: list[_Text] = Field([], max_length=32, description="SHAPE=QUERY, for art direction.")
    sizes: str = Field("100vw", description="The sizes attribute.")
    base_url: str = Field("", description="The text to put before each URL.")


def _plan_images(
    service: Service, directory: PhotoDirectory, path: str, parameters: PictureParameters
) -> dict[str, Size]:
    """Return each rendition's URL and its true size."""
    targets = resolve_targets(parameters.to, service.catalog)
    if len(targets) > _MAX_TARGET_COUNT:
        raise UsageError(f"to may name {_MAX_TARGET_COUNT} targets, got {len(targets)}")
    images, key = {}, service.config.signing_key
    with directory.redact_root_path():
        scene = service.analyze_stored_photo(directory.find_photo(path))
    for target in targets:
        spec = re.sub(r"\A\d+x\d+\Z", r"\g<0>px", target.name)  # 30x40 alone is ambiguous
        request = service.make_request({"to": spec, "no_enlarge": True})
        request = replace(
            request, plan=replace(request.plan, alter=service.config.alter_renditions)
        )
        size = pipeline.plan_request(scene, request)[0].plan.size
        for name in [target.format] if target.format else parameters.format:
            url = rendition_url(path, spec, key=key, format=name.lower(), no_enlarge="true")
            images[parameters.base_url.rstrip("/") + url] = size
    return images


def create_picture_router(service: Service, root: Path) -> APIRouter:
    """Return the router that describes the renditions of the photos under ``root``."""
    router, directory = APIRouter(), PhotoDirectory(root)

    @router.get(
        "/picture/{path:path}",
        response_class=PlainTextResponse,
        responses=describe_errors(),
        openapi_extra=PictureParameters.build_openapi_extra(),
    )
    async def get_picture(
        request: Request,
        path: Annotated[str, PathParameter(description="A photo's path under --folder.")],
    ) -> Response:
        """Return a `<picture>` element for a photo, as text, with the renditions' true widths."""
        parameters = PictureParameters.from_request(request)
        media = parse_media_rules(parameters.media)
        images = await service.run_job(
            request, lambda: _plan_images(service, directory, path, parameters)
        )
        markup = make_picture_html(images, alt=parameters.alt, sizes=parameters.sizes, media=media)
        return PlainTextResponse(markup)

    return router
