"""Digests of everything but the photo that decides a result."""

import dataclasses
import inspect
import os
from functools import cache
from pathlib import Path

import numpy as np
import PIL

from anyratio.batch.storage import compute_digest, compute_file_digest, stamp
from anyratio.core.options import DIFFUSION_PREFIX

_PACKAGE = Path(__file__).parents[1]
_NO_EFFECT = {"cli", "lab", "report", "server"}  # on results, unless the job itself lives there
_LARGEST_READ = 32 << 20  # bytes; a larger file counts by its size and time


def settings_in_environment() -> dict[str, str]:
    return {key: os.environ[key] for key in sorted(os.environ) if key.startswith(DIFFUSION_PREFIX)}


@cache
def program(job_module: str) -> str:
    """The package's source and model descriptions, which hold the weights' checksums.

    Content counts, not the version or the files' times: reinstalling redoes nothing, and an
    edited clone redoes everything.
    """
    left_out = _NO_EFFECT - set(job_module.split(".")) | {"__pycache__"}
    sources = [np.__version__.encode(), PIL.__version__.encode()]
    for folder, folders, names in os.walk(_PACKAGE):
        folders[:] = sorted(set(folders) - left_out)
        wanted = sorted(name for name in names if name.endswith((".py", ".json")))
        sources += [Path(folder, name).read_bytes() for name in wanted]
    return compute_digest(b"\0".join(sources))


def recipe(*things: object) -> str:
    return compute_digest(ascii(_described(things)).encode())


def _described(thing: object) -> object:
    """The same in every process, with each path replaced by what it holds."""
    if isinstance(thing, Path):
        if os.path.isdir(thing):  # noqa: PTH112 (Path.is_dir raises for some bad names)
            return [(x.name, _described(x)) for x in sorted(thing.glob("[!.]*"))]
        found = stamp(thing)
        return found and (compute_file_digest(thing) if found[0] <= _LARGEST_READ else found[:2])
    if dataclasses.is_dataclass(thing):
        values = {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing) if f.compare}
        return type(thing).__name__, _described(values)
    if inspect.isroutine(thing):
        return thing.__module__, thing.__qualname__
    if isinstance(thing, dict):
        return sorted((str(key), _described(value)) for key, value in thing.items())
    if isinstance(thing, set | frozenset):
        return sorted(ascii(_described(member)) for member in thing)
    if isinstance(thing, list | tuple):
        return [_described(member) for member in thing]
    return thing
