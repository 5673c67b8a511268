"""Install as users do, into new environments outside the checkout, and do the job from there."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pillow_heif
import pytest
from PIL import Image

from tests.support.paths import ROOT
from tests.support.scenes import load_sample

pytestmark = pytest.mark.skipif(not shutil.which("uv"), reason="`make test` installs uv")


def run(*words, cwd=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def succeed(*words, cwd=ROOT):
    done = run(*words, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed("uv", "build", "--python", sys.executable, "--out-dir", folder)
    return {"wheel": next(folder.glob("*.whl")), "sdist": next(folder.glob("*.tar.gz"))}


@pytest.fixture
def install(tmp_path):
    """Install a requirement, check the main job, and give back the environment's Python."""
    python = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin") / "python"

    def with_requirement(requirement, *options, method="crop"):
        succeed("uv", "venv", "--python", sys.executable, tmp_path / "env")
        succeed("uv", "pip", "install", "--python", python, *options, requirement)
        load_sample("astronaut.png").save(tmp_path / "photo.jpg")
        fit = "fit", "photo.jpg", "--to", "1:2", "--method", method, "--json"
        row = json.loads(succeed(python.with_name("anyratio"), *fit, cwd=tmp_path))
        assert row["box"][0] < 178 and row["box"][2] > 274  # her face
        width, height = Image.open(tmp_path / row["output"]).size
        assert height == 2 * width
        return python

    yield with_requirement
    shutil.rmtree(tmp_path / "env", ignore_errors=True)


def test_the_wheel_is_whole_and_small(built):
    with zipfile.ZipFile(built["wheel"]) as wheel:
        sizes = {item.filename: item.file_size for item in wheel.infolist()}
    files = (ROOT / "src").rglob("*")
    shipped = [file for file in files if file.is_file() and "__pycache__" not in file.parts]
    assert {file.relative_to(ROOT / "src").as_posix() for file in shipped} <= set(sizes)
    assert "anyratio/py.typed" in sizes
    assert sum(size for name, size in sizes.items() if "/weights/" in name) < 25e6


def test_the_wheel_alone_names_each_missing_extra(built, install, tmp_path):
    command = install(built["wheel"]).with_name("anyratio")
    assert succeed(command, "--version").startswith("anyratio 0.")
    pillow_heif.from_pillow(load_sample("coffee.png").reduce(8)).save(tmp_path / "a.heic")
    fit = "fit", "photo.jpg", "--to", "3:1"
    calls = {
        "heic": ("fit", "a.heic", "--to", "1:1"),
        "server": ("serve",),
        "diffusion": (*fit, "--method", "extend", "--fill", "diffusion"),
        "ray": (*fit, "--ray", "auto"),
        "s3": (*fit, "-o", "s3://bucket/out"),
        "lab": ("lab", "export-subject", ".", "--photos", ".", "-o", "out"),
    }
    for extra, words in calls.items():
        done = run(command, *words, cwd=tmp_path)
        assert done.returncode == 1 and f'pip install ".[{extra}]"' in done.stderr, done.stderr


def test_the_sdist(built, install):
    install(built["sdist"])


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a clone")
def test_a_git_url(install):
    install(f"anyratio @ git+{ROOT.as_uri()}")


PARTS = {
    "heic": "import pillow_heif; pillow_heif.HeifImageFile",
    "server": "import anyratio.server.app, anyratio.server.listen",
    "s3": "import anyratio.batch.s3, pyarrow.fs",
    "ray": "import anyratio.batch.executors.ray, ray.data",
    "diffusion": "from diffusers import StableDiffusionControlNetInpaintPipeline as p; p.__call__",
    "lab": "import anyratio.lab.perception.export, anyratio.lab.cropper.export, transformers",
}


@pytest.mark.parametrize("extra", PARTS)
def test_each_extra_brings_all_that_it_needs(built, install, tmp_path, extra):
    python = install(f"anyratio[{extra}] @ {built['wheel'].as_uri()}")
    succeed(python, "-c", PARTS[extra], cwd=tmp_path)


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the oldest have no wheels for this Python")
def test_the_oldest_dependencies_that_we_claim(install, tmp_path):
    extras = "heic", "server", "s3"
    # uv counts a dependency as direct only in an editable or a listed project.
    options = "--resolution", "lowest-direct", "--editable"
    python = install(f".[{','.join(extras)}]", *options, method="extend")
    succeed(python, "-c", "\n".join(PARTS[extra] for extra in extras), cwd=tmp_path)
    assert succeed(python, "-c", "import numpy; print(numpy.__version__)").startswith("2.0.")
