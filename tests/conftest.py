"""Shared fixtures, and the markers that follow from a test's directory, fixtures and kind."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import is_hypothesis_test, settings

from tests.support.paths import ROOT

# On a loaded machine, torch's OpenMP threads busy-wait and a tiny model takes minutes.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SLOW_DIRECTORIES = {ROOT / "tests" / "integration", ROOT / "tests" / "packaging"}
SLOW_FIXTURES = {"command", "data"}
TORCH_MODULE_PATTERN = re.compile(rb"^pytestmark = .*\bmark\.torch\b", re.MULTILINE)


def pytest_ignore_collect(collection_path):
    """Without torch, ignore the modules whose `pytestmark` includes it: importing them fails."""
    if collection_path.suffix == ".py" and not importlib.util.find_spec("torch"):
        return True if TORCH_MODULE_PATTERN.search(collection_path.read_bytes()) else None
    return None


def pytest_itemcollected(item):
    """Mark integration, packaging, subprocess, data set and property-based tests as slow."""
    if (
        SLOW_DIRECTORIES & set(item.path.parents)
        or SLOW_FIXTURES & set(item.fixturenames)
        or is_hypothesis_test(item.obj)
    ):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The directory of public data sets beside the checkout. Skips the test if it is absent."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return directory


@pytest.fixture
def command(tmp_path):
    """Run `anyratio` in `tmp_path`. With `--json`, the result's `rows` are the parsed lines."""

    def run_command(*arguments, **options):
        argv = [sys.executable, "-m", "anyratio", *map(str, arguments)]
        process = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, **options)
        assert "Traceback" not in process.stderr, process.stderr
        if "--json" in arguments:
            process.rows = [json.loads(line) for line in process.stdout.splitlines()]
        return process

    return run_command
