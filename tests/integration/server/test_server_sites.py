"""Format negotiation, <picture> markup, and access to thumbor URLs."""

import base64
import hmac
import html
import io
import re

import pytest
from fastapi.testclient import TestClient
from PIL import Image

from anyratio.server.app import create_app
from anyratio.server.config import ServerConfig
from tests.support.scenes import load_sample

KEY, TOKEN = "a key of some length", "a token of some length"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    for name in ("a b.jpg", "a.webp"):
        load_sample("coffee.png").resize((300, 200)).save(directory / name)
    (directory / "a.webp.anyratio.json").write_text('{"focus": [290, 100]}')
    return directory


def make_client(directory, **options):
    app = create_app(ServerConfig(folder=directory, thumbor=True, **options))
    return TestClient(app, base_url="http://localhost")


@pytest.fixture(scope="module")
def client(directory):
    with make_client(directory, max_output_megapixels=1) as client:
        yield client


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("image/avif,image/webp,*/*;q=0.8", "image/avif"),
        ("image/avif; q=0, IMAGE/WEBP;q=0.5", "image/webp"),
        ("image/*,*/*", "image/jpeg"),
    ],
)
def test_auto_format_follows_accept_and_varies(client, directory, accept, expected):
    query, headers = "?to=120x120&format=auto&dpr=1.5", {"Accept": accept}
    response = client.get("/renditions/a.webp" + query, headers=headers)
    files = {"image": (directory / "a.webp").read_bytes()}
    upload = client.post("/fit" + query, headers=headers, files=files)
    headers["If-None-Match"] = response.headers["ETag"]
    cached = client.get("/renditions/a.webp" + query, headers=headers)
    assert [x.headers["Content-Type"] for x in (response, upload)] == [expected] * 2
    assert [x.headers["Vary"] for x in (response, upload, cached)] == ["Accept"] * 3
    assert (cached.status_code, Image.open(io.BytesIO(response.content)).size) == (304, (180, 180))


def test_picture_urls_are_signed_and_have_true_widths(directory):
    query = {"to": ["2:1@100w,400w,800w", "30x40px"], "media": "3:4=print", "alt": "<b>"}
    with make_client(directory, token=TOKEN, signing_key=KEY) as client:
        assert client.get("/picture/a b.jpg", params=query).status_code == 401
        headers = {"Authorization": f"Bearer {TOKEN}"}
        markup = client.get("/picture/a b.jpg", params=query, headers=headers).text
        candidates = re.findall(r"(/renditions/\S+) (\d+)w", html.unescape(markup))
        widths = [Image.open(io.BytesIO(client.get(url).content)).width for url, _ in candidates]
    assert widths == [int(width) for _, width in candidates] == [30, 30, 100, 300, 100, 300]
    assert 'alt="&lt;b&gt;"' in markup


def test_thumbor_smart_applies_corrections(client):
    smart, plain = (client.get(f"/unsafe/50x50/{x}a.webp").headers for x in ("smart/", ""))
    assert (smart["Anyratio-Box"], plain["Anyratio-Box"]) == ("100,0,300,200", "50,0,250,200")
    assert "Anyratio-Subject-Kept" not in plain
    inside_crop = client.get("/unsafe/100x50:300x150/50x50/smart/a.webp")
    assert inside_crop.headers["Anyratio-Box"] == "200,50,300,150"


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("filters:quality(80):blur(7)/a.webp", 422, "'blur' is not supported"),
        ("filters:watermark(b/c.png,0,0,50)/a.webp", 422, "'watermark' is not supported"),
        ("filters:fill(auto)/a.webp", 422, "fill(auto)"),
        ("filters:fill(whiet)/a.webp", 422, "whiet"),
        ("filters:rotate(45)/a.webp", 422, "rotate(45)"),
        ("filters:quality(0)/a.webp", 422, "quality"),
        ("filters:format(bmp)/a.webp", 422, "bmp"),
        ("trim/a.webp", 422, "'trim'"),
        ("2000x2000/a.webp", 422, "limit"),
        ("fit-in/9000x9000/filters:fill(red)/a.webp", 422, "limit"),
        ("50x50/missing.jpg", 404, "missing.jpg"),
        ("50x50/%2e%2e/a.webp", 404, "no photo"),
    ],
)
def test_thumbor_invalid_url_names_cause(client, path, status, cause):
    response = client.get("/unsafe/" + path)
    assert (response.status_code, cause in response.json()["detail"]) == (status, True)


def test_thumbor_signature_opens_only_its_url(directory):
    payload = "50x50/a%20b.jpg"
    digest = hmac.digest(KEY.encode(), payload.encode(), "sha1")
    signature = base64.urlsafe_b64encode(digest).decode()
    expected = {
        f"/{signature}/{payload}": 200,
        f"/{signature[:-1]}%3D/{payload}": 200,
        f"/{signature}/51x50/a%20b.jpg": 403,
        f"/unsafe/{payload}": 403,
    }
    with make_client(directory, signing_key=KEY) as client:
        assert {url: client.get(url).status_code for url in expected} == expected
    with make_client(directory, token=TOKEN) as client:
        assert client.get(f"/unsafe/{payload}").status_code == 401
