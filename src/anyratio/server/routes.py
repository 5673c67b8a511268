"""Fitting and analysing uploads, and the operator's two pages."""

import base64
from typing import Annotated, Literal

from fastapi import APIRouter, File, Request, UploadFile
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from anyratio.core.scene import Scene
from anyratio.image_io.encoding import encode_map
from anyratio.server.errors import problems
from anyratio.server.parameters import Absent, FitParameters, Hints
from anyratio.server.pictures import PICTURE_RESPONSE
from anyratio.server.service import Service, ServiceOf

router = APIRouter()

Image = Annotated[UploadFile, File(description="The photo.")]
Subject = Annotated[UploadFile | Absent, File(description="Your own subject, white on black.")]


class Health(BaseModel):
    status: Literal["ok"]


class Analysis(BaseModel):
    size: list[int] = Field(description="The upright photo's width and height.")
    faces: list[list[int]] = Field(description="x0, y0, x1, y1 in its pixels.")
    focus: list[float] = Field(description="The point to keep in view.")
    subject: str = Field(description="The subject map: a small grey PNG, as a data URL.")


def _scene(service: Service, asked: Hints, image: UploadFile, subject: UploadFile | None) -> Scene:
    scene = service.uploaded(image.file.read())
    return service.corrected(scene, asked, subject.file.read() if subject else None)


@router.post(
    "/fit",
    response_class=Response,
    responses={200: PICTURE_RESPONSE, **problems()},
    openapi_extra=FitParameters.documented(),
)
async def fit(
    request: Request,
    service: ServiceOf,
    image: Image,
    subject: Subject = None,
) -> Response:
    """Fit a photo to one shape. The answer is the file that `anyratio fit` would write."""
    order = service.order(asked := FitParameters.of(request))
    picture = await service.run(
        request, lambda: service.fit(_scene(service, asked, image, subject), order)
    )
    return picture.response(image.filename)


@router.post("/analyse", responses=problems(), openapi_extra=Hints.documented())
async def analyse(
    request: Request,
    service: ServiceOf,
    image: Image,
    subject: Subject = None,
) -> Analysis:
    """Find a photo's subject, faces and focal point."""
    asked = Hints.of(request)

    def job() -> Analysis:
        scene = _scene(service, asked, image, subject)
        url = f"data:image/png;base64,{base64.b64encode(encode_map(scene.subject)).decode()}"
        found = {"size": scene.size, "faces": scene.faces, "focus": scene.focus, "subject": url}
        return Analysis.model_validate(found)

    return await service.run(request, job)


@router.get("/health", responses=problems(400, 403), openapi_extra={"security": []})
async def health() -> Health:
    """Answers however busy the workers are, and needs no token."""
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, responses=problems(400, 401, 403))
async def metrics(service: ServiceOf) -> Response:
    """Counters and gauges for Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
