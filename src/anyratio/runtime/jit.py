"""The decorator for every compiled loop, and where its machine code is kept between runs.

numba's own cache fails where it finds nowhere to write, cannot read a read-only folder, trusts
any folder, and loads most of the compiler before each look-up. So this one takes its place.
"""

import functools
import hashlib
import logging
import os
import pickle
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])

log = logging.getLogger("anyratio.core.kernels")  # the documented logger name

_OPTIONS = {
    "nogil": True,
    "fastmath": True,
    "error_model": "numpy",  # a test for division by zero would stop vectorisation
    "no_cfunc_wrapper": True,
    "_nrt": False,  # no reference counts, so views are free and compiling is quicker
}


def jit_kernel(function: Function) -> Function:
    """Compile at the first call, and keep the result for later processes.

    A kernel cannot allocate, so callers pass in the arrays that it fills. It must not meet
    infinities, and may call only kernels of its own file.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


class _Cache:
    """What numba asks of a cache, with one file for each kernel, signature and machine."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.source = Path(function.__code__.co_filename)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in _folders(self.source):
            with suppress(OSError):
                stored = (folder / self._name(signature, context)).read_bytes()
                seal, code = stored[:32], stored[32:]
                if seal == self._seal(code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        code = dumps(result._reduce())
        for folder in _folders(self.source):
            path = folder / self._name(signature, result.target_context)
            draft = path.with_suffix(f".{os.urandom(8).hex()}")  # others may be compiling too
            with suppress(OSError):
                try:
                    draft.write_bytes(self._seal(code) + code)
                    draft.replace(path)
                    return
                finally:
                    draft.unlink(missing_ok=True)
        _lament()

    def _name(self, signature: Any, context: Any) -> str:
        machine = context.codegen().magic_tuple(), sys.implementation.cache_tag
        key = repr((self.source, signature, machine, numba.config.BOUNDSCHECK))
        digest = hashlib.sha256(key.encode()).hexdigest()
        return f"{self.source.stem}.{self.function.__name__}-{digest[:16]}.kernel"

    def _seal(self, code: bytes) -> bytes:
        """A digest that no longer matches once the code is damaged or out of date."""
        names = self.function.__globals__.items()
        constants = [item for item in names if type(item[1]) in (int, float)]  # imported ones too
        recipe = repr((numba.__version__, _OPTIONS, constants)).encode()
        return hashlib.sha256(recipe + self.source.read_bytes() + code).digest()


def _folders(source: Path) -> Iterator[Path]:
    """Where machine code may be kept, best first. Each is made only if it is reached."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield from _if_private(Path(chosen, "anyratio"))
    # Whoever can write here could as well plant Python's own bytecode.
    beside = source.with_name("__pycache__")
    with suppress(OSError):
        beside.mkdir(exist_ok=True)
    yield beside
    with suppress(RuntimeError):  # a user with no home
        caches = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
        yield from _if_private(Path(caches or Path.home() / ".cache", "anyratio"))
    with suppress(FileNotFoundError):  # no temporary folder can be written to
        user = "" if sys.platform == "win32" else f"-{os.geteuid()}"
        yield from _if_private(Path(tempfile.gettempdir(), f"anyratio{user}"))


def _if_private(folder: Path) -> Iterator[Path]:
    """The folder, unless another user could write to it or swap it for their own."""
    try:
        folder = folder.parent.resolve() / folder.name
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        places = [place.lstat() for place in (folder, *folder.parents)]
    except OSError:
        return
    if sys.platform != "win32":  # there, the defaults all lie in the user's own profile
        for height, place in enumerate(places):
            # In a sticky parent such as /tmp, only its owner can move an entry.
            shared = place.st_mode & 0o022 and not (height and place.st_mode & stat.S_ISVTX)
            if shared or place.st_uid not in (0, os.geteuid()) or not stat.S_ISDIR(place.st_mode):
                return
    yield folder


@functools.cache
def _announce() -> None:
    log.warning("anyratio is compiling for this computer, which takes a few seconds on first use")


@functools.cache
def _lament() -> None:
    log.warning(
        "anyratio will compile again on every run: set NUMBA_CACHE_DIR to a folder "
        "that only you can write to"
    )
