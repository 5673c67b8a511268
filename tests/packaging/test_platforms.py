"""Every platform and Python version that the README claims installs from binary wheels alone."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.support.paths import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="`make test` installs uv")

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PYTHON_VERSIONS = list(
    SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(20))
)
# thumbor depends on derpconf, which has only a source distribution. The rest are for development.
UNCLAIMED_EXTRAS = {"thumbor", "bench", "test", "test-quick"}
CLAIMED_EXTRAS = sorted(PROJECT["optional-dependencies"].keys() - UNCLAIMED_EXTRAS)
HAS_SIMD_RESIZER = {
    "x86_64-manylinux_2_28": True,
    "aarch64-manylinux_2_28": False,
    "aarch64-apple-darwin": True,
    "x86_64-pc-windows-msvc": True,
}
MIN_MACOS_VERSION = "14.0"


@pytest.mark.parametrize("python_version", PYTHON_VERSIONS)
@pytest.mark.parametrize("platform", HAS_SIMD_RESIZER)
def test_dependencies_with_all_extras_resolve_to_wheels(platform, python_version):
    """A solution for all extras together is also one for the core and for each extra."""
    process = subprocess.run(
        [
            *("uv", "pip", "compile", "pyproject.toml", "--only-binary=:all:"),
            f"--python={sys.executable}",
            f"--python-platform={platform}",
            f"--python-version={python_version}",
            *(f"--extra={extra}" for extra in CLAIMED_EXTRAS),
        ],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": MIN_MACOS_VERSION},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert ("cykooz-resizer==" in process.stdout) == HAS_SIMD_RESIZER[platform]


def test_readme_states_supported_python_versions():
    assert f"Python {PYTHON_VERSIONS[0]} to {PYTHON_VERSIONS[-1]}" in (
        ROOT / "README.md"
    ).read_text("utf-8")
