"""The command that fits the planner."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from anyratio.core.errors import UsageError


def fit_planner(
    labels: Annotated[Path, Argument(exists=True, dir_okay=False, help="Judged candidate plans.")],
    data: Annotated[
        Path, Option(exists=True, file_okay=False, metavar="DIR", help="The photos' directory.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The weights, as JSON.")],
) -> None:
    """Fit the cost weights on two thirds of the photos, and print scores for both parts."""
    from anyratio.image_io.encoding import write_output_file
    from anyratio.lab.planner import fitting
    from anyratio.lab.planner.labels import read_cases
    from anyratio.planning.costs import MAX_UNFLAGGED_COST

    examples = fitting.build_examples(read_cases(labels), data)
    splits = {
        name: [example for example in examples if example.case.is_held_out == is_held_out]
        for name, is_held_out in (("fitting", False), ("held out", True))
    }
    if not all(splits.values()):
        raise UsageError(f"{labels}: too few photos to hold a third out")
    weights = fitting.fit_weights(splits["fitting"])
    write_output_file(out, f"{json.dumps({'version': 1, 'weights': weights}, indent=2)}\n".encode())
    for split, members in splits.items():
        for name, values in (("prior", fitting.PRIOR_WEIGHTS), ("fitted", weights)):
            scores = fitting.evaluate_weights(members, values, MAX_UNFLAGGED_COST)
            print(json.dumps({"split": split, "weights": name, "cases": len(members), **scores}))
