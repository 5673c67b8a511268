"""The command line: a thin shell over api and batch."""

import atexit
import gc
import io
import sys

import typer

from anyratio.cli import fit, lab, render, serve, subject, targets
from anyratio.cli.console import print_stderr
from anyratio.core.errors import AnyratioError, UsageError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(fit.fit)
app.command()(subject.subject)
app.command()(render.render)
app.command()(targets.targets)
app.command()(serve.serve)
app.add_typer(lab.app, name="lab")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"anyratio {version('anyratio')}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Print the version."
    ),
) -> None:
    """Fit any photo to any shape without cutting or bending what matters."""


def _skip_last_collection() -> None:
    if "torch" not in sys.modules:  # its extensions would print pages about leaked objects
        gc.freeze()


def main() -> None:
    # Start-up makes objects by the hundred thousand and no garbage; scanning them is a tenth of it.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="anyratio")
    except AnyratioError as error:
        print_stderr(f"error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
