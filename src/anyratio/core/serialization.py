"""JSON for stored formats: array encoding, versions and field validation."""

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

_MAX_ARRAY_BYTES = 1 << 25


def dumps(data: dict[str, Any]) -> str:
    """Serialize to one line of JSON, accepting NumPy integers."""
    return json.dumps(data, default=operator.index)


def pack_array(array: NDArray[Any] | None) -> dict[str, Any] | None:
    """Encode a 2-D array as its shape and its little-endian bytes, deflated, in base64."""
    if array is None:
        return None
    raw = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return {"shape": array.shape, "data": base64.b64encode(zlib.compress(raw)).decode()}


def unpack_array(packed: dict[str, Any], dtype: DTypeLike) -> NDArray[Any]:
    """Invert ``pack_array``. Call it inside ``open_document``, which translates its errors."""
    rows, columns = parse_integers(packed["shape"])
    if min(rows, columns) < 1:
        raise ValueError(f"array shape must be positive, got {[rows, columns]}")
    raw = zlib.decompressobj().decompress(base64.b64decode(packed["data"]), _MAX_ARRAY_BYTES)
    return (
        np.frombuffer(raw, np.dtype(dtype).newbyteorder("<")).reshape(rows, columns).astype(dtype)
    )


def parse_integers(values: list[Any]) -> list[int]:
    """Return the values as integers. Raise TypeError for any other type."""
    return [operator.index(value) for value in values]


def validate_fields(fields: Any, field_types: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a user-written table. Raise UsageError for an unknown key or a bad type."""
    if not isinstance(fields, dict):
        raise UsageError(f"expected a table of {', '.join(field_types)}, got {fields!r}")
    for key, value in fields.items():
        if key not in field_types:
            raise UsageError(f"unknown key {key!r}; the keys are {', '.join(field_types)}")
        if not isinstance(value, field_types[key]):
            type_name = getattr(field_types[key], "__name__", field_types[key])
            raise UsageError(f"{key} must be of type {type_name}, got {value!r}")
    return dict(fields)


def validate_version(label: str, version: int, newest: int) -> None:
    """Raise UsageError if the document that ``label`` names has a version above ``newest``."""
    if version > newest:
        raise UsageError(f"this {label} has version {version}: it needs a newer anyratio")


@contextmanager
def open_document(label: str, text: str | bytes, newest_version: int) -> Iterator[dict[str, Any]]:
    """Parse a versioned JSON document, and translate the errors raised while its fields are read.

    Args:
        label: What error messages call the document, such as "plan".
        text: The JSON.
        newest_version: The highest supported version.

    Raises:
        UsageError: If the document is malformed or too new.
    """
    try:
        data = json.loads(text)
        validate_version(label, data["version"], newest_version)
        yield data
    except UsageError:
        raise
    except KeyError as error:
        raise UsageError(f"not a valid {label}: {error} is missing") from error
    except (ValueError, TypeError, OverflowError, RecursionError, zlib.error) as error:
        raise UsageError(f"not a valid {label}: {error}") from error
