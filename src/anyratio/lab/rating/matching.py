"""Pair each original with every method's result for it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from anyratio.config.targets import load_targets
from anyratio.core.errors import UsageError
from anyratio.core.formats import PHOTO_SUFFIXES

# Only a target counts as a suffix, so masks and other photos' results are never taken for one.
_TARGETS = (r"[0-9.]+x[0-9.]+(?:px|_[0-9]+w)?", "free", *load_targets())
_WITH_TARGET = re.compile(rf"(.+)_({'|'.join(_TARGETS)})", re.DOTALL)


@dataclass(frozen=True)
class Comparison:
    """One photo at one target, as every method made it."""

    photo: str  # the original's relative path, without its extension
    target: str  # empty if no result names one
    original: Path
    results: dict[str, Path]


def match(originals: Path, methods: dict[str, Path]) -> tuple[list[Comparison], list[str]]:
    """The comparisons that every method takes part in, and why each other one is left out."""
    photos = _pictures(originals, methods.values())
    found = {
        method: _results(_pictures(folder, methods.values()), photos)
        for method, folder in methods.items()
    }
    comparisons, left_out = [], []
    for photo, paths in photos.items():
        targets = sorted({target for results in found.values() for target in results[photo]} - {""})
        for target in targets or [""]:
            # A result with no suffix can only be placed if the photo has a single target.
            accepted = {target, ""} if len(targets) == 1 else {target}
            candidates = {
                method: [path for suffix in sorted(accepted) for path in results[photo][suffix]]
                for method, results in found.items()
            }
            if missing := [method for method in methods if not candidates[method]]:
                name = f"{photo} {target}".strip()
                left_out.append(f"{name}: no result from {', '.join(missing)}")
                continue
            chosen = {method: _only(files) for method, files in candidates.items()}
            comparisons.append(Comparison(photo, target, _only(paths), chosen))
    return comparisons, left_out


def _pictures(folder: Path, other_folders: Iterable[Path]) -> dict[str, list[Path]]:
    """Pictures by relative stem, less hidden ones and those in another folder nested in this."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder")
    root = folder.resolve()
    nested = [other.resolve() for other in other_folders if root in other.resolve().parents]
    pictures = defaultdict(list)
    for path in sorted(root.rglob("*")):
        relative = path.relative_to(root)
        hidden = any(part.startswith(".") for part in relative.parts)
        foreign = any(path.is_relative_to(other) for other in nested)
        if path.suffix.lower() in PHOTO_SUFFIXES and path.is_file() and not (hidden or foreign):
            pictures[relative.with_suffix("").as_posix()].append(path)
    return dict(pictures)


def _results(
    pictures: dict[str, list[Path]], photos: dict[str, list[Path]]
) -> dict[str, dict[str, list[Path]]]:
    """One method's pictures by photo, then by target."""
    results: dict[str, dict[str, list[Path]]] = {photo: defaultdict(list) for photo in photos}
    for stem, paths in pictures.items():
        readings = [
            (stem, ""),
            *([parts.groups()] if (parts := _WITH_TARGET.fullmatch(stem)) else []),
        ]
        owners = [(photo, target) for photo, target in readings if photo in photos]
        if len(owners) > 1:
            raise UsageError(
                f"{paths[0]} could be a result for {owners[0][0]} or for {owners[1][0]}; "
                "rename one of those originals"
            )
        for photo, target in owners:
            results[photo][target] += paths
    return results


def _only(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise UsageError(f"{paths[0]} and {paths[1]} stand for the same picture; remove one")
    return paths[0]
