"""Loading a directory of exported weights."""

import json
import shutil

import pytest

from anyratio import ModelError, OnnxCropper, OnnxFinder
from anyratio.perception.models import WEIGHTS_DIRECTORY


@pytest.mark.parametrize(("load", "name"), [(OnnxFinder, "subject"), (OnnxCropper, "cropper")])
@pytest.mark.parametrize(
    "damage", [b"", b'{"version": 1', b"[]", b"\xff\x00", {"version": 99}, {"side": "x"}, "sha256"]
)
def test_load_corrupt_description_raises_model_error(tmp_path, load, name, damage):
    """``damage`` is the file's content, changed values, or a key to delete."""
    path = shutil.copytree(WEIGHTS_DIRECTORY / name, tmp_path / name) / "model.json"
    description = json.loads(path.read_text())
    if isinstance(damage, str):
        del description[damage]
    elif isinstance(damage, dict):
        description |= damage
    path.write_bytes(damage if isinstance(damage, bytes) else json.dumps(description).encode())
    with pytest.raises(ModelError, match=r"model\.json"):
        load(path.parent)
