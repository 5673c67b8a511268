"""Images for ``<img src>``, made from the photos in the operator's directory."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from fastapi import Path as PathParameter
from fastapi.responses import Response
from pydantic import Field

from anyratio.core.options import CROP_METHODS
from anyratio.core.request import FitRequest
from anyratio.server.cache.renditions import RenditionCache
from anyratio.server.errors import describe_errors
from anyratio.server.responses import IMAGE_RESPONSE
from anyratio.server.schemas import Absent, FitParameters
from anyratio.server.service import Service
from anyratio.server.signing import RENDITIONS_PREFIX


class RenditionParameters(FitParameters):
    v: str | Absent = Field(None, description="Ignored; change it to bypass a browser's cache.")
    sig: str | Absent = Field(None, description="The signature, last in the query.")


def _make_request(service: Service, parameters: FitParameters) -> FitRequest:
    """Restrict the request to cropping, unless the operator allows more."""
    request = service.make_request(dict(parameters))
    if service.config.alter_renditions:
        return request
    options = request.plan
    is_crop_requested = options.method == "crop" or not options.alter
    has_fill = "fill" in parameters.model_fields_set and not is_crop_requested
    if options.method not in CROP_METHODS or options.whole or has_fill:
        raise HTTPException(
            403, "renditions are only cropped: method, whole and fill need --alter-renditions"
        )
    return replace(request, plan=replace(options, alter=False))


def create_rendition_router(service: Service, root: Path) -> APIRouter:
    """Return the router that serves renditions of the photos under ``root``."""
    router, cache, config = APIRouter(), RenditionCache(service, root), service.config
    route = RENDITIONS_PREFIX + "{path:path}"
    not_modified = {"description": "The image named by If-None-Match is still current."}

    @router.head(route, include_in_schema=False)
    @router.get(
        route,
        name="rendition",
        response_class=Response,
        responses={200: IMAGE_RESPONSE, 304: not_modified, **describe_errors()},
        openapi_extra=RenditionParameters.build_openapi_extra(),
    )
    async def get_rendition(
        request: Request,
        path: Annotated[str, PathParameter(description="A photo's path under --folder.")],
    ) -> Response:
        """Fit a photo from the served directory, applying the corrections saved beside it."""
        parameters = RenditionParameters.from_request(request)
        fit_request = _make_request(service, parameters)
        image, etag = await cache.get_rendition(request, path, fit_request, parameters)
        # A shared cache must not serve what requires a token.
        scope = "private" if "authorization" in request.headers else "public"
        headers = {"ETag": etag, "Cache-Control": f"{scope}, max-age={config.max_age}"}
        client_etags = request.headers.get("if-none-match", "")
        if etag in client_etags or client_etags == "*":
            return Response(None, 304, image.headers | headers)
        response = image.make_response(path)
        response.headers.update(headers)
        return response

    return router
