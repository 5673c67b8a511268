"""Encoding that leaves the event loop free."""

import pickle
import subprocess
import sys

from anyratio.core.errors import OutputError
from anyratio.result import Result

_LONG_HOLD = 4_000_000  # pixels, which take about a tenth of a second
_CHILD = (
    "import pickle, sys; result, quality = pickle.load(sys.stdin.buffer); "
    "sys.stdout.buffer.write(result.encode(quality=quality))"
)


def encode(result: Result, quality: int) -> bytes:
    """Pillow holds the GIL for a whole TIFF, so a large one goes to another process."""
    if result.format != "TIFF" or result.image.width * result.image.height < _LONG_HOLD:
        return result.encode(quality=quality)
    done = subprocess.run(
        [sys.executable, "-P", "-c", _CHILD],
        input=pickle.dumps((result, quality)),
        capture_output=True,
        start_new_session=True,  # so that it outlasts a Ctrl-C, while the server drains
    )
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise OutputError(f"cannot encode the TIFF: {cause or 'its process was killed'}")
    return done.stdout
