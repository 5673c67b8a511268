"""Assemble the application from its routes and middleware."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline

from anyratio.server import editor
from anyratio.server.cache.renditions import RenditionCache
from anyratio.server.config import ServerConfig
from anyratio.server.editor.workspace import Workspace
from anyratio.server.editor.workspace_routes import create_workspace_router
from anyratio.server.errors import register_error_handlers
from anyratio.server.middleware.admission import AdmissionMiddleware
from anyratio.server.middleware.metrics import MetricsMiddleware
from anyratio.server.responses import HEADERS
from anyratio.server.routes import uploads
from anyratio.server.routes.pictures import create_picture_router
from anyratio.server.routes.renditions import create_rendition_router
from anyratio.server.routes.thumbor import create_thumbor_router
from anyratio.server.service import Service


def create_app(config: ServerConfig | None = None) -> FastAPI:
    service = Service(config := config or ServerConfig())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        service.work.close()

    app = FastAPIOffline(
        title="anyratio",
        summary="Fit any photo to any shape without cutting or bending what matters.",
        version=version("anyratio"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # it would call a public validator
        lifespan=lifespan,
    )
    app.state.service = service
    register_error_handlers(app)
    app.include_router(uploads.router)
    if config.folder:
        cache = RenditionCache(service, config.folder)
        app.include_router(create_rendition_router(service, cache))
        app.include_router(create_picture_router(service, config.folder))
        if config.thumbor:
            app.include_router(create_thumbor_router(service, cache))
    app.include_router(editor.router)
    app.state.workspace = config.workspace and Workspace(config.workspace, config.max_upload_bytes)
    if app.state.workspace:
        app.include_router(create_workspace_router(service, app.state.workspace))

    # The last one added is the outermost.
    app.add_middleware(AdmissionMiddleware, service=service)
    if config.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization"],
            expose_headers=[*HEADERS, "Content-Disposition", "ETag", "Retry-After"],
        )
    app.add_middleware(MetricsMiddleware, metrics=service.metrics)
    if config.token:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app
