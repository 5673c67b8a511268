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
_TARGET_PATTERNS = (r"[0-9.]+x[0-9.]+(?:px|_[0-9]+w)?", "free", *load_targets())
_STEM_WITH_TARGET = re.compile(rf"(.+)_({'|'.join(_TARGET_PATTERNS)})", re.DOTALL)


@dataclass(frozen=True)
class Comparison:
    """One photo at one target, with every method's result."""

    photo: str  # the original's relative path, without its extension
    target: str  # empty if no result names one
    original: Path
    results: dict[str, Path]


def match_results(originals: Path, methods: dict[str, Path]) -> tuple[list[Comparison], list[str]]:
    """Pair the photos in ``originals`` with the results in each method's directory.

    Returns:
        The comparisons that every method has a result for, and a reason for each omitted one.

    Raises:
        UsageError: A directory is missing, or a file name is ambiguous.
    """
    photos = _index_images(originals, methods.values())
    results_by_method = {
        method: _group_results(_index_images(directory, methods.values()), photos)
        for method, directory in methods.items()
    }
    comparisons, left_out = [], []
    for photo, paths in photos.items():
        targets = sorted(
            {target for results in results_by_method.values() for target in results[photo]} - {""}
        )
        for target in targets or [""]:
            # A result with no suffix is unambiguous only if the photo has a single target.
            accepted = {target, ""} if len(targets) == 1 else {target}
            candidates = {
                method: [path for suffix in sorted(accepted) for path in results[photo][suffix]]
                for method, results in results_by_method.items()
            }
            if missing := [method for method in methods if not candidates[method]]:
                name = f"{photo} {target}".strip()
                left_out.append(f"{name}: no result from {', '.join(missing)}")
                continue
            result_paths = {method: _get_single_path(files) for method, files in candidates.items()}
            comparisons.append(Comparison(photo, target, _get_single_path(paths), result_paths))
    return comparisons, left_out


def _index_images(directory: Path, other_directories: Iterable[Path]) -> dict[str, list[Path]]:
    """Map relative stems to paths, skipping hidden files and nested ``other_directories``."""
    if not directory.is_dir():
        raise UsageError(f"{directory} is not a directory")
    root = directory.resolve()
    nested = [other.resolve() for other in other_directories if root in other.resolve().parents]
    images = defaultdict(list)
    for path in sorted(root.rglob("*")):
        relative = path.relative_to(root)
        is_hidden = any(part.startswith(".") for part in relative.parts)
        is_nested = any(path.is_relative_to(other) for other in nested)
        if (
            path.suffix.lower() in PHOTO_SUFFIXES
            and path.is_file()
            and not (is_hidden or is_nested)
        ):
            images[relative.with_suffix("").as_posix()].append(path)
    return dict(images)


def _group_results(
    images: dict[str, list[Path]], photos: dict[str, list[Path]]
) -> dict[str, dict[str, list[Path]]]:
    """Group one method's images by photo, then by target."""
    results: dict[str, dict[str, list[Path]]] = {photo: defaultdict(list) for photo in photos}
    for stem, paths in images.items():
        interpretations = [
            (stem, ""),
            *([parts.groups()] if (parts := _STEM_WITH_TARGET.fullmatch(stem)) else []),
        ]
        matches = [(photo, target) for photo, target in interpretations if photo in photos]
        if len(matches) > 1:
            raise UsageError(
                f"{paths[0]} could be a result for {matches[0][0]} or for {matches[1][0]}; "
                "rename one of those originals"
            )
        for photo, target in matches:
            results[photo][target] += paths
    return results


def _get_single_path(paths: list[Path]) -> Path:
    if len(paths) > 1:
        raise UsageError(f"{paths[0]} and {paths[1]} match the same image; remove one")
    return paths[0]
