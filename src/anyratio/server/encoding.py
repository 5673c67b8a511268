"""Encoding that does not block the event loop."""

import pickle
import subprocess
import sys

from anyratio.core.errors import OutputError
from anyratio.pipeline import EncodedResult, encode_result
from anyratio.result import Result

_MIN_SUBPROCESS_PIXELS = 4_000_000  # which take about 0.1 s
_SUBPROCESS_PROGRAM = (
    "import pickle, sys; from anyratio.pipeline import encode_result; "
    "pickle.dump(encode_result(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)"
)


def encode_without_gil(result: Result, timeout_seconds: float) -> EncodedResult:
    """Encode a result. Pillow holds the GIL for a whole TIFF, so a large one uses a subprocess."""
    if result.format != "TIFF" or result.image.width * result.image.height < _MIN_SUBPROCESS_PIXELS:
        return encode_result(result)
    try:
        process = subprocess.run(
            [sys.executable, "-P", "-c", _SUBPROCESS_PROGRAM],
            input=pickle.dumps(result),
            capture_output=True,
            timeout=timeout_seconds,
            start_new_session=True,  # so that it survives Ctrl-C while the server drains
        )
    except subprocess.TimeoutExpired:
        raise OutputError(f"cannot encode the TIFF within {timeout_seconds:g} seconds") from None
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OutputError(f"cannot encode the TIFF: {cause or 'its process was killed'}")
    return pickle.loads(process.stdout)
