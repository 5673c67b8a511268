"""The editor's endpoints. The page holds all state, so the server may evict anything.

A request names its photo by key. If that was evicted the response is 404, and the page repeats
the request with the photo attached.
"""

import base64
import hashlib
import os
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, HTTPException, Request, Response, UploadFile

from anyratio.config.corrections import load_corrections, read_corrections
from anyratio.config.targets import resolve_targets
from anyratio.core import serialization
from anyratio.core.errors import LimitError
from anyratio.core.formats import FORMAT_SUFFIXES
from anyratio.core.options import EncodeOptions, PlanOptions
from anyratio.core.request import FitRequest
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.description import describe_decision
from anyratio.image_io.source import Photo
from anyratio.pipeline import plan_request
from anyratio.planning import regions
from anyratio.planning.planner import make_decisions
from anyratio.server.cache.previews import PreviewCacheDependency, PreviewScene, ScreenCopy
from anyratio.server.editor import previews
from anyratio.server.editor.workspace import OptionalWorkspace
from anyratio.server.responses import sanitize_stem
from anyratio.server.service import ServiceDependency
from anyratio.server.upload_route import UploadRoute

router = APIRouter(route_class=UploadRoute)

_SUGGESTION_COUNT = 4
_MAX_CORRECTIONS_BYTES = 16_000_000  # a manifest for 100,000 photos


@dataclass
class _PhotoForm:
    """A photo by key, by workspace ID or as an upload. Call its methods from a job."""

    service: ServiceDependency
    cache: PreviewCacheDependency
    workspace: OptionalWorkspace
    key: Annotated[str, Form()] = ""
    photo_id: Annotated[str, Form()] = ""
    image: UploadFile | None = None

    def _read_data(self) -> bytes:
        if self.workspace and self.photo_id:
            data = self.workspace.read_file(self.workspace.get_path(self.photo_id))
        elif self.image:
            data = self.image.file.read()
        else:
            raise HTTPException(404, "the server does not hold that photo; send it as 'image'")
        self.key = hashlib.sha256(data).hexdigest()
        return data

    def load_preview(self) -> PreviewScene:
        if preview := self.cache.get(self.key):
            return preview
        data = self._read_data()
        if preview := self.cache.get(self.key):
            return preview
        scene = self.service.analyze_photo(data)
        image = previews.encode_source_preview(scene.photo)
        preview = PreviewScene(replace(scene, photo=ScreenCopy(image, scene.photo)), image)
        self.cache.add(self.key, preview)
        return preview

    def load_full_scene(self) -> Scene:
        """Return the scene with all its pixels, reusing the preview's analysis if it is cached."""
        if scene := self.service.scenes.get(self.key):
            return scene
        data = self._read_data()

        def build_scene() -> Scene:
            if preview := self.cache.get(self.key):
                return replace(preview.scene, photo=Photo(data, self.service.config.max_pixels))
            return self.service.analyze_photo(data)

        return self.service.scenes.get_or_analyze(self.key, build_scene)


def _read_corrections(name: str, files: list[tuple[str, bytes]]) -> dict[str, Any]:
    if any(len(content) > _MAX_CORRECTIONS_BYTES for _, content in files):
        raise LimitError(f"corrections are limited to {_MAX_CORRECTIONS_BYTES // 10**6} MB a file")
    return read_corrections(name, files)


@dataclass
class _EditForm:
    """A target's name, and exactly the sidecar and mask that the page would save."""

    service: ServiceDependency
    to: Annotated[str, Form(max_length=64)]
    corrections: Annotated[str, Form()] = "{}"
    mask: UploadFile | None = None

    def make_request(self, **options: Any) -> FitRequest:
        return self.service.make_request({"to": self.to, **options}, assume_pixels=True)

    def apply_corrections(self, scene: Scene) -> Scene:
        sidecar = self.corrections.encode(errors="replace")
        corrections = _read_corrections("", [("corrections", sidecar)])
        # No client may name a path, so the mask comes only as an upload.
        corrections["subject"] = self.mask.file.read() if self.mask else None
        return self.service.apply_corrections(scene, corrections)


@dataclass
class _OutputForm:
    """The output options, under the names of ``EncodeOptions``."""

    format: Annotated[str | None, Form(max_length=64)] = None
    quality: Annotated[int | None, Form()] = None
    max_bytes: Annotated[str | None, Form(max_length=64)] = None


OutputForm = Annotated[_OutputForm, Depends()]
PhotoForm = Annotated[_PhotoForm, Depends()]
EditForm = Annotated[_EditForm, Depends()]


def make_json_response(data: dict[str, Any]) -> Response:
    """Serialize as ASCII, since a file name may not be valid Unicode."""
    return Response(serialization.dumps(data), media_type="application/json")


def _make_form_response(**parts: bytes) -> Response:
    boundary, chunks = os.urandom(16).hex(), []
    for name, data in parts.items():
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"; filename="{name}"'
        chunks += [head.encode(), b"\r\n\r\n", data, b"\r\n"]
    body = b"".join([*chunks, f"--{boundary}--\r\n".encode()])
    return Response(body, media_type=f"multipart/form-data; boundary={boundary}")


