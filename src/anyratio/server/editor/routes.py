"""The editor's endpoints. The page holds all state, so the server may forget anything.

A request names its photo by key. If that is forgotten the answer is 404, and the page asks again
with the photo attached.
"""

import hashlib
import os
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, File, Form, HTTPException, Request, Response, UploadFile

from anyratio import api
from anyratio.config.corrections import read_corrections
from anyratio.config.targets import resolve_targets
from anyratio.core import serialization
from anyratio.core.errors import LimitError
from anyratio.core.options import FORMAT_SUFFIXES, PlanOptions
from anyratio.core.scene import Scene
from anyratio.core.target import Target
from anyratio.description import describe_decision
from anyratio.planning import regions
from anyratio.planning.planner import make_decision, make_decisions, validate_request
from anyratio.server.cached_source import KeptPhoto
from anyratio.server.editor import previews
from anyratio.server.editor.drafts import DraftsOf, ScreenCopy, screen_copy
from anyratio.server.parameters import FitParameters, Hints
from anyratio.server.pictures import safe_stem
from anyratio.server.service import Order, ServiceOf

router = APIRouter()

_SUGGESTIONS = 4
_MOST_KEEP_BOXES = 1000
_LARGEST_CORRECTIONS = 16_000_000  # bytes; a manifest for 100,000 photos


@dataclass
class _Sources:
    """Finds a request's photo. Its methods belong inside a job."""

    service: ServiceOf
    drafts: DraftsOf
    photo: Annotated[str, Form()] = ""
    image: UploadFile | None = None

    def _upload(self) -> bytes:
        if self.image is None:
            raise HTTPException(404, "the server does not hold that photo; send it as 'image'")
        data = self.image.file.read()
        self.photo = hashlib.sha256(data).hexdigest()
        return data

    def draft(self) -> Scene:
        if draft := self.drafts.get(self.photo):
            return draft
        data = self._upload()
        if draft := self.drafts.get(self.photo):
            return draft
        scene = self.service.analyse(data)
        assert isinstance(scene.photo, KeptPhoto)
        copy = ScreenCopy(scene.size, previews.source_picture(scene.photo.opened()))
        draft = replace(scene, photo=copy)
        self.drafts.add(self.photo, draft)
        return draft

    def original(self) -> Scene:
        """With all its pixels, and the draft's analysis if that is still here."""
        if scene := self.service.scenes.get(self.photo):
            return scene
        data, limit = self._upload(), self.service.config.max_pixels

        def analysed() -> Scene:
            draft = self.drafts.get(self.photo)
            return (
                replace(draft, photo=KeptPhoto(data, limit))
                if draft
                else self.service.analyse(data)
            )

        return self.service.scenes.get_or_analyse(self.photo, analysed)


Sources = Annotated[_Sources, Depends()]


def _read(name: str, files: list[tuple[str, bytes]]) -> dict[str, Any]:
    if any(len(content) > _LARGEST_CORRECTIONS for _, content in files):
        raise LimitError(f"corrections are limited to {_LARGEST_CORRECTIONS // 10**6} MB a file")
    found = read_corrections(name, files)
    if len(found.get("keep", ())) > _MOST_KEEP_BOXES:
        raise LimitError(f"a photo is limited to {_MOST_KEEP_BOXES} keep boxes")
    return found


@dataclass
class _Edit:
    """A target, and the very sidecar and mask that the page would save."""

    service: ServiceOf
    to: Annotated[str, Form(max_length=64)]
    corrections: Annotated[str, Form()] = "{}"
    mask: UploadFile | None = None

    def order(self) -> Order:
        return self.service.order(FitParameters.model_validate({"to": self.to}))

    def applied(self, scene: Scene) -> Scene:
        found = _read("", [("corrections", self.corrections.encode(errors="replace"))])
        found.pop("subject", None)  # a path, which no client may name: the mask comes as an upload
        mask = self.mask.file.read() if self.mask else None
        return api.apply_corrections(
            self.service.corrected(scene, Hints.model_validate({}), mask), found
        )


Edit = Annotated[_Edit, Depends()]


