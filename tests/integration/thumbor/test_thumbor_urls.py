"""The same URLs, sent to a real thumbor and to anyratio, give the same images."""

import io
import subprocess

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from anyratio.server.app import create_app
from anyratio.server.config import ServerConfig
from tests.integration.thumbor.test_thumbor import THUMBOR_PATH
from tests.support.scenes import load_sample
from tests.support.servers import start_thumbor

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not THUMBOR_PATH.exists(), reason="`make test` installs thumbor"),
]

MAX_MEAN_ERROR = 1.0  # 8-bit levels
OPERATIONS = [
    "0x0", "100x100", "101x37", "37x101", "100x0", "0x77", "x50", "origx50", "900x700", "-100x80",
    "100x-80", "-0x-0", "150x101", "100x100/left", "100x100/right/bottom", "200x40/top",
    "200x40/center/middle", "20x30:150x120", "20x30:150x120/50x50/right", "20x30:999x999/0x60",
    "90x90:10x10/50x50", "fit-in/100x100", "fit-in/900x900", "fit-in/77x0", "fit-in/0x900",
    "full-fit-in/100x100", "full-fit-in/500x500", "adaptive-fit-in/60x120",
    "adaptive-full-fit-in/60x120", "20x30:150x120/fit-in/-64x64",
    "fit-in/100x100/filters:fill(red)", "fit-in/400x401/filters:fill(0a0b0c)",
    "fit-in/100x0/filters:fill(white)", "full-fit-in/100x100/filters:fill(white)",
    "fit-in/100x100/filters:fill(transparent)", "fit-in/100x100/filters:fill(blue,true)",
    "fit-in/700x500/filters:upscale()", "fit-in/700x500/filters:upscale():fill(red)",
    "900x100/filters:no_upscale()", "100x100/filters:focal(10x20:40x60)",
    "100x50/filters:rotate(90)", "100x50/filters:rotate(-180):strip_exif():strip_icc()",
    "100x50/filters:grayscale()", "filters:background_color(green)",
]  # fmt: skip


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("photos")
    load_sample("coffee.png").resize((301, 200)).save(directory / "wide.png")
    tall = load_sample("astronaut.png").resize((173, 260))
    tall.putalpha(Image.linear_gradient("L").resize(tall.size).point(lambda x: 100 + x // 2))
    tall.save(directory / "tall.png")
    return directory


@pytest.fixture(scope="module")
def clients(directory):
    app = create_app(ServerConfig(folder=directory, thumbor=True))
    with (
        start_thumbor(THUMBOR_PATH, directory) as reference,
        TestClient(app, base_url="http://localhost") as client,
    ):
        yield reference, client


@pytest.mark.parametrize("name", ["wide.png", "tall.png"])
@pytest.mark.parametrize("operations", OPERATIONS)
def test_url_matches_thumbor_in_size_and_pixels(clients, operations, name):
    responses = (
        client.get(f"/unsafe/{operations}/{name}").raise_for_status() for client in clients
    )
    expected, actual = (Image.open(io.BytesIO(x.content)).convert("RGBA") for x in responses)
    assert actual.size == expected.size
    pixels = [np.asarray(image.convert("RGBa"), float) for image in (actual, expected)]
    assert np.abs(pixels[0] - pixels[1]).mean() < MAX_MEAN_ERROR


def test_url_signed_by_client_library_is_accepted(directory):
    key = "a key of some length"
    program = (
        f"from libthumbor import CryptoURL; print(CryptoURL({key!r}).generate(width=90, height=40, "
        "smart=True, filters=['format(webp)', 'quality(70)'], image_url='wide.png'))"
    )
    url = subprocess.check_output(
        [THUMBOR_PATH.with_name("python"), "-c", program], text=True
    ).strip()
    app = create_app(ServerConfig(folder=directory, thumbor=True, signing_key=key))
    with TestClient(app, base_url="http://localhost") as client:
        image = Image.open(io.BytesIO(client.get(url).raise_for_status().content))
    assert (image.format, image.size) == ("WEBP", (90, 40))
