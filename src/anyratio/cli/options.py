"""Arguments that more than one command takes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

# Text, not Paths, which would turn "s3://" into "s3:/" and "./-" into "-".
Sources = Annotated[
    list[str] | None,
    Argument(metavar="INPUT...", help="Photos, folders, s3:// addresses, or - for standard input."),
]
Listed = Annotated[
    str | None,
    Option("--from", metavar="FILE", help="A list of inputs, one to a line; - for standard input."),
]
Force = Annotated[bool, Option("--force", help="Redo finished results too.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster: auto, or HOST:PORT.")
]
Out = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder for results.")]
Json = Annotated[bool, Option("--json", help="Print one JSON line for each result.")]
Workers = Annotated[
    int | None, Option(min=1, help="Cores to use, with a process on each.  [default: all]")
]
Timeout = Annotated[
    float | None,
    Option(metavar="SECONDS", help="For each photo.  [default: 240, plus 60 for each target]"),
]
Weights = Annotated[
    Path | None,
    Option(exists=True, file_okay=False, help="A folder written by 'anyratio lab export-subject'."),
]
Cropper = Annotated[
    Path | None,
    Option(metavar="DIR", exists=True, file_okay=False, help="Your own exported cropper."),
]
Quality = Annotated[int, Option(min=1, max=100, help="For JPEG, WebP and AVIF.")]
MaxPixels = Annotated[
    int, Option(min=1, help="The limit on a photo and on a result, over all their frames.")
]
TargetsFile = Annotated[
    Path | None, Option("--targets", metavar="FILE", help="Your own named targets, in TOML.")
]
