"""The ``anyratio picture`` command."""

import json
import os
import sys
from collections import defaultdict
from typing import Annotated, Any
from urllib.parse import quote

from typer import Option

from anyratio.core.errors import PhotoError, UsageError
from anyratio.markup import make_picture_html, parse_media_rules


def print_pictures(
    alt: Annotated[str, Option(help="The alternative text.")],
    sizes: Annotated[str, Option(help="The sizes attribute.")] = "100vw",
    media: Annotated[
        list[str] | None,
        Option(metavar="SHAPE=QUERY", help="When to show a shape: '1:1=(max-width: 600px)'."),
    ] = None,
    base_url: Annotated[str, Option(help="The text to put before each output path.")] = "",
) -> None:
    """Read the lines of 'fit --json' from standard input; print a <picture> for each photo."""
    images: dict[str, dict[str, Any]] = defaultdict(dict)
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            row = json.loads(line)
            if row["error"]:
                raise PhotoError(row["error"])
            if row["alternative"] == 1:
                path = os.fsencode(row["output"].replace(os.sep, "/"))
                images[row["input"]][base_url + quote(path)] = row["size"]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(f"line {number} is not a result of 'anyratio fit --json'") from error
    if not images:
        raise UsageError("standard input is empty; pipe 'anyratio fit --json' into this command")
    rules = parse_media_rules(media or [])
    for sizes_by_url in images.values():
        print(make_picture_html(sizes_by_url, alt=alt, sizes=sizes, media=rules))
