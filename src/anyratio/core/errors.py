"""The one exception family. Every message names what failed and why."""


class AnyratioError(Exception):
    """Base of every error that anyratio raises on purpose."""


class UsageError(AnyratioError, ValueError):
    """The call is wrong: a bad target, option, box or plan."""


class PhotoError(AnyratioError):
    """A photo cannot be read, or is past a limit."""


class LimitError(PhotoError):
    """A photo has more pixels than is allowed."""


class OutputError(AnyratioError):
    """A result cannot be written."""


class ModelError(AnyratioError):
    """A model or an extra is missing, damaged, or failed to run."""


def make_missing_extra_error(cause: str, extra: str) -> ModelError:
    return ModelError(f'{cause}: run pip install ".[{extra}]" in a clone')
