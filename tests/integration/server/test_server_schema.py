"""schemathesis checks a real server against its own OpenAPI description."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scenes import load_sample
from tests.support.servers import start_server

TOKEN = "a token of some length"
# No schema can say which bytes are a photo, or that a box must lie inside it.
CONFIG = """
seed = 1
generation.max-examples = 25
generation.database = "none"
checks.positive_data_acceptance.expected-statuses = ["2xx", "403", "404", "422"]
"""
# Random text is almost never a file's name, a target or a fill.
VALID_PARAMETERS = '[parameters]\npath = "a.jpg"\nto = "40x60px"\nfill = "blur"\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    load_sample("astronaut.png").resize((96, 96)).save(directory / "a.jpg")
    with start_server("--folder", directory, "--alter-renditions", token=TOKEN) as running:
        yield running


@pytest.mark.parametrize("overrides", ["", VALID_PARAMETERS], ids=["generated", "valid"])
def test_server_responses_conform_to_openapi_schema(server, tmp_path, overrides):
    (tmp_path / "schemathesis.toml").write_text(CONFIG + overrides)
    argv = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    argv += ["--header", f"Authorization: Bearer {TOKEN}", "--suppress-health-check", "all"]
    argv += [
        "--request-timeout",
        "300",
        "--phases",
        "fuzzing" if overrides else "examples,coverage",
    ]
    process = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    if overrides:
        for route in ("/fit", "/analyse", "/renditions/{path}"):
            assert server.read_metric("anyratio_requests_total", route=route, status="200")