def describe_target(target: Target) -> dict[str, Any]:
    """Return the fields of the page's ``Target`` type."""
    return {key: getattr(target, key) for key in ("name", "ratio", "size", "safe", "background")}


@router.get("/options")
async def get_options(service: ServiceDependency) -> Response:
    """List the named targets and the upload limit."""
    named = [members[0] for name, members in service.catalog.items() if members[0].name == name]
    return make_json_response(
        {
            "targets": [describe_target(target) for target in (*named, Target.parse("free"))],
            "has_workspace": service.config.workspace is not None,
            "max_upload_bytes": service.config.max_upload_bytes,
        }
    )


@router.get("/targets")
async def resolve_target_text(service: ServiceDependency, to: str) -> Response:
    """Resolve a typed ratio, size, name or set."""
    requests = [
        FitRequest((t,), limits=service.limits) for t in resolve_targets([to], service.catalog)
    ]
    return make_json_response({"targets": [describe_target(r.targets[0]) for r in requests]})


@router.post("/validate-output")
async def validate_output_options(output: OutputForm) -> Response:
    """Reject invalid output options before a download starts."""
    EncodeOptions(**asdict(output))
    return make_json_response({})


@router.post("/open")
async def open_photo(
    request: Request,
    photo: PhotoForm,
    name: Annotated[str, Form()],
    correction_files: Annotated[list[UploadFile] | None, File()] = None,
) -> Response:
    """Analyze a photo, and convert any corrections that came with it to pixels."""

    def run_job() -> Response:
        if (workspace := photo.workspace) and photo.photo_id:
            path = workspace.get_path(photo.photo_id)
            file_fields = {"revision": workspace.read_revision(path)}
            corrections = load_corrections(path)
            if mask_path := corrections.pop("subject", None):
                file_fields["mask_data"] = base64.b64encode(workspace.read_file(mask_path)).decode()
        else:
            files = [(file.filename or "", file.file.read()) for file in correction_files or ()]
            corrections = _read_corrections(name, files)
            file_fields = {"mask_path": corrections.pop("subject", "")}
        preview = photo.load_preview()
        overrides = photo.service.apply_corrections(preview.scene, corrections).overrides
        corrections.pop("source_size", None)
        targets = {
            target: {key: value for key, value in override._asdict().items() if value}
            for target, override in overrides.targets.items()
        }
        in_pixels = {"focus": overrides.focus, "keep": overrides.keep, "targets": targets}
        return make_json_response(
            {
                "key": photo.key,
                "stem": sanitize_stem(name),
                "size": preview.scene.size,
                "image": previews.make_data_url(preview.image),
                "corrections": {k: in_pixels.get(k, value) for k, value in corrections.items()},
                **file_fields,
            }
        )

    return await photo.service.run_job(request, run_job)


@router.post("/preview")
async def render_preview(request: Request, photo: PhotoForm, edit: EditForm) -> Response:
    """Plan one result, and render it small unless it is a crop."""
    fit_request = edit.make_request()

    def run_job() -> Response:
        scene, image = photo.load_preview()
        scene = edit.apply_corrections(scene)
        target = fit_request.resolve_target(scene)
        (decision,) = plan_request(scene, fit_request)
        images = previews.render_previews(scene, image, target, decision.plan)
        return make_json_response(describe_decision(scene, target, decision) | images)

    return await photo.service.run_job(request, run_job)


@router.post("/details")
async def compute_details(request: Request, photo: PhotoForm, edit: EditForm) -> Response:
    """Return what only the inspector shows: the subject, the faces and suggested crops."""
    fit_request = edit.make_request()

    def run_job() -> Response:
        scene = edit.apply_corrections(photo.load_preview().scene)
        target = fit_request.resolve_target(scene)
        scene = replace(scene, overrides=replace(scene.overrides, targets={}))
        crops = make_decisions(scene, target, PlanOptions(method="crop"), _SUGGESTION_COUNT)
        return make_json_response(
            {
                "subject": previews.make_overlay(regions.compute_subject_map(scene)),
                "faces": scene.faces,
                "crops": [crop.plan.box for crop in crops],
            }
        )

    return await photo.service.run_job(request, run_job)


@router.post("/files")
async def render_files(
    request: Request, photo: PhotoForm, edit: EditForm, output: OutputForm
) -> Response:
    """Return the image and plan that the command would write, as a multipart form."""
    fit_request = edit.make_request(**asdict(output))

    def run_job() -> Response:
        scene = edit.apply_corrections(photo.load_full_scene())
        (decision,) = plan_request(scene, fit_request)
        image = photo.service.fit_scene(scene, fit_request, decision)
        metadata = {
            "slug": image.slug,
            "suffix": FORMAT_SUFFIXES[image.format][0],
            **{key: image.row[key] for key in ("review", "notes")},
        }
        return _make_form_response(
            metadata=serialization.dumps(metadata).encode(),
            plan=decision.plan.to_json().encode(),
            image=image.data,
        )

    return await photo.service.run_job(request, run_job)
