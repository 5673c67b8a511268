"""Uploads to a real server: the same files as the command, and a cause for every refusal."""

import base64
import io
import json
import re
import socket
from email.message import EmailMessage

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import anyratio
from anyratio.server.responses import build_content_disposition, sanitize_stem
from tests.support.polling import TIMEOUT_SECONDS, wait_until
from tests.support.scenes import encode_sample, load_sample, make_box_mask, make_noise
from tests.support.servers import serving

PHOTO = encode_sample(load_sample("astronaut.png").resize((320, 320)), "JPEG")


@pytest.fixture(scope="module")
def server():
    limits = "--max-upload-mb", 1, "--max-megapixels", 1, "--max-output-megapixels", 2
    with serving(*limits, "--allow-origin", "https://Shop.example/") as running:
        yield running


def fit(server, query, photo=PHOTO, **options):
    return server.client.post(f"/fit?{query}", files={"image": photo}, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"to": "link"},
        {"to": "2:1", "method": "extend", "fill": "#102030", "format": "png"},
        {"to": "200x100", "focus": "0.5,0.9", "quality": "50", "format": "webp"},
        {"to": "1:3", "keep": "20,20,300,200", "max-bytes": "0.3kB"},
        {"to": "120w", "format": "avif"},
        {"to": "1:1", "zoom": "true", "no-alter": "true"},
    ],
)
def test_the_answer_is_the_file_that_the_command_writes(server, command, tmp_path, options):
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    words = [f"--{name}" + f"={value}" * (value != "true") for name, value in options.items()]
    (row,) = command("fit", "a.jpg", *words, "--json").rows
    answer = server.client.post("/fit", params=options, files={"image": ("a.jpg", PHOTO)})
    written, headers = tmp_path / row["output"], answer.headers
    assert answer.content == written.read_bytes()
    assert headers["content-type"] == Image.open(written).get_format_mimetype()
    assert f'filename="{written.name}"' in headers["content-disposition"]
    assert headers["anyratio-method"] == row["method"]
    assert json.loads(f"[{headers['anyratio-box']}]") == row["box"]
    assert float(headers["anyratio-invented"]) == row["invented"]
    assert json.loads(headers["anyratio-review"]) == row["review"]


def test_a_subject_mask_steers_the_crop(server):
    mask = encode_sample(Image.fromarray(make_box_mask((320, 320), (0, 250, 320, 320))), "PNG")
    answer = server.client.post("/fit?to=3:1&method=crop", files={"image": PHOTO, "subject": mask})
    assert answer.content == anyratio.fit(PHOTO, "3:1", "crop", subject=mask).encode()
    assert answer.headers["anyratio-box"].endswith(",320")


def test_hints_do_not_outlive_their_request(server):
    plain = fit(server, "to=3:1&method=crop").content
    assert fit(server, "to=3:1&method=crop&focus=160,310").content != plain
    assert fit(server, "to=3:1&method=crop").content == plain


def test_analysis_matches_the_library(server):
    found = server.client.post("/analyse", files={"image": PHOTO}).json()
    scene = anyratio.analyse(PHOTO)
    assert found["faces"] == [list(face) for face in scene.faces] != []
    assert (tuple(found["size"]), tuple(found["focus"])) == (scene.size, scene.focus)
    subject = base64.b64decode(found["subject"].removeprefix("data:image/png;base64,"))
    assert Image.open(io.BytesIO(subject)).size == scene.proxy_size


@pytest.mark.parametrize(
    ("query", "status", "cause"),
    [
        ("", 422, "to: Field required"),
        ("to=wide-ish", 422, "not a ratio"),
        ("to=1:1&to=2:1", 422, "to: "),
        ("to=1:1&max-bytes=0", 422, "max_bytes"),
        ("to=1:1&max-bytes=" + "9" * 400, 422, "max"),
        ("to=social", 422, "is a set"),
        ("to=1:1&method=magic", 422, "method"),
        ("to=1:1&quality=0", 422, "quality"),
        ("to=1:1&format=exe", 422, "cannot write"),
        ("to=1:1&tolerance=nan", 422, "tolerance"),
        ("to=1:1&focus=900,900", 422, "outside"),
        ("to=1:1&keep=9,9,1,1", 422, "keep"),
        ("to=free&method=extend", 422, "is a crop"),
        ("to=1:2&method=extend&no-alter=1", 422, "forbidden"),
        ("to=1:2&method=extend&no_alter=1", 422, "forbidden"),
        ("to=1:2&noalter=1", 422, "noalter"),
        ("to=1:1&weights=model", 422, "weights"),
        ("to=1:1&subject=mask.png", 422, "subject"),
        ("to=1:1&fill=custom", 422, "only Python"),
        ("to=1:2&fill=+Diffusion", 403, "--allow-diffusion"),
        ("to=1500x1500", 422, "2 megapixels"),
        ("to=1:50&method=extend", 422, "2 megapixels"),
        ("to=200x5000&method=carve", 422, "2 megapixels"),
    ],
)
def test_a_wrong_request_gets_its_cause(server, query, status, cause):
    answer = fit(server, query)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]


def animation(frames):
    first, *others = (Image.new("L", (200, 200), shade) for shade in range(frames))
    return encode_sample(first, "GIF", save_all=True, append_images=others)


