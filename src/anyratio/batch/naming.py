"""The `--name` template."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import Formatter

from anyratio.core.errors import UsageError
from anyratio.core.formats import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from anyratio.core.geometry import Size
from anyratio.core.target import Target

DEFAULT_TEMPLATE = "{stem}_{target}"
_FIELDS = ("stem", "target", "width", "height", "method")
_FORBIDDEN_CHARACTERS = re.compile(r'[<>:"|?*\x00-\x1f]')  # on Windows, where results may be copied


@dataclass(frozen=True)
class Template:
    text: str = DEFAULT_TEMPLATE

    @classmethod
    def parse(cls, argument: str, targets: Sequence[Target]) -> "Template":
        """Parse a `--name` argument.

        Raises:
            UsageError: It is malformed, leaves the output directory or cannot tell `targets` apart.
        """

        def make_error(cause: str) -> UsageError:
            return UsageError(f"--name {argument!r} {cause}")

        text = re.sub(r"\.?\{ext\}\Z", "", argument.replace("\\", "/"))
        try:
            fields = [part[1:] for part in Formatter().parse(text) if part[1] is not None]
        except ValueError as error:
            raise make_error("has an unmatched brace") from error
        names = [name for name, _, _ in fields]
        if any(name not in _FIELDS or spec or conversion for name, spec, conversion in fields):
            raise make_error(f"may contain only {', '.join(f'{{{name}}}' for name in _FIELDS)}")
        if names.count("stem") != 1:
            raise make_error("must contain {stem} once, so that each photo has its own name")
        if len(targets) > 1 and not {"target", "width", "height"} & set(names):
            raise make_error("must contain {target}, {width} or {height} to tell the targets apart")
        if text.lower().endswith(PHOTO_SUFFIXES + VIDEO_SUFFIXES):
            raise make_error("ends in a file suffix; omit it, and set it with --format")
        if any(not part or part.startswith(".") for part in text.split("/")):
            raise make_error("must name a visible file inside the output directory")
        if match := _FORBIDDEN_CHARACTERS.search(text):
            raise make_error(f"contains {match[0]!r}, which a file name cannot")
        return cls(text)

    def format_affixes(self, target: Target, size: Size, method: str) -> tuple[str, str]:
        """Return the text before and after the stem, for a result of `size` pixels."""
        prefix, _, suffix = self.text.format(
            stem="\0",
            target=_format_target(target, size),
            width=size[0],
            height=size[1],
            method=method,
        ).partition("\0")
        return prefix, suffix


def _format_target(target: Target, size: Size) -> str:
    """Return the target's slug with the result's actual dimensions, which a srcset relies on."""
    width, height = size
    slug = target.slug
    if target.size:
        slug = re.sub(r"\A{}x{}(?=px\Z|\Z)".format(*target.size), f"{width}x{height}", slug)
    return re.sub(
        r"(?<![^_])\d+([wh])\Z", lambda m: f"{width if m[1] == 'w' else height}{m[1]}", slug
    )
