"""Arguments and options that several commands share."""

import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anyratio.core.options import Limits, Options

# Strings, because Path would turn "s3://" into "s3:/" and "./-" into "-".
InputPaths = Annotated[
    list[str] | None,
    Argument(
        metavar="INPUT...", help="Photos, directories, s3:// addresses, or - for standard input."
    ),
]
ListFile = Annotated[
    str | None,
    Option("--from", metavar="FILE", help="A list of inputs, one per line; - for standard input."),
]
ForceFlag = Annotated[bool, Option("--force", help="Redo finished results too.")]
RayAddress = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster: auto, or HOST:PORT.")
]
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON line for each result.")]
Workers = Annotated[
    int | None, Option(min=1, help="Cores to use, with a process on each.  [default: all]")
]
Timeout = Annotated[
    float | None,
    Option(metavar="SECONDS", help="For each photo.  [default: 240, plus 60 for each target]"),
]
Weights = Annotated[
    Path | None,
    Option(
        exists=True, file_okay=False, help="A directory written by 'anyratio lab export-subject'."
    ),
]
Cropper = Annotated[
    Path | None,
    Option(metavar="DIR", exists=True, file_okay=False, help="Your own exported cropper."),
]
MaxPixels = Annotated[int, Option(min=1, help=Limits.list_specs()[0].help)]
TargetsFile = Annotated[
    Path | None, Option("--targets", metavar="FILE", help="Your own named targets, in TOML.")
]


def add_option_groups(
    *groups: type[Options], exclude: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command one flag for each option of ``groups``. It receives them in ``**options``."""

    def add_flags(command: Callable[..., None]) -> Callable[..., None]:
        *parameters, _ = inspect.signature(command).parameters.values()
        for spec in (spec for group in groups for spec in group.list_specs()):
            if spec.name not in exclude:
                flag = "--" + spec.external_name.replace("_", "-")
                option = Option(flag, help=spec.help, case_sensitive=False)
                parameters.append(
                    inspect.Parameter(
                        spec.external_name,
                        inspect.Parameter.KEYWORD_ONLY,
                        default=spec.external_default,
                        annotation=Annotated[spec.value_type, option],
                    )
                )
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {item.name: item.annotation for item in parameters}
        return command

    return add_flags
