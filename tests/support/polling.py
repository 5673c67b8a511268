"""Polling for conditions that another process or thread brings about."""

import time

TIMEOUT_SECONDS = 300  # a loaded machine may be compiling the numba kernels


def wait_until(condition, timeout=TIMEOUT_SECONDS):
    """Return the first truthy value of `condition()`; fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition not met within timeout={timeout} s"
        time.sleep(0.02)
    return value
