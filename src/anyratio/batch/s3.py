"""Objects on S3-compatible storage, with as much of Path's interface as a run needs."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath, PurePosixPath
from typing import Any, Self

from anyratio.core.errors import UsageError, make_missing_extra_error

_SCHEME = "s3://"
_ENDPOINT = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"
_REGION = "AWS_REGION", "AWS_DEFAULT_REGION"


def settings_in_environment() -> dict[str, str]:
    """Where the storage is. Credentials are not among these, and never leave their machine."""
    return {name: os.environ[name] for name in (*_ENDPOINT, *_REGION) if name in os.environ}


@cache
def _storage(bucket: str) -> Any:
    try:
        from pyarrow import fs
    except ModuleNotFoundError as error:
        raise make_missing_extra_error("s3:// needs pyarrow", "s3") from error

    endpoint, region = (next(filter(None, map(os.getenv, x)), None) for x in (_ENDPOINT, _REGION))
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        allow_delayed_open=True,  # one request for a small object, not three
    )


def _stamp(info: Any) -> list[int] | None:
    # Whole seconds, since a listing gives finer times than a request for one object.
    return [info.size, info.mtime_ns // 10**9] if info.is_file else None


@dataclass(frozen=True, order=True)
class Url:
    key: str  # the bucket, then the name, exactly as stored: nothing is percent-decoded

    @classmethod
    def parse(cls, text: str) -> Self:
        key = text[len(_SCHEME) :].rstrip("/")
        if not text.lower().startswith(_SCHEME) or not key:
            raise UsageError(f"{text}: the only addresses understood are s3://BUCKET/NAME")
        return cls(key)

    def __str__(self) -> str:
        return _SCHEME + self.key

    def __truediv__(self, name: str | PurePath) -> "Url":
        return Url("/".join([self.key, *PurePath(name).parts]))

    @property
    def parent(self) -> "Url":
        return Url(self.key.rpartition("/")[0] or self.key)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def _storage(self) -> Any:
        return _storage(self.key.partition("/")[0])

    def stamp(self) -> list[int] | None:
        return _stamp(self._storage.get_file_info(self.key))

    def entries(self) -> list[tuple[str, list[int] | None]]:
        """The names directly under this one, in order, with a stamp for each that is a file."""
        storage = self._storage
        from pyarrow.fs import FileSelector

        found = storage.get_file_info(FileSelector(self.key, allow_not_found=True))
        return sorted(((info.base_name, _stamp(info)) for info in found), key=lambda x: x[0])

    def read_bytes(self) -> bytes:
        with self._storage.open_input_stream(self.key, compression=None) as stream:
            return stream.read()

    def write_bytes(self, data: bytes) -> None:
        """An object appears whole or not at all. Its type lets the bucket serve it to browsers."""
        import mimetypes

        kind = mimetypes.guess_type("x" + PurePosixPath(self.name).suffix, strict=False)[0]
        metadata = {"Content-Type": kind} if kind else None
        with self._storage.open_output_stream(self.key, None, metadata=metadata) as stream:
            stream.write(data)

    def unlink(self) -> None:
        self._storage.delete_file(self.key)
