import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# On a busy machine, torch's threads spin on each other and a tiny model takes minutes.
os.environ["OMP_NUM_THREADS"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """Public test files, kept beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder


@pytest.fixture
def command(tmp_path):
    """Run the real command in a scratch folder; JSON lines come back as `rows`."""

    def run(*arguments, **options):
        call = [sys.executable, "-m", "anyratio", *map(str, arguments)]
        done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        if "--json" in arguments:
            done.rows = [json.loads(line) for line in done.stdout.splitlines()]
        return done

    return run
