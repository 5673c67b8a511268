"""Where compiled kernels are kept. Root ignores permissions, so files block the folders here."""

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

MODULE = """
from anyratio.runtime.jit import jit_kernel

@jit_kernel
def inner(x):
    return x * FACTOR

@jit_kernel
def scale(x):
    return inner(x) + 1
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """A module of kernels, with a home and a temporary folder of its own."""
    for name in ("site", "home", "tmp"):
        (tmp_path / name).mkdir(0o755)
    (tmp_path / "site/loops.py").write_text(MODULE)
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path


@pytest.fixture
def locked(install):
    (install / "site/__pycache__").touch()
    (install / "home/.cache").touch()
    return install


@pytest.fixture
def run(install, caplog):
    """Load the module afresh, check its answer, and return what was logged."""

    def run(factor=2, addend=1):
        jit._announce.cache_clear()
        jit._lament.cache_clear()
        caplog.clear()
        module = runpy.run_path(str(install / "site/loops.py"), {"FACTOR": factor})
        assert module["scale"](5) == 5 * factor + addend
        return " ".join(caplog.messages)

    return run


def kept(folder):
    return list(folder.rglob("*.kernel"))


def test_a_locked_down_install_says_one_line_and_compiles_once(locked):
    (locked / "site/main.py").write_text(f"FACTOR = 2\n{MODULE}\nprint(scale(5))")
    command = [sys.executable, locked / "site/main.py"]
    first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert first.stdout == second.stdout == "11\n"
    assert first.stderr.startswith("anyratio is compiling")
    assert first.stderr.count("\n") == 1
    assert second.stderr == ""
    assert len(kept(locked / "tmp")) == 2


def test_a_writable_install_keeps_its_own_kernels(install, run):
    assert "compiling" in run()
    assert run() == ""
    assert kept(install) == kept(install / "site") != []


def test_a_read_only_install_uses_the_home_folder(install, run):
    (install / "site/__pycache__").touch()
    run()
    assert run() == ""
    assert kept(install) == kept(install / "home/.cache/anyratio") != []


def test_a_chosen_folder_comes_first(install, run, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(install / "not/yet/made"))
    run()
    assert run() == ""
    assert kept(install) == kept(install / "not") != []


def test_with_nowhere_to_write_it_works_and_says_what_to_do(locked, run):
    (locked / f"tmp/anyratio-{os.geteuid()}").touch()
    assert "NUMBA_CACHE_DIR" in run()


@pytest.mark.parametrize("flaw", ["open", "open parent", "link", "stranger's"])
def test_code_that_another_user_could_have_planted_is_not_loaded(locked, run, flaw):
    run()
    (folder,) = (locked / "tmp").iterdir()
    if flaw == "open":
        folder.chmod(0o1777)
    elif flaw == "open parent":
        folder.parent.chmod(0o777)
    elif flaw == "link":
        folder.symlink_to(folder.rename(locked / "elsewhere"))
    elif os.geteuid() == 0:
        os.chown(folder, 12345, -1)
    else:
        pytest.skip("only root can give a folder away")
    assert "compiling" in run()


def test_changed_constants_changed_source_and_damage_each_compile_again(install, run):
    run()
    assert "compiling" in run(factor=3)
    (install / "site/loops.py").write_text(MODULE.replace("+ 1", "+ 7"))
    assert "compiling" in run(factor=3, addend=7)
    for path in kept(install):
        path.write_bytes(path.read_bytes()[:-100])
    assert "compiling" in run(factor=3, addend=7)
    assert run(factor=3, addend=7) == ""
    assert len(kept(install)) == 2


def test_every_kernel_goes_through_the_decorator():
    sources = Path(anyratio.__file__).parent.rglob("*.py")
    users = [
        path.name
        for path in sources
        if any(words in path.read_text("utf-8") for words in ("import numba", "from numba"))
    ]
    assert users == ["jit.py"]
