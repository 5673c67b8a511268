"""The exception hierarchy. Every message names what failed and why."""


class AnyratioError(Exception):
    """Base class of every documented error."""


class UsageError(AnyratioError, ValueError):
    """A target, option, hint, correction or plan is invalid."""


class PhotoError(AnyratioError):
    """A photo cannot be read, or exceeds a limit."""


class LimitError(PhotoError):
    """A photo has more pixels than ``max_pixels``."""


class OutputError(AnyratioError):
    """A result cannot be written."""


class ModelError(AnyratioError):
    """A model or an extra is missing, damaged, or failed to run."""


def make_missing_extra_error(cause: str, extra: str) -> ModelError:
    """Return an error that follows ``cause`` with the command that installs ``extra``."""
    return ModelError(f'{cause}: run pip install ".[{extra}]" in a clone')