def _json(data: dict[str, Any]) -> Response:
    return Response(serialization.dumps(data), media_type="application/json")


def _shape(target: Target) -> dict[str, Any]:
    return {key: getattr(target, key) for key in ("name", "ratio", "size", "safe", "background")}


@router.get("/options")
async def options(service: ServiceOf) -> Response:
    named = [members[0] for name, members in service.catalogue.items() if members[0].name == name]
    return _json(
        {
            "shapes": [_shape(target) for target in (*named, Target.parse("free"))],
            "max_upload_bytes": service.config.max_upload_bytes,
        }
    )


@router.get("/shapes")
async def shapes(service: ServiceOf, to: str) -> Response:
    """What a typed ratio, size, name or set stands for."""
    targets = resolve_targets([to], service.catalogue)
    for target in targets:
        validate_request(target, PlanOptions(max_pixels=service.config.max_output_pixels))
    return _json({"shapes": [_shape(target) for target in targets]})


@router.post("/open")
async def open_photo(
    request: Request,
    sources: Sources,
    name: Annotated[str, Form()],
    saved: Annotated[list[UploadFile] | None, File()] = None,
) -> Response:
    """Analyse a photo, and put into pixels any corrections that were dropped with it."""

    def job() -> Response:
        found = _read(name, [(file.filename or "", file.file.read()) for file in saved or ()])
        mask_path = found.pop("subject", None)
        scene = api.apply_corrections(draft := sources.draft(), found)
        choices = {
            target: {key: value for key, value in choice._asdict().items() if value}
            for target, choice in scene.choices.items()
        }
        in_pixels = {"focus": scene.chosen_focus, "keep": scene.keep, "targets": choices}
        return _json(
            {
                "key": sources.photo,
                "stem": safe_stem(name),
                "size": scene.size,
                "picture": previews.data_url(screen_copy(draft)),
                "corrections": {key: in_pixels.get(key, value) for key, value in found.items()},
                "mask": mask_path,
            }
        )

    return await sources.service.run(request, job)


@router.post("/preview")
async def preview(request: Request, sources: Sources, edit: Edit) -> Response:
    target, settings, *_ = edit.order()

    def job() -> Response:
        scene = edit.applied(sources.draft())
        decision = make_decision(scene, target, settings)
        pictures = previews.result_pictures(scene, screen_copy(scene), target, decision.plan)
        return _json(describe_decision(scene, target, decision) | pictures)

    return await sources.service.run(request, job)


@router.post("/details")
async def details(request: Request, sources: Sources, edit: Edit) -> Response:
    """What only an open result shows: the subject, and crops to choose from."""
    target = edit.order().target

    def job() -> Response:
        scene = replace(edit.applied(sources.draft()), choices={})
        crops = make_decisions(scene, target, PlanOptions("crop"), _SUGGESTIONS)
        return _json(
            {
                "subject": previews.stencil(regions.compute_subject_map(scene)),
                "faces": scene.faces,
                "crops": [crop.plan.box for crop in crops],
            }
        )

    return await sources.service.run(request, job)


@router.post("/files")
async def files(request: Request, sources: Sources, edit: Edit) -> Response:
    """The command's own picture and plan, as a form that the browser takes apart."""
    order = edit.order()

    def job() -> Response:
        scene = edit.applied(sources.original())
        decision = make_decision(scene, order.target, order.settings)
        picture = sources.service.fit(scene, order, decision)
        about = {
            "slug": picture.slug,
            "suffix": FORMAT_SUFFIXES[picture.format][0],
            **{key: picture.row[key] for key in ("review", "notes")},
        }
        return _form(
            about=serialization.dumps(about).encode(),
            plan=decision.plan.to_json().encode(),
            picture=picture.data,
        )

    return await sources.service.run(request, job)


def _form(**parts: bytes) -> Response:
    boundary, chunks = os.urandom(16).hex(), []
    for name, data in parts.items():
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"; filename="{name}"'
        chunks += [head.encode(), b"\r\n\r\n", data, b"\r\n"]
    body = b"".join([*chunks, f"--{boundary}--\r\n".encode()])
    return Response(body, media_type=f"multipart/form-data; boundary={boundary}")