@pytest.mark.parametrize(
    ("photo", "status", "cause"),
    [
        (b"", 422, "photo"),
        (b"<html>", 422, "not a JPEG"),
        (PHOTO[:3000], 422, "truncated"),
        (encode_sample(Image.new("1", (1100, 1000)), "PNG"), 413, "1 megapixel"),
        (animation(30), 413, "30 frames"),
        (bytes(1_100_000), 413, "1 MB"),
    ],
    ids=["empty", "text", "cut short", "pixels", "frames", "bytes"],
)
def test_a_bad_upload_gets_its_cause(server, photo, status, cause):
    for path in ("/fit?to=1:1", "/analyse"):
        answer = server.client.post(path, files={"image": photo})
        assert answer.status_code == status
        assert cause in answer.json()["detail"]
    answer = server.client.post("/fit?to=1:1", files={"image": PHOTO, "subject": photo})
    assert answer.status_code == status


def test_every_frame_counts_towards_the_output_limit(server):
    assert fit(server, "to=400x400", animation(10)).status_code == 200
    assert fit(server, "to=500x500", animation(10)).json()["detail"].count("10 frames")


def test_an_upload_of_unstated_length_is_bounded_too(server):
    body = iter(
        [b"--x\r\nContent-Disposition: form-data; name=image; filename=a\r\n\r\n"]
        + 12 * [bytes(10**5)]
    )
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert server.client.post("/analyse", content=body, headers=headers).status_code == 413


def test_a_path_in_place_of_an_upload_is_never_opened(server, tmp_path):
    (tmp_path / "a.jpg").write_bytes(PHOTO)
    answer = server.client.post("/analyse", files={"image": (None, str(tmp_path / "a.jpg"))})
    assert answer.status_code == 422


@given(st.text(st.characters(), max_size=300) | st.sampled_from(['a";x="\r\nb', "..\\..\\c", ".."]))
def test_any_file_name_stays_one_name(name):
    stem = sanitize_stem(name)
    assert not re.search(r'^\.|[/\\:"\r\n\0]', stem)
    assert 0 < len(stem.encode()) < 200
    header = build_content_disposition(f"{stem}.jpg")
    assert header.isascii()
    assert header.isprintable()
    assert header.count('"') == header.count(";") == 2


def test_a_name_in_another_script_comes_back(server):
    answer = fit(server, "to=1:1", ("фото 1.jpg", PHOTO))
    message = EmailMessage()
    message["Content-Disposition"] = "inline;" + answer.headers["content-disposition"].split(";")[2]
    assert message.get_filename() == "фото 1_1x1.jpg"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "localhost.rebound.example"}, 400),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_other_sites_are_turned_away(server, headers, status):
    assert fit(server, "to=1:1", headers=headers).status_code == status


def test_an_allowed_site_may_read_the_verdict(server):
    headers = fit(server, "to=1:1", headers={"Origin": "https://shop.example"}).headers
    assert headers["access-control-allow-origin"] == "https://shop.example"
    assert "Anyratio-Review" in headers["access-control-expose-headers"]


def test_the_docs_need_nothing_from_elsewhere(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.client.get("/docs").text)
    assert len(links) >= 2
    assert all(re.match(r"/\w", link) and server.client.get(link).is_success for link in links)


def test_metrics_count_by_route_and_hold_no_client_text(server):
    before = server.metric("anyratio_requests_total", route="/fit", status="200")
    fit(server, "to=1:1", encode_sample(make_noise((40, 30)), "PNG"))
    server.client.get("/a-secret-name")
    assert server.metric("anyratio_requests_total", route="/fit", status="200") == before + 1
    assert "a-secret-name" not in server.client.get("/metrics").text


def test_a_busy_port_is_explained(server, command):
    done = command("serve", "--port", httpx.URL(server.url).port)
    assert (done.returncode, "cannot listen" in done.stderr) == (1, True)


def begun_upload(server):
    """A connection whose request the server has admitted, and the body that it waits for."""
    request = server.client.build_request("POST", "/fit?to=2:1", files={"image": PHOTO})
    lines = ["POST /fit?to=2:1 HTTP/1.1", "Expect: 100-continue"]
    lines += [f"{name}: {value}" for name, value in request.headers.items()]
    connection = socket.create_connection((request.url.host, request.url.port), TIMEOUT_SECONDS)
    stream = connection.makefile("rwb")
    stream.write("\r\n".join([*lines, "\r\n"]).encode())
    stream.flush()
    assert stream.readline() + stream.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
    return stream, request.read()


def test_sigterm_lets_requests_finish():
    with serving("--workers", 1, "--queue", 0) as server:
        stream, body = begun_upload(server)
        refused = fit(server, "to=1:1")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        server.process.terminate()

        def closed():
            try:
                server.client.get("/health")
            except httpx.TransportError:
                return True

        wait_until(closed)
        stream.write(body)
        stream.flush()
        assert stream.read().endswith(anyratio.fit(PHOTO, "2:1").encode())
        assert server.process.wait(TIMEOUT_SECONDS) == 0


def test_a_stalled_upload_is_cut_off():
    with serving("--timeout", 0.2) as server:
        stream, _ = begun_upload(server)
        assert stream.read().startswith(b"HTTP/1.1 408")
