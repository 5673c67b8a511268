"""anyratio serve"""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from anyratio.batch.executors.local import configure_process
from anyratio.cli.console import print_stderr
from anyratio.cli.options import Cropper, TargetsFile, Weights
from anyratio.core.errors import make_missing_extra_error
from anyratio.runtime import resources
from anyratio.server.config import KEY_VARIABLE, TOKEN_VARIABLE, ServerConfig

Port = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]


def serve(
    port: Port = 8000,
    host: Annotated[
        str, Option(help=f"Any but loopback needs {TOKEN_VARIABLE} or {KEY_VARIABLE}.")
    ] = ServerConfig.host,
    folder: Annotated[
        Path | None,
        Option(
            exists=True, file_okay=False, help="Serve renditions of the photos in this directory."
        ),
    ] = None,
    alter_renditions: Annotated[
        bool, Option("--alter-renditions", help="Let renditions do more than crop.")
    ] = False,
    thumbor: Annotated[bool, Option("--thumbor", help="Also answer thumbor's URLs.")] = False,
    allow_diffusion: Annotated[
        bool, Option("--allow-diffusion", help="Let clients ask for the diffusion painter.")
    ] = False,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name by which clients reach the server.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A site whose scripts may call the server.")
    ] = None,
    targets_file: TargetsFile = None,
    weights: Weights = None,
    cropper: Cropper = None,
    workers: Annotated[
        int | None, Option(min=1, help="Concurrent jobs.  [default: one for each core]")
    ] = None,
    queue: Annotated[int, Option(min=0, help="Requests that may wait.")] = ServerConfig.queue,
    timeout: Annotated[
        float, Option(min=0.001, help="Seconds for each of headers, upload and processing.")
    ] = ServerConfig.timeout,
    max_upload_mb: Annotated[
        float, Option(min=0.001, help="The limit on a request's body.")
    ] = ServerConfig.max_upload_mb,
    max_megapixels: Annotated[
        float, Option(min=0.001, help="The limit on a photo or mask.")
    ] = ServerConfig.max_megapixels,
    max_output_megapixels: Annotated[
        float, Option(min=0.001, help="The limit on a result.")
    ] = ServerConfig.max_output_megapixels,
    cache_mb: Annotated[
        float, Option(min=0, help="For photos and renditions; the editor adds up to half as much.")
    ] = ServerConfig.cache_mb,
    max_age: Annotated[
        int, Option(min=0, help="Seconds that browsers may cache a rendition.")
    ] = ServerConfig.max_age,
) -> None:
    """Run the web editor and the HTTP service."""
    config = ServerConfig(
        host=host,
        # Not options, since other users of the machine can read a command line.
        token=os.environ.get(TOKEN_VARIABLE),
        signing_key=os.environ.get(KEY_VARIABLE),
        allowed_hosts=tuple(allow_host or ()),
        allowed_origins=tuple(allow_origin or ()),
        folder=folder,
        alter_renditions=alter_renditions,
        thumbor=thumbor,
        allow_diffusion=allow_diffusion,
        targets_file=targets_file,
        weights=weights,
        cropper=cropper,
        workers=workers or resources.get_thread_count(),
        queue=queue,
        timeout=timeout,
        max_upload_mb=max_upload_mb,
        max_megapixels=max_megapixels,
        max_output_megapixels=max_output_megapixels,
        cache_mb=cache_mb,
        max_age=max_age,
    )
    serve_forever(config, port)


def serve_forever(config: ServerConfig, port: int) -> None:
    """Print the address and serve until a signal. Raise ModelError without the server extra."""
    try:
        from anyratio.server.listen import run_server
    except ModuleNotFoundError as error:
        raise make_missing_extra_error(f"serving needs {error.name}", "server") from error
    configure_process(resources.get_thread_count())
    run_server(config, port, lambda url: print_stderr(f"serving at {url} (API docs at {url}/docs)"))
