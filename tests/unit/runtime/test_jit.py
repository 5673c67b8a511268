"""The kernel cache. Root ignores permissions, so a regular file blocks each unwritable path."""

import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import anyratio
from anyratio.runtime import jit

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX owners and modes")

MODULE_SOURCE = """
from anyratio.runtime.jit import jit_kernel

@jit_kernel
def inner(x):
    return x * FACTOR

@jit_kernel
def scale(x):
    return inner(x) + 1
"""


@pytest.fixture
def install_root(tmp_path, monkeypatch):
    """A module of kernels, with a home and a temporary directory of its own."""
    for name in ("site", "home", "tmp"):
        (tmp_path / name).mkdir(0o755)
    (tmp_path / "site/loops.py").write_text(MODULE_SOURCE)
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path


@pytest.fixture
def read_only_root(install_root):
    (install_root / "site/__pycache__").touch()
    (install_root / "home/.cache").touch()
    return install_root


@pytest.fixture
def run_kernel(install_root, caplog):
    """Load the module again, check its result, and return what was logged."""

    def run_kernel(factor=2, addend=1):
        jit._warn_compiling.cache_clear()
        jit._warn_cache_unwritable.cache_clear()
        caplog.clear()
        module = runpy.run_path(str(install_root / "site/loops.py"), {"FACTOR": factor})
        assert module["scale"](5) == 5 * factor + addend
        return " ".join(caplog.messages)

    return run_kernel


def list_cache_files(directory):
    return list(directory.rglob("*.kernel"))


@pytest.mark.slow
def test_cache_read_only_install_and_home_warns_and_compiles_once(read_only_root):
    (read_only_root / "site/main.py").write_text(f"FACTOR = 2\n{MODULE_SOURCE}\nprint(scale(5))")
    command = [sys.executable, read_only_root / "site/main.py"]
    first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert first.stdout == second.stdout == "11\n"
    assert first.stderr.startswith("anyratio is compiling")
    assert first.stderr.count("\n") == 1
    assert second.stderr == ""
    assert len(list_cache_files(read_only_root / "tmp")) == 2


def test_cache_writable_install_uses_pycache(install_root, run_kernel):
    assert "compiling" in run_kernel()
    assert run_kernel() == ""
    assert list_cache_files(install_root) == list_cache_files(install_root / "site") != []


def test_cache_read_only_install_uses_home_directory(install_root, run_kernel):
    (install_root / "site/__pycache__").touch()
    run_kernel()
    assert run_kernel() == ""
    assert (
        list_cache_files(install_root)
        == list_cache_files(install_root / "home/.cache/anyratio")
        != []
    )


def test_cache_numba_cache_dir_takes_precedence(install_root, run_kernel, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(install_root / "not/yet/made"))
    run_kernel()
    assert run_kernel() == ""
    assert list_cache_files(install_root) == list_cache_files(install_root / "not") != []


def test_cache_no_writable_directory_runs_and_warns(read_only_root, run_kernel):
    (read_only_root / f"tmp/anyratio-{os.geteuid()}").touch()
    assert "NUMBA_CACHE_DIR" in run_kernel()


@pytest.mark.parametrize(
    "condition", ["world-writable", "world-writable parent", "symlink", "other owner"]
)
def test_cache_directory_writable_by_others_is_not_loaded(read_only_root, run_kernel, condition):
    run_kernel()
    (directory,) = (read_only_root / "tmp").iterdir()
    if condition == "world-writable":
        directory.chmod(0o1777)
    elif condition == "world-writable parent":
        directory.parent.chmod(0o777)
    elif condition == "symlink":
        directory.symlink_to(directory.rename(read_only_root / "elsewhere"))
    elif os.geteuid() == 0:
        os.chown(directory, 12345, -1)
    else:
        pytest.skip("only root can change a directory's owner")
    assert "compiling" in run_kernel()


def test_cache_changed_constant_source_or_file_recompiles(install_root, run_kernel):
    run_kernel()
    assert "compiling" in run_kernel(factor=3)
    (install_root / "site/loops.py").write_text(MODULE_SOURCE.replace("+ 1", "+ 7"))
    assert "compiling" in run_kernel(factor=3, addend=7)
    for path in list_cache_files(install_root):
        path.write_bytes(path.read_bytes()[:-100])
    assert "compiling" in run_kernel(factor=3, addend=7)
    assert run_kernel(factor=3, addend=7) == ""
    assert len(list_cache_files(install_root)) == 2


def test_numba_is_imported_only_by_jit_module():
    sources = Path(anyratio.__file__).parent.rglob("*.py")
    importers = [
        path.name
        for path in sources
        if any(statement in path.read_text("utf-8") for statement in ("import numba", "from numba"))
    ]
    assert importers == ["jit.py"]
