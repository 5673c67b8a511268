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
def corrected(tmp_path):
    def save(sidecar):
        (photo := tmp_path / "a.png").write_bytes(PHOTO)
        (tmp_path / "a.png.anyratio.json").write_text(json.dumps(sidecar))
        return photo

    return save


@pytest.fixture(scope="module")
def client():
    with TestClient(create_app(), base_url="http://localhost") as running:
        yield running


def test_a_box_holds_for_its_own_target_however_that_is_spelt(corrected):
    box = {"box": [10, 20, 70, 80]}
    photo = corrected({"focus": [300, 50], "targets": {"1 / 1": box, "Square": box, "40X40": box}})
    for target in ("1:1", "square", "40x40"):
        assert anyratio.make_plan(photo, target).box == (10, 20, 70, 80)
    assert anyratio.make_plan(photo, "1:1", alter=False).box == (10, 20, 70, 80)
    assert anyratio.make_plan(photo, "50x50").box == (200, 0, 300, 100)
    assert anyratio.make_plan(photo, "1:1", "extend").box == (0, 0, 300, 100)


def test_a_targets_method_and_fill_outrank_the_photos_but_not_the_runs(corrected):
    photo = corrected({"method": "crop", "targets": {"1:1": {"method": "Extend", "fill": "Red"}}})
    assert anyratio.fit(photo, "1:1").image.getpixel((0, 0)) == (255, 0, 0)
    assert anyratio.fit(photo, "1:1", fill="blue").image.getpixel((0, 0)) == (0, 0, 255)
    assert anyratio.make_plan(photo, "2:1").method == "crop"
    assert anyratio.make_plan(photo, "1:1", alter=False).method == "crop"


@pytest.mark.parametrize(
    ("targets", "cause"),
    [
        ({"1:1": {"bocks": []}}, "targets.1:1: unknown key 'bocks'"),
        ({"1:1": [0, 0, 9, 9]}, "expected a table of box"),
        ({"1:0": {}}, "a side of zero"),
        ({"1:1": {"fill": "diffusion"}}, "only be chosen for a whole run"),
        ({"1:1": {"box": [0, 0, 9, 9], "method": "carve"}}, "a box is a crop"),
        ({"1:1": {"box": [0, 0, 9]}}, "takes 4 numbers"),
    ],
)
def test_a_bad_choice_gives_its_cause(corrected, targets, cause):
    with pytest.raises(UsageError, match=cause):
        anyratio.analyse(corrected({"targets": targets}))


def test_a_long_manifest_is_read_once_and_again_when_it_changes(corrected, monkeypatch):
    photo, reads, read_bytes = corrected({}), [], Path.read_bytes
    monkeypatch.setattr(
        Path, "read_bytes", lambda path: reads.append(path.name) or read_bytes(path)
    )
    others = {f"{number}.jpg": {"focus": [1, 2]} for number in range(5000)}
    for x in (5, 50):
        manifest = {"photos": {**others, "A.PNG": {"focus": [x, 9]}}}
        photo.with_name("anyratio.json").write_text(json.dumps(manifest))
        assert [anyratio.analyse(photo).focus for _ in range(2)] == [(x, 9)] * 2
    assert reads.count("anyratio.json") == 2


def ask(client, path, corrections, to="1:1", photo=PHOTO, **files):
    data = {"to": to, "corrections": json.dumps(corrections)}
    return client.post(f"/editor/{path}", data=data, files={"image": photo, **files})


def without_boundaries(answer):
    return re.sub(rb"--[0-9a-f]{32}", b"", answer.content)


@pytest.mark.parametrize("path", ["preview", "details", "files"])
def test_a_client_cannot_name_a_path_or_a_costly_painter(client, tmp_path, path):
    Image.fromarray(make_box_mask((300, 100), (0, 0, 9, 9))).save(mask := tmp_path / "a.mask.png")
    named, unnamed = (ask(client, path, sent) for sent in ({"subject": str(mask)}, {}))
    assert named.status_code == 200
    assert without_boundaries(named) == without_boundaries(unnamed)
    refused = ask(client, path, {"targets": {"1:1": {"method": "extend", "fill": "diffusion"}}})
    assert (refused.status_code, "diffusion" in refused.json()["detail"]) == (422, True)


@pytest.mark.parametrize(
    ("sent", "status", "cause"),
    [
        ({"corrections": [1]}, 422, "must hold a JSON object"),
        ({"corrections": {"version": "1"}}, 422, "version must be"),
        ({"corrections": {"focus": [1e999, {}]}}, 422, "focus takes 2 numbers"),
        ({"corrections": {"keep": [[0, 0, 5, 5]] * 1001}}, 413, "1000 keep boxes"),
        ({"corrections": {}, "mask": b"hello"}, 422, "subject"),
        ({"corrections": {}, "to": "social"}, 422, "is a set"),
        ({"corrections": {}, "to": "60000x60000"}, 422, "limit"),
    ],
)
def test_a_bad_request_gives_its_cause(client, sent, status, cause):
    answer = ask(client, "preview", **sent)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


@pytest.mark.parametrize("method", ["extend", "retarget", "carve"])
def test_a_preview_shows_what_is_downloaded(client, method):
    photo = encode_sample(load_sample("rocket.jpg").resize((2100, 1400)), "JPEG")
    sent = {"targets": {"200x200": {"method": method, "fill": "blur"}}}
    row = ask(client, "preview", sent, "200x200", photo).json()
    shown = Image.open(io.BytesIO(base64.b64decode(row["picture"].partition(",")[2])))
    result = anyratio.fit(photo, "200x200", method, fill="blur")
    assert (row["method"], tuple(row["box"])) == (result.plan.method, result.plan.box)
    # Reduced, to see past the preview's JPEG.
    assert np.abs(np.asarray(shown.reduce(4), int) - result.image.reduce(4)).mean() < 1.5


def test_the_page_is_served_whole_under_a_strict_policy(client):
    policy = client.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert (
        client.get("/editor/static/main.js").headers["content-type"].startswith("text/javascript")
    )
    assert client.get("/editor/static/..%2Fpage.py").status_code == 404
