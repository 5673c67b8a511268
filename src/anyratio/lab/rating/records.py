"""The two stored formats: the key, which raters never see, and a rater's answers."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from anyratio.core.errors import UsageError
from anyratio.core.serialization import open_document
from anyratio.lab.rating.criteria import rubric_named

VERSION = 1


def picture_name(item: int, position: int) -> str:
    """How the page, its files and the answers name a picture. Position 0 is the original."""
    return f"{item}-{position}"


@dataclass(frozen=True)
class Item:
    photo: str
    target: str
    order: list[str]  # the methods, as the page shows them


@dataclass(frozen=True)
class Key:
    sheet: str  # a fingerprint that the page copies into every answers file
    criteria: str
    seed: int
    methods: list[str]
    items: list[Item]

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, indent=1)

    @classmethod
    def read(cls, path: Path) -> Self:
        with _reading("key", path) as data:
            items = [Item(str(i["photo"]), i["target"], list(i["order"])) for i in data["items"]]
            methods = list(data["methods"])
            rubric_named(data["criteria"])
            if not methods or any(sorted(item.order) != sorted(set(methods)) for item in items):
                raise ValueError("an item does not show each method once")
            return cls(data["sheet"], data["criteria"], data["seed"], methods, items)

    def pictures(self) -> dict[str, tuple[int, str]]:
        """The item's index and the method behind each rated picture."""
        return {
            picture_name(index + 1, position): (index, method)
            for index, item in enumerate(self.items)
            for position, method in enumerate(item.order, 1)
        }


@dataclass(frozen=True)
class Answers:
    rater: str  # made up by the page
    ratings: dict[str, dict[str, int]]  # by picture, then by criterion

    @classmethod
    def read(cls, path: Path, key: Key) -> Self:
        rubric, pictures = rubric_named(key.criteria), key.pictures()
        criteria = {criterion.name for criterion in rubric.criteria}
        with _reading("answers file", path) as data:
            if data["sheet"] != key.sheet:
                raise UsageError(
                    f"{path} answers sheet {data['sheet']}; the key is for {key.sheet}"
                )
            ratings = {picture: dict(given) for picture, given in dict(data["ratings"]).items()}
            for picture, given in ratings.items():
                if picture not in pictures:
                    raise ValueError(f"the sheet has no picture {picture!r}")
                for criterion, value in given.items():
                    if criterion not in criteria:
                        raise ValueError(f"the sheet has no criterion {criterion!r}")
                    if type(value) is not int or not 0 <= value < len(rubric.choices):
                        raise ValueError(f"{value!r} is off the scale ({picture}, {criterion})")
            return cls(str(data["rater"]), ratings)


def _reading(what: str, path: Path) -> AbstractContextManager[dict[str, Any]]:
    try:
        return open_document(f"{what} ({path})", path.read_bytes(), VERSION)
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from error
