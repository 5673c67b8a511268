"""External programs that tests depend on."""

import os

import pytest


def skip_if_missing(is_installed, name):
    """Return a marker that skips without the program. In CI (CI=true), fail instead."""
    reason = f"{name} is not installed; `make test` installs it"
    assert is_installed or os.getenv("CI") != "true", reason
    return pytest.mark.skipif(not is_installed, reason=reason)
