"""The work on one file. A job reads and computes; writing is left to whoever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from anyratio.batch import fingerprint as recipe
from anyratio.core.errors import AnyratioError
from anyratio.report import Preview

Row = dict[str, Any]

WORKER_BYTES = 200 << 20  # an idle worker that has loaded its networks


class JobOutput(NamedTuple):
    label: str  # it replaces only files that the same input wrote under the same label
    row: Row  # JSON data, with "input", "output" and "error"
    files: dict[str, bytes]  # by what follows the source's stem; the first is the row's output
    preview: Preview | None = None
    outdates: Sequence[str] = ()  # companions from an earlier run, wrong if the first file changes
    prefix: str = ""  # what comes before the source's stem
    part: str = ""  # which of the job's `parts` made it


class JobResult(NamedTuple):
    outputs: list[JobOutput]
    source_preview: bytes | None = None


class Job(ABC):
    """Subclass it as a frozen dataclass whose fields pickle. Load models in a cached function.

    Finished work is redone when a field changes; ``field(compare=False)`` leaves one out.
    """

    @abstractmethod
    def __call__(self, path: Path) -> JobResult: ...

    @abstractmethod
    def make_failure(self, path: Path, error: str) -> JobResult: ...

    def get_parts(self) -> Sequence[str]:
        """The pieces of the work that can be redone apart."""
        return [""]

    def select_parts(self, parts: Collection[str]) -> Self:
        return self

    def get_dependencies(self, path: Path) -> Sequence[Path]:
        """Files that this photo's results depend on, besides itself and its corrections."""
        return []

    def compute_fingerprint(self) -> str:
        """Changes when the same settings might give other results."""
        return recipe.program(type(self).__module__)

    def estimate_memory(self, pixels: int) -> int:
        """The most bytes that a worker holds for a photo of this size."""
        return WORKER_BYTES + 8 * pixels

    @property
    def requires_gpu(self) -> bool:
        return False


def format_error(path: object, error: Exception) -> str:
    """One line that names the file and the cause."""
    cause = str(error) if isinstance(error, AnyratioError) else f"{type(error).__name__}: {error}"
    return cause if cause.startswith(f"{path}: ") else f"{path}: {cause}"
