"""Per-target corrections, and the editor's endpoints without a browser."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import anyratio
from anyratio import UsageError
from anyratio.server.app import create_app
from tests.support.scenes import encode_sample, load_sample, make_box_mask, make_noise

PHOTO = encode_sample(make_noise((300, 100)), "PNG")


@pytest.fixture
def save_photo(tmp_path):
    def save(sidecar):
        (photo := tmp_path / "a.png").write_bytes(PHOTO)
        (tmp_path / "a.png.anyratio.json").write_text(json.dumps(sidecar))
        return photo

    return save


@pytest.fixture(scope="module")
def client():
    with TestClient(create_app(), base_url="http://localhost") as running:
        yield running


def test_target_box_applies_to_any_spelling_and_same_ratio(save_photo):
    box = {"box": [10, 20, 70, 80]}
    photo = save_photo({"focus": [300, 50], "targets": {"1 / 1": box, "Square": box, "40X40": box}})
    for target in ("1:1", "square", "40x40"):
        assert anyratio.make_plan(photo, target).box == (10, 20, 70, 80)
    assert anyratio.make_plan(photo, "1:1", alter=False).box == (10, 20, 70, 80)
    assert anyratio.make_plan(photo, "50x50px").box == (10, 20, 70, 80)
    assert anyratio.make_plan(photo, "2:1").box == (100, 0, 300, 100)
    assert anyratio.make_plan(photo, "1:1", "extend").box == (0, 0, 300, 100)


def test_target_method_and_fill_outrank_photo_but_not_run(save_photo):
    photo = save_photo({"method": "crop", "targets": {"1:1": {"method": "Extend", "fill": "Red"}}})
    assert anyratio.fit(photo, "1:1").image.getpixel((0, 0)) == (255, 0, 0)
    assert anyratio.fit(photo, "1:1", fill="blue").image.getpixel((0, 0)) == (0, 0, 255)
    assert anyratio.make_plan(photo, "2:1").method == "crop"
    assert anyratio.make_plan(photo, "1:1", alter=False).method == "crop"


@pytest.mark.parametrize(
    ("targets", "expected_message"),
    [
        ({"1:1": {"bocks": []}}, "targets.1:1: unknown key 'bocks'"),
        ({"1:1": [0, 0, 9, 9]}, "expected a table of box"),
        ({"1:0": {}}, "a side of zero"),
        ({"1:1": {"fill": "diffusion"}}, "only be chosen for a whole run"),
        ({"1:1": {"box": [0, 0, 9, 9], "method": "carve"}}, "a box is a crop"),
        ({"1:1": {"box": [0, 0, 9]}}, "takes 4 numbers"),
    ],
)
def test_target_override_invalid_raises_with_cause(save_photo, targets, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        anyratio.analyse(save_photo({"targets": targets}))


def test_manifest_large_is_cached_until_changed(save_photo, monkeypatch):
    photo, reads, read_bytes = save_photo({}), [], Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: reads.append(path.name) or read_bytes(path)
    )
    others = {f"{number}.jpg": {"focus": [1, 2]} for number in range(5000)}
    for x in (5, 50):
        manifest = {"photos": {**others, "A.PNG": {"focus": [x, 9]}}}
        photo.with_name("anyratio.json").write_text(json.dumps(manifest))
        assert [anyratio.analyse(photo).focus for _ in range(2)] == [(x, 9)] * 2
    assert reads.count("anyratio.json") == 2


def post_edit(client, path, corrections, to="1:1", photo=PHOTO, **files):
    data = {"to": to, "corrections": json.dumps(corrections)}
    return client.post(f"/editor/{path}", data=data, files={"image": photo, **files})


def strip_boundaries(response):
    return re.sub(rb"--[0-9a-f]{32}", b"", response.content)


@pytest.mark.parametrize("path", ["preview", "details", "files"])
def test_endpoints_ignore_mask_path_and_reject_diffusion(client, tmp_path, path):
    Image.fromarray(make_box_mask((300, 100), (0, 0, 9, 9))).save(mask := tmp_path / "a.mask.png")
    with_path, without_path = (
        post_edit(client, path, fields) for fields in ({"subject": str(mask)}, {})
    )
    assert with_path.status_code == 200
    assert strip_boundaries(with_path) == strip_boundaries(without_path)
    rejected = post_edit(
        client, path, {"targets": {"1:1": {"method": "extend", "fill": "diffusion"}}}
    )
    assert (rejected.status_code, "diffusion" in rejected.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("fields", "expected_status", "expected_message"),
    [
        ({"corrections": [1]}, 422, "must hold a JSON object"),
        ({"corrections": {"version": "1"}}, 422, "version must be"),
        ({"corrections": {"focus": [1e999, {}]}}, 422, "focus takes 2 numbers"),
        ({"corrections": {"keep": [[0, 0, 5, 5]] * 1001}}, 422, "at most 1000 boxes"),
        ({"corrections": {}, "mask": b"hello"}, 422, "subject"),
        ({"corrections": {}, "to": "social"}, 422, "got a set"),
        ({"corrections": {}, "to": "60000x60000"}, 422, "limit"),
    ],
)
def test_preview_invalid_request_returns_cause(client, fields, expected_status, expected_message):
    response = post_edit(client, "preview", **fields)
    assert (response.status_code, expected_message in response.json()["detail"]) == (
        expected_status,
        True,
    )


@pytest.mark.parametrize("method", ["extend", "retarget", "carve"])
def test_preview_image_matches_download(client, method):
    photo = encode_sample(load_sample("rocket.jpg").resize((2100, 1400)), "JPEG")
    fields = {"targets": {"200x200": {"method": method, "fill": "blur"}}}
    row = post_edit(client, "preview", fields, "200x200", photo).json()
    preview = Image.open(io.BytesIO(base64.b64decode(row["image"].partition(",")[2])))
    result = anyratio.fit(photo, "200x200", method, fill="blur")
    assert (row["method"], tuple(row["box"])) == (result.plan.method, result.plan.box)
    # Downscaled, to suppress the preview's JPEG artifacts.
    assert np.abs(np.asarray(preview.reduce(4), int) - result.image.reduce(4)).mean() < 1.5


def test_open_corrections_with_source_size_are_rescaled(client):
    sidecar = {"source_size": [150, 50], "focus": [140, 25], "keep": [[10, 10, 30, 40]]}
    files = {"image": PHOTO, "correction_files": ("a.png.anyratio.json", json.dumps(sidecar))}
    response = client.post("/editor/open", data={"name": "a.png"}, files=files)
    assert response.json()["corrections"] == {"focus": [280, 50], "keep": [[20, 20, 60, 80]]}


def test_preview_animation_has_same_limit_as_download(client):
    first, *others = (Image.new("L", (48, 27), shade) for shade in range(130))
    for frame_count, expected_status in ((60, 200), (130, 422)):
        gif = encode_sample(first, "GIF", save_all=True, append_images=others[: frame_count - 1])
        assert post_edit(client, "preview", {}, "story", gif).status_code == expected_status
    assert post_edit(client, "files", {}, "story", gif).status_code == 422


def test_static_files_have_strict_content_security_policy(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert (
        client.get("/editor/static/main.js").headers["content-type"].startswith("text/javascript")
    )
    assert client.get("/editor/static/..%2Fpage.py").status_code == 404
