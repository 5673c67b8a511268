"""The ``anyratio edit`` command."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anyratio.cli.options import TargetsFile
from anyratio.cli.serve import Port, serve_forever
from anyratio.server.config import TOKEN_VARIABLE, ServerConfig, WorkspaceConfig


def edit(
    directory: Annotated[Path, Argument(exists=True, file_okay=False, help="The photos.")],
    target_specs: Annotated[
        list[str] | None, Option("--to", metavar="TARGET", help="The shapes to start with.")
    ] = None,
    output_directory: Annotated[
        Path, Option("--out", "-o", metavar="DIR", file_okay=False, help="For the results.")
    ] = Path("fitted"),
    targets_file: TargetsFile = None,
    port: Port = 8000,
) -> None:
    """Open a directory in the editor, which saves corrections beside the photos."""
    workspace = WorkspaceConfig(directory, output_directory, tuple(target_specs or ()))
    token = os.environ.get(TOKEN_VARIABLE)
    serve_forever(ServerConfig(token=token, targets_file=targets_file, workspace=workspace), port)
