"""JSON for stored formats: small arrays, and reading with clear errors."""

import base64
import json
import operator
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from anyratio.core.errors import UsageError

_LARGEST_ARRAY = 1 << 25  # bytes


def dumps(data: dict[str, Any]) -> str:
    return json.dumps(data, default=operator.index)


def pack_array(array: NDArray[Any] | None) -> dict[str, Any] | None:
    """A 2-D array as its shape and its little-endian bytes, deflated, in base64."""
    if array is None:
        return None
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return {"shape": array.shape, "data": base64.b64encode(zlib.compress(raw)).decode()}


def unpack_array(packed: dict[str, Any], dtype: DTypeLike) -> NDArray[Any]:
    rows, columns = parse_integers(packed["shape"])
    if min(rows, columns) < 1:
        raise ValueError("an array is empty")
    raw = zlib.decompressobj().decompress(base64.b64decode(packed["data"]), _LARGEST_ARRAY)
    return (
        np.frombuffer(raw, np.dtype(dtype).newbyteorder("<")).reshape(rows, columns).astype(dtype)
    )


def parse_integers(values: list[Any]) -> list[int]:
    return [operator.index(value) for value in values]


def validate_fields(fields: Any, kinds: dict[str, Any]) -> dict[str, Any]:
    """A copy of a table that a person wrote, if every key is known and of the right kind."""
    if not isinstance(fields, dict):
        raise UsageError(f"expected a table of {', '.join(kinds)}, not {fields!r}")
    for key, value in fields.items():
        if key not in kinds:
            raise UsageError(f"unknown key {key!r}; the keys are {', '.join(kinds)}")
        if not isinstance(value, kinds[key]):
            kind = getattr(kinds[key], "__name__", kinds[key])
            raise UsageError(f"{key} must be of type {kind}, not {value!r}")
    return dict(fields)


def validate_version(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise UsageError(f"this {what} has version {version}: it needs a newer anyratio")


@contextmanager
def open_document(what: str, text: str | bytes, newest_version: int) -> Iterator[dict[str, Any]]:
    """Parse a versioned document; damage found while reading it becomes a UsageError."""
    try:
        data = json.loads(text)
        validate_version(what, data["version"], newest_version)
        yield data
    except UsageError:
        raise
    except KeyError as error:
        raise UsageError(f"not a valid {what}: {error} is missing") from error
    except (ValueError, TypeError, zlib.error) as error:
        raise UsageError(f"not a valid {what}: {error}") from error
