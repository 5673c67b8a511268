"""The endpoints that write to disk. They exist only under ``anyratio edit``."""

import re
import subprocess
import sys
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Form, Response, UploadFile

from anyratio.config.targets import resolve_targets
from anyratio.server.editor.routes import OutputForm, describe_target, make_json_response
from anyratio.server.editor.workspace import Workspace
from anyratio.server.service import Service


def create_workspace_router(service: Service, workspace: Workspace) -> APIRouter:
    """Return the router. Raise UsageError if the workspace's targets are invalid."""
    router, config = (
        APIRouter(prefix="/editor/workspace", include_in_schema=False),
        workspace.config,
    )
    targets = resolve_targets(config.target_specs, service.catalog) if config.target_specs else ()

    @router.get("")
    def describe_workspace() -> Response:
        descriptions = [describe_target(target) for target in targets]
        return make_json_response(workspace.list_photos() | {"targets": descriptions})

    @router.post("/corrections")
    def save_corrections(
        photo_id: Annotated[str, Form()],
        revision: Annotated[str, Form()],
        sidecar: UploadFile,
        mask: UploadFile | None = None,
    ) -> Response:
        photo, mask_data = workspace.get_path(photo_id), mask.file.read() if mask else None
        revision = workspace.save_corrections(photo, sidecar.file.read(), mask_data, revision)
        return make_json_response({"revision": revision})

    @router.post("/results")
    def write_results(to: Annotated[list[str], Form()], output: OutputForm) -> Response:
        """Run ``anyratio fit``, which has its own timeouts and skips what is up to date."""
        options = asdict(output) | {"out": config.output_directory}
        options["targets"] = service.config.targets_file
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items() if value]
        for name in to:
            service.make_request({"to": name, **asdict(output)}, assume_pixels=True)
            # A size's name omits its unit, and without one it may be ambiguous.
            flags.append(f"--to={name}px" if re.fullmatch(r"\d+x\d+", name) else f"--to={name}")
        process = subprocess.run(
            [sys.executable, "-P", "-m", "anyratio", "fit", *flags, config.directory.absolute()],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        messages = process.stderr.splitlines()
        return make_json_response({"succeeded": not process.returncode, "messages": messages})

    return router
