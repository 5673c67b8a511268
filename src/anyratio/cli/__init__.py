"""The command line: a thin layer over ``api`` and ``batch``."""

import atexit
import gc
import io
import sys

import typer

from anyratio.cli import edit, fit, lab, picture, render, serve, subject, targets
from anyratio.cli.console import print_stderr
from anyratio.core.errors import AnyratioError, UsageError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(fit.fit)
app.command()(subject.subject)
app.command()(render.render)
app.command("picture")(picture.print_pictures)
app.command("targets")(targets.list_targets)
app.command()(edit.edit)
app.command()(serve.serve)
app.add_typer(lab.app, name="lab")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"anyratio {version('anyratio')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version."
    ),
) -> None:
    """Fit any photo to any shape without cutting or bending what matters."""


def _skip_final_gc() -> None:
    if "torch" not in sys.modules:  # its extensions would warn of leaked objects
        gc.freeze()


def main() -> None:
    """Run the command. Exit with status 2 for a UsageError and 1 for any other error."""
    # Imports allocate many objects and no garbage; scanning them takes a tenth of the start-up.
    gc.set_threshold(100_000)
    atexit.register(_skip_final_gc)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name may be outside the encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="anyratio")
    except AnyratioError as error:
        print_stderr(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
