"""Objects on S3-compatible storage, behind the subset of `pathlib.Path` that a run uses."""

import os
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Self

from anyratio.core.errors import UsageError, make_missing_extra_error
from anyratio.runtime.atomic_write import copy_content

_SCHEME = "s3://"
_ENDPOINT_VARIABLES = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"
_REGION_VARIABLES = "AWS_REGION", "AWS_DEFAULT_REGION"
_MAX_ATTEMPTS = 6


def get_s3_environment() -> dict[str, str]:
    """Return the endpoint and region variables that are set. Credentials are never included."""
    names = *_ENDPOINT_VARIABLES, *_REGION_VARIABLES
    return {name: os.environ[name] for name in names if name in os.environ}


@cache
def _get_filesystem(bucket: str) -> Any:
    # The SDK otherwise sends aws-chunked uploads, which some S3-compatible servers reject.
    os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
    try:
        from pyarrow import fs
    except ModuleNotFoundError as error:
        raise make_missing_extra_error("s3:// needs pyarrow", "s3") from error

    endpoint, region = (
        next(filter(None, map(os.getenv, names)), None)
        for names in (_ENDPOINT_VARIABLES, _REGION_VARIABLES)
    )
    # The China and GovCloud partitions are invisible to the global endpoint that resolves regions.
    if not endpoint and not (region or "").startswith(("cn-", "us-gov-")):
        try:
            region = fs.resolve_s3_region(bucket)
        except OSError:
            if not region:
                raise
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or "us-east-1",
        allow_delayed_open=True,  # one PUT for a small object instead of a multipart upload
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=_MAX_ATTEMPTS),
    )


@dataclass(frozen=True, order=True)
class S3Path:
    """An object or a prefix. Stamps are `[size in bytes, modification time in seconds]`."""

    key: str  # "BUCKET/NAME", exactly as stored: nothing is percent-decoded

    @classmethod
    def parse(cls, text: str) -> Self:
        key = text[len(_SCHEME) :].rstrip("/")
        if not text.lower().startswith(_SCHEME) or not key:
            raise UsageError(f"{text}: the only supported URL form is s3://BUCKET/NAME")
        return cls(key)

    def __str__(self) -> str:
        return _SCHEME + self.key

    def __truediv__(self, name: str | PurePath) -> "S3Path":
        return S3Path("/".join([self.key, *PurePath(name).parts]))

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.key.rpartition("/")[0] or self.key)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def _filesystem(self) -> Any:
        return _get_filesystem(self.key.partition("/")[0])

    def get_stamp(self) -> list[int] | None:
        """Return the object's stamp, or None if there is no such object."""
        if "/" not in self.key:
            return None
        try:
            # One HEAD request; get_file_info adds a LIST when the object is missing.
            with self._filesystem.open_input_file(self.key) as file:
                modified = datetime.fromisoformat(file.metadata()["Last-Modified"].decode())
                return [file.size(), int(modified.timestamp())]
        except FileNotFoundError:
            return None

    def list_entries(self) -> list[tuple[str, list[int] | None]]:
        """Return the sorted names directly under this prefix, with a stamp for each object."""
        filesystem = self._filesystem
        from pyarrow.fs import FileSelector

        entries = filesystem.get_file_info(FileSelector(self.key, allow_not_found=True))
        return [
            (info.base_name, [info.size, info.mtime_ns // 10**9] if info.is_file else None)
            for info in sorted(entries, key=lambda info: info.base_name)
        ]

    def read_bytes(self) -> bytes:
        with self._filesystem.open_input_stream(self.key, compression=None) as stream:
            return stream.read()

    def write_bytes(self, data: bytes | Path) -> None:
        """Upload atomically, with the content type that the suffix implies."""
        import mimetypes

        content_type = mimetypes.guess_type("x" + PurePosixPath(self.name).suffix, strict=False)[0]
        metadata = {"Content-Type": content_type} if content_type else None
        with self._filesystem.open_output_stream(self.key, None, metadata=metadata) as stream:
            copy_content(data, stream)

    def unlink(self) -> None:
        self._filesystem.delete_file(self.key)
