"""The upload endpoints, the health check and the metrics."""

import base64
from typing import Annotated, Literal

from fastapi import APIRouter, File, Request, UploadFile
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field

from anyratio.core.request import FitRequest
from anyratio.core.scene import Scene
from anyratio.image_io.encoding import encode_map
from anyratio.server.errors import describe_errors
from anyratio.server.negotiation import add_vary_header
from anyratio.server.responses import IMAGE_RESPONSE, EncodedImage
from anyratio.server.schemas import Absent, FitParameters, HintParameters
from anyratio.server.service import Service, ServiceDependency
from anyratio.server.upload_route import UploadRoute

router = APIRouter(route_class=UploadRoute)

Image = Annotated[UploadFile, File(description="The photo.")]
Subject = Annotated[UploadFile | Absent, File(description="Your own subject, white on black.")]


class Health(BaseModel):
    status: Literal["ok"]


class Analysis(BaseModel):
    size: list[int] = Field(description="The upright photo's width and height.")
    faces: list[list[int]] = Field(description="x0, y0, x1, y1 in its pixels.")
    focus: list[float] = Field(description="The point to keep in view.")
    subject: str = Field(description="The subject map: a small gray PNG, as a data URL.")


def _load_scene(
    service: Service,
    parameters: HintParameters,
    image: UploadFile,
    subject: UploadFile | None,
    request: FitRequest | None = None,
) -> Scene:
    scene = service.analyze_upload(image.file.read(), request)
    mask = subject.file.read() if subject else None
    return service.apply_corrections(scene, parameters.parse_hints() | {"subject": mask})


@router.post(
    "/fit",
    response_class=Response,
    responses={200: IMAGE_RESPONSE, **describe_errors()},
    openapi_extra=FitParameters.build_openapi_extra(),
)
async def fit_upload(
    request: Request,
    service: ServiceDependency,
    image: Image,
    subject: Subject = None,
) -> Response:
    """Fit a photo to one shape. The response is the file that `anyratio fit` would write."""
    parameters = FitParameters.from_request(request)
    fit_request = service.make_request(dict(parameters), accept=request.headers.get("accept", ""))

    def run_job() -> EncodedImage:
        scene = _load_scene(service, parameters, image, subject, fit_request)
        return service.fit_scene(scene, fit_request)

    response = (await service.run_job(request, run_job)).make_response(image.filename)
    return add_vary_header(response, parameters.format)


@router.post(
    "/analyse", responses=describe_errors(), openapi_extra=HintParameters.build_openapi_extra()
)
async def analyze_upload(
    request: Request,
    service: ServiceDependency,
    image: Image,
    subject: Subject = None,
) -> Analysis:
    """Find a photo's subject, faces and focal point."""
    parameters = HintParameters.from_request(request)

    def run_job() -> Analysis:
        scene = _load_scene(service, parameters, image, subject)
        url = f"data:image/png;base64,{base64.b64encode(encode_map(scene.subject)).decode()}"
        fields = {"size": scene.size, "faces": scene.faces, "focus": scene.focus, "subject": url}
        return Analysis.model_validate(fields)

    return await service.run_job(request, run_job)


@router.get("/health", responses=describe_errors(400, 403), openapi_extra={"security": []})
async def get_health() -> Health:
    """Responds however busy the workers are, and needs no token."""
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse, responses=describe_errors(400, 401, 403))
async def get_metrics(service: ServiceDependency) -> Response:
    """Counters and gauges for Prometheus."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)
