"""The command line for rating sheets."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from anyratio.core.errors import UsageError
from anyratio.lab import rating
from anyratio.lab.rating.criteria import RUBRICS


def rating_sheet(
    originals: Annotated[Path, typer.Argument(help="The directory of original photos.")],
    methods: Annotated[
        list[str],
        typer.Option(
            "--method", metavar="NAME=DIR", help="A method and its results. Repeat for each."
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="Where sheet/ and key.json go.")],
    criteria: Annotated[
        str, typer.Option(help=f"Whose questions to ask: {' or '.join(RUBRICS)}.")
    ] = "prunerepaint",
    seed: Annotated[int, typer.Option(help="Seeds the shuffle.")] = 0,
) -> None:
    """Write a blinded, shuffled page on which people rate each method's results."""
    sheet = rating.write_sheet(originals, _parse_method_directories(methods), out, criteria, seed)
    for reason in sheet.left_out:
        typer.echo(f"Left out {reason}", err=True)
    typer.echo(f"Items: {sheet.items}. Give raters {sheet.page.parent} and keep {sheet.key}.")


def rating_tally(
    key: Annotated[Path, typer.Argument(help="The key.json written with the sheet.")],
    answers: Annotated[list[Path], typer.Argument(help="One downloaded file for each rater.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the tally as JSON.")] = False,
) -> None:
    """Score each method from the answers that raters downloaded."""
    from rich.console import Console
    from rich.table import Table

    result = rating.tally(key, answers)
    if as_json:
        typer.echo(json.dumps(asdict(result)))
        return
    table = Table("Method", "Criterion", "Mean", "95% interval", "Counts from 0", box=None)
    for method, scores in result.scores.items():
        for criterion, score in scores.items():
            interval = f"{score.low:.2f} to {score.high:.2f}"
            counts = " ".join(map(str, score.counts))
            table.add_row(method, criterion, f"{score.mean:.2f}", interval, counts)
    typer.echo(f"{result.criteria}: {result.meaning}")
    Console(markup=False, emoji=False).print(table)
    typer.echo(
        f"Raters: {result.raters}. Photos: {result.photos}. Items finished: {result.finished}. "
        f"Unfinished and left out: {result.unfinished}."
    )


def _parse_method_directories(pairs: list[str]) -> dict[str, Path]:
    directories: dict[str, Path] = {}
    for pair in pairs:
        name, _, directory = pair.partition("=")
        if not (name and directory):
            raise UsageError(f"--method takes NAME=DIR, not {pair!r}")
        if name in directories:
            raise UsageError(f"the method {name!r} is given twice")
        directories[name] = Path(directory).expanduser()  # not every shell expands ~ after =
    return directories
