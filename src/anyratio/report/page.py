"""Gathers a run's rows and previews, and writes them into the page."""

import base64
import json
import os
import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import quote

from anyratio.report.previews import Preview

Row = dict[str, Any]
Card = dict[str, Any]

_ASSETS = Path(__file__).parent
_FACTS = ("method", "box", "size", "source_size", "subject_kept", "invented", "review")
_PICTURES = ("source", "picture", "painted")
_INERT = re.compile(rb'<script type="text/plain" id="(\w+)">([^<]*)</script>')


class Report:
    """The page for a run whose results are in ``out``. Its links work from that folder."""

    def __init__(self, out: Path | str) -> None:
        self._out = out
        self._cards: list[Card] = []

    def add(
        self,
        rows: Sequence[Row],
        source: bytes | None,
        previews: Sequence[Preview | None],
        keys: Sequence[str] = (),
    ) -> None:
        """Take one photo: a row and a preview for each target, and keys for `pictures_in`."""
        failures: dict[str, Card] = {}
        for row, preview, key in zip(rows, previews, keys or [""] * len(rows), strict=True):
            # An unreadable photo fails alike for every target, which is one thing to look at.
            if row["error"] in failures:
                failures[row["error"]]["targets"].append(row["target"])
                continue
            card = self._card(row, source, preview) | {"key": key if preview else ""}
            self._cards.append(card)
            if row["error"]:
                failures[row["error"]] = card

    def html(self) -> bytes:
        names = _short_names({card["input"] for card in self._cards})
        numbers: dict[bytes, int] = {}  # each distinct picture, in order of first use
        cards = []
        for card in sorted(self._cards, key=lambda card: (not card["error"], not card["review"])):
            pictures = {
                key: numbers.setdefault(card[key], len(numbers)) if card[key] else None
                for key in _PICTURES
            }
            cards.append(card | pictures | {"input": names[card["input"]]})
        # With no "<" left, no name or message can end the element that holds it.
        data = json.dumps(cards, separators=(",", ":")).replace("<", "\\u003c")
        # Pictures come last, so the first results show while the rest of the file is still read.
        return b"".join(
            [
                (_ASSETS / "page.html").read_bytes(),
                b"<style>%b</style>\n" % (_ASSETS / "page.css").read_bytes(),
                _inert("cards", data.encode()),
                b"<script>%b</script>\n" % (_ASSETS / "page.js").read_bytes(),
                *(_inert(f"p{n}", base64.b64encode(picture)) for picture, n in numbers.items()),
            ]
        )

    def _card(self, row: Row, source: bytes | None, preview: Preview | None) -> Card:
        output = row["output"] and Path(os.path.relpath(row["output"], self._out)).as_posix()
        return {
            "input": row["input"],
            "targets": [row["target"]],
            "output": output,
            "link": output and _link(output),
            "error": row["error"] and row["error"].removeprefix(f"{row['input']}: "),
            **{key: row[key] for key in _FACTS},
            "source": source,
            **(preview or Preview(None, None))._asdict(),
        }


def pictures_in(html: bytes) -> dict[str, tuple[bytes | None, Preview]]:
    """The source's picture and the result's for each key in a page. Empty if it is not one."""
    texts = {match[1].decode(): match[2] for match in _INERT.finditer(html)}

    @cache
    def picture(number: int | None) -> bytes | None:
        return None if number is None else base64.b64decode(texts[f"p{number}"])

    try:
        found = {
            card["key"]: [picture(card[which]) for which in _PICTURES]
            for card in json.loads(texts["cards"])
        }
    except (KeyError, ValueError, TypeError):
        return {}
    return {key: (source, Preview(*rest)) for key, (source, *rest) in found.items() if key}


def _link(path: str) -> str | None:
    try:
        return quote(os.fsencode(path))
    except UnicodeEncodeError:
        return None  # no file on this system can have that name


def _short_names(paths: set[str]) -> dict[str, str]:
    """Each path without the folders that all share, which would match every search."""
    levels = zip(*(Path(path).parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    return {path: Path(*Path(path).parts[shared:]).as_posix() for path in paths}


def _inert(name: str, text: bytes) -> bytes:
    """An element that the browser holds as text until the page's script asks for it."""
    return b'<script type="text/plain" id="%b">%b</script>\n' % (name.encode(), text)
