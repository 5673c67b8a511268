"""The template that names results."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter

from anyratio.core.errors import UsageError
from anyratio.core.geometry import Size
from anyratio.core.options import PHOTO_SUFFIXES
from anyratio.core.target import Target

DEFAULT_TEMPLATE = "{stem}_{target}"
_FIELDS = ("stem", "target", "width", "height", "method")
_FORBIDDEN = re.compile(r'[<>:"|?*\x00-\x1f]')  # on Windows, where results may be copied


@dataclass(frozen=True)
class Template:
    text: str = DEFAULT_TEMPLATE

    @classmethod
    def parse(cls, typed: str, targets: Sequence[Target]) -> "Template":
        def refuse(cause: str) -> UsageError:
            return UsageError(f"--name {typed!r} {cause}")

        text = typed.replace("\\", "/").removesuffix("{ext}")
        text = text if text == typed.replace("\\", "/") else text.removesuffix(".")
        try:
            fields = [part[1:] for part in Formatter().parse(text) if part[1] is not None]
        except ValueError as error:
            raise refuse("has a brace without its partner") from error
        names = [name for name, _, _ in fields]
        if any(name not in _FIELDS or spec or conversion for name, spec, conversion in fields):
            raise refuse(f"may hold only {', '.join(f'{{{name}}}' for name in _FIELDS)}")
        if names.count("stem") != 1:
            raise refuse("must hold {stem} once, so that each photo has its own name")
        if len(targets) > 1 and not {"target", "width", "height"} & set(names):
            raise refuse("must hold {target}, {width} or {height} to tell the targets apart")
        if text.lower().endswith(PHOTO_SUFFIXES):
            raise refuse("ends in a suffix; leave that out, and choose it with --format")
        if any(not part or part.startswith(".") for part in text.split("/")):
            raise refuse("must lead to a visible file inside the output folder")
        if match := _FORBIDDEN.search(text):
            raise refuse(f"holds {match[0]!r}, which a file name cannot")
        return cls(text)

    def around_stem(self, target: Target, size: Size, method: str) -> tuple[str, str]:
        """What comes before and after the source's stem."""
        fields = {"target": target.slug, "width": size[0], "height": size[1], "method": method}
        before, _, after = self.text.format(stem="\0", **fields).partition("\0")
        return before, after
