"""Named targets and sets of them: the built-in ones, and the user's own from a TOML file."""

import difflib
import os
import re
import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from anyratio.core import serialization
from anyratio.core.errors import UsageError
from anyratio.core.fills import parse_fill_color
from anyratio.core.formats import parse_format
from anyratio.core.target import Target
from anyratio.core.validation import parse_byte_count

TARGETS_VERSION = 2  # version 1 has no accepts
Catalogue = dict[str, tuple[Target, ...]]

_NAME = re.compile(r"[^\W\d_][\w-]{0,39}")  # it becomes part of file names
_WIDTHS = re.compile(r"([^@]+@)?(\s*\d+\s*w(?:\s*,\s*\d+\s*w)+)")
_ROUND = (0.15,) * 4  # the square inside a circle
_KINDS: dict[str, Any] = {
    "size": str,
    "safe": list | str,
    "coverage": int | float,
    "background": str,
    "srgb": bool,
    "format": str,
    "max_bytes": int | str,
    "accepts": list,
}


def _target(name: str, entry: Any) -> Target:
    rules = serialization.validate_fields(
        {"size": entry} if isinstance(entry, str) else entry, _KINDS
    )
    if "size" not in rules:
        raise UsageError('needs a size, such as "1080x1350" or "16:9"')
    shape = Target.parse(rules.pop("size"), assume_pixels=True)
    safe = _ROUND if rules.get("safe") == "round" else tuple(rules.get("safe", shape.safe))
    numbers = len(safe) == 4 and all(
        isinstance(share, int | float) and share >= 0 for share in safe
    )
    if not numbers or max(safe[0] + safe[2], safe[1] + safe[3]) > 0.8:
        raise UsageError('safe is "round", or the shares to clear at left, top, right and bottom')
    if not 0.1 <= rules.get("coverage", 1) <= 1:
        raise UsageError("coverage is a share from 0.1 to 1, such as 0.85")
    if "background" in rules:
        rules["background"] = rules["background"].strip().lower()
        if not parse_fill_color(rules["background"]):
            raise UsageError("background must be a colour")
    if "format" in rules:
        rules["format"] = parse_format(rules["format"])
    if "max_bytes" in rules:
        rules["max_bytes"] = parse_byte_count(rules["max_bytes"])
    rules["accepts"] = tuple(map(parse_format, rules.get("accepts", ())))
    rules["safe"] = safe
    return replace(shape, name=name, **rules)


def _read(path: Path, known: Catalogue) -> Catalogue:
    catalogue, place = dict(known), ""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        serialization.validate_fields(document, {"version": int, "targets": dict, "sets": dict})
        serialization.validate_version("file", document.get("version", 1), TARGETS_VERSION)
        for table in ("targets", "sets"):
            for typed, entry in document.get(table, {}).items():
                name, place = typed.lower(), f"{table}.{typed}: "
                if not _NAME.fullmatch(name) or name == "free":
                    raise UsageError("a name is a letter, then letters, digits, - or _; not 'free'")
                if table == "sets" and not (isinstance(entry, list) and entry):
                    raise UsageError("must be a list of targets")
                members = (
                    (_target(name, entry),)
                    if table == "targets"
                    else resolve_targets(entry, catalogue, assume_pixels=True)
                )
                # A set that held the target of this name now holds the new one.
                if table == "targets":
                    catalogue = {
                        k: tuple(members[0] if t.name == name else t for t in v)
                        for k, v in catalogue.items()
                    }
                catalogue[name] = members
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"{path}: {place}{error}") from error
    return catalogue


@cache
def _built_in() -> Catalogue:
    return _read(Path(__file__).with_name("targets.toml"), {})


def load_targets(path: str | os.PathLike[str] | None = None) -> Catalogue:
    """Every name and its targets: the built-in ones, then those in the TOML file at ``path``."""
    return _read(Path(path), _built_in()) if path else dict(_built_in())


def _each_width(asked: str | Target) -> list[str | Target]:
    """``16:9@400w,800w`` stands for ``16:9@400w`` and ``16:9@800w``."""
    match = isinstance(asked, str) and _WIDTHS.fullmatch(asked.strip().lower())
    return [(match[1] or "") + width.strip() for width in match[2].split(",")] if match else [asked]


def resolve_targets(
    asked: list[str] | list[str | Target],
    catalogue: Catalogue | None = None,
    *,
    assume_pixels: bool = False,
) -> tuple[Target, ...]:
    """Ratios, sizes, names and sets as one list of targets, each once."""
    targets: list[Target] = []
    for item in (one for typed in asked for one in _each_width(typed)):
        name = str(item).strip().lower()
        if isinstance(item, Target) or name == "free" or not _NAME.fullmatch(name):
            targets.append(Target.parse(item, assume_pixels=assume_pixels))
            continue
        catalogue = _built_in() if catalogue is None else catalogue
        if name not in catalogue:
            near = difflib.get_close_matches(name, catalogue, 1)
            advice = f"did you mean {near[0]!r}?" if near else "'anyratio targets' lists the names"
            raise UsageError(f"target {item!r} is not a ratio, a size or a known name; {advice}")
        targets += catalogue[name]
    return tuple(dict.fromkeys(targets))


def resolve_target(
    spec: str | Target, catalog: Catalogue | None = None, *, assume_pixels: bool = False
) -> Target:
    """Resolve one target as ``resolve_targets`` does. Raise UsageError for a set."""
    target, *others = resolve_targets([spec], catalog, assume_pixels=assume_pixels)
    if others:
        names = ", ".join(member.name for member in (target, *others))
        raise UsageError(f"{spec!r} is a set; request each of {names} separately")
    return target
