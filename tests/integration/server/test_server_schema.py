"""schemathesis holds a real server to its own OpenAPI description."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scenes import load_sample
from tests.support.servers import serving

TOKEN = "a token of some length"
# No schema can say which bytes are a photo, or that a box must lie inside it.
CONFIG = """
seed = 1
generation.max-examples = 25
generation.database = "none"
checks.positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "422"]
"""
# Random text is almost never a file's name, a target or a fill.
STEERED = '[parameters]\npath = "a.jpg"\nto = "40x60px"\nfill = "blur"\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    load_sample("astronaut.png").resize((96, 96)).save(folder / "a.jpg")
    with serving("--folder", folder, "--alter-renditions", token=TOKEN) as running:
        yield running


@pytest.mark.parametrize("steering", ["", STEERED], ids=["free", "steered"])
def test_the_server_keeps_to_its_schema(server, tmp_path, steering):
    (tmp_path / "schemathesis.toml").write_text(CONFIG + steering)
    call = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    call += ["--header", f"Authorization: Bearer {TOKEN}", "--suppress-health-check", "all"]
    call += ["--request-timeout", "300", "--phases", "fuzzing" if steering else "examples,coverage"]
    done = subprocess.run(call, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    if steering:
        for route in ("/fit", "/analyse", "/renditions/{path}"):
            assert server.metric("anyratio_requests_total", route=route, status="200")
