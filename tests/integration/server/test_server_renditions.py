"""Renditions of a folder: what they honour, what they cache, and who may see them."""

import json
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest
from PIL import Image

import anyratio
from anyratio.server import ServerConfig, rendition_url
from tests.support.scenes import encode_sample, load_sample, make_box_mask
from tests.support.servers import serving

PHOTO = encode_sample(load_sample("astronaut.png").resize((320, 320)), "JPEG")
TOKEN, KEY = "a token of some length", "a key of some length"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site") / "photos"
    (folder / ".hidden").mkdir(parents=True)
    for path in ("a.jpg", "../outside.jpg", "../photos-too.jpg", ".hidden/a.jpg"):
        (folder / path).write_bytes(PHOTO)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving("--folder", folder) as running:
        yield running


@pytest.fixture
def photo(folder, request):
    """A photo in a subfolder of its own, which no cache has seen."""
    path = folder / request.node.name / "ünï #1.jpg"
    path.parent.mkdir()
    path.write_bytes(PHOTO)
    return path


def get(server, photo, to="3:1", headers=None, **parameters):
    url = rendition_url(f"{photo.parent.name}/{photo.name}", to, **parameters)
    return server.client.get(url, headers=headers)


def correct(photo, **corrections):
    photo.with_name(photo.name + ".anyratio.json").write_text(json.dumps(corrections))


def test_many_sizes_at_once_share_one_analysis(server, photo):
    sizes = [f"{100 + 10 * step}x100" for step in range(8)]
    before = server.metric("anyratio_analyses_total")
    with ThreadPoolExecutor(len(sizes)) as pool:
        answers = list(pool.map(lambda size: get(server, photo, size).content, sizes))
    assert server.metric("anyratio_analyses_total") == before + 1
    assert answers == [anyratio.fit(photo, size, alter=False).encode() for size in sizes]


def test_a_rendition_is_made_once_and_revalidates(server, photo):
    first = get(server, photo)
    made, etag = server.metric("anyratio_results_total"), first.headers["etag"]
    assert get(server, photo, v=2).content == first.content
    again = get(server, photo, headers={"If-None-Match": f'"other", W/{etag}'})
    assert (again.status_code, again.content, again.headers["etag"]) == (304, b"", etag)
    assert server.client.head(first.url).headers["content-length"] == str(len(first.content))
    assert server.metric("anyratio_results_total") == made


@pytest.mark.parametrize(
    "change",
    [
        {"quality": 50},
        {"format": "png"},
        {"focus": "9,300"},
        {"keep": "0,250,99,320"},
        {"max_bytes": 4000},
    ],
)
def test_every_parameter_is_part_of_the_key(server, photo, change):
    assert get(server, photo).content != get(server, photo, **change).raise_for_status().content


def test_a_replaced_photo_shows_even_with_its_size_and_time_kept(server, photo):
    other = encode_sample(load_sample("coffee.png").resize((120, 80)), "JPEG").ljust(
        len(PHOTO), b"\0"
    )
    first, stamp = get(server, photo), photo.stat().st_mtime_ns
    photo.write_bytes(other)
    os.utime(photo, ns=(stamp, stamp))
    second = get(server, photo, headers={"If-None-Match": first.headers["etag"]})
    assert second.content == anyratio.fit(other, "3:1", alter=False).encode()
    photo.unlink()
    assert get(server, photo).status_code == 404


def test_corrections_show_as_soon_as_they_are_saved(server, photo):
    def bottom():
        return int(get(server, photo).headers["anyratio-box"].split(",")[3])

    assert bottom() < 200
    manifest = {"photos": {photo.name: {"focus": [160, 319]}}}
    photo.with_name("anyratio.json").write_text(json.dumps(manifest))
    assert bottom() == 320
    photo.with_name("anyratio.json").unlink()
    correct(photo, subject="a.mask.png")
    for box, wanted in (((0, 260, 320, 320), 320), ((0, 0, 320, 60), 107)):
        Image.fromarray(make_box_mask((320, 320), box)).save(photo.with_name("a.mask.png"))
        assert bottom() == pytest.approx(wanted, abs=8)
    correct(photo, targets={"3:1": {"box": [30, 100, 300, 190]}})
    assert get(server, photo).headers["anyratio-box"] == "30,100,300,190"


def test_nothing_alters_a_rendition_unless_the_operator_allows_it(server, folder, photo):
    correct(photo, method="extend", keep=[[0, 0, 320, 320]])
    headers = get(server, photo).headers
    assert (headers["anyratio-method"], headers["anyratio-invented"]) == ("crop", "0")
    assert "keep box cut" in json.loads(headers["anyratio-review"])
    for asked in ({"method": "extend"}, {"method": "carve"}, {"whole": "true"}):
        assert get(server, photo, **asked).status_code == 403
    with serving("--folder", folder, "--alter-renditions") as allowing:
        assert get(allowing, photo, fill="white").headers["anyratio-method"] == "extend"
        assert get(allowing, photo, no_alter="true").headers["anyratio-method"] == "crop"


def test_no_path_leaves_the_folder(server, folder):
    (folder / "link.jpg").symlink_to(folder.parent / "outside.jpg")
    (folder / "near.jpg").symlink_to(folder.parent / "photos-too.jpg")
    (folder / "up").symlink_to(folder.parent)
    (folder / "loop").symlink_to(folder / "loop")
    (folder / "inside.jpg").symlink_to(folder / "a.jpg")
    os.mkfifo(folder / "pipe.jpg")
    names = ["../outside.jpg", "..\\outside.jpg", str(folder.parent / "outside.jpg"), "link.jpg"]
    names += [
        "near.jpg",
        "up/outside.jpg",
        "loop",
        "pipe.jpg",
        ".hidden/a.jpg",
        "a.jpg\0",
        "a.jpg/",
    ]
    for name in [*names, "", "x" * 5000]:
        answer = server.client.get(f"/renditions/{quote(name, safe='')}?to=1:1")
        assert answer.status_code == 404, name
    assert server.client.get("/renditions/inside.jpg?to=1:1").status_code == 200


def test_corrections_cannot_reach_outside_either(server, folder, photo):
    correct(photo, subject="../../outside.jpg")
    assert "not in the folder" in get(server, photo).json()["detail"]
    correct(photo)
    (folder.parent / "private.json").write_text('{"secret": 1}')
    photo.with_name("anyratio.json").symlink_to(folder.parent / "private.json")
    assert "not in the folder" in get(server, photo).json()["detail"]


def test_errors_name_the_file_but_not_the_folder(server, folder, photo):
    photo.write_bytes(PHOTO[:3000])
    broken_photo = get(server, photo)
    correct(photo, focal=[1, 1])
    for answer in (broken_photo, get(server, photo)):
        assert answer.status_code == 422
        assert answer.json()["detail"].startswith(f"{photo.parent.name}/{photo.name}")
        assert str(folder) not in answer.text


def test_a_url_is_never_fetched(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"
        assert server.client.get(f"/renditions/{url}?to=1:1").status_code == 404
        assert server.client.post("/analyse", data={"image": url}).status_code == 422
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_urls_that_sites_have_signed_stay_valid():
    assert rendition_url("a b/é.jpg", "16:9", key=KEY, max_bytes="50kB") == (
        "/renditions/a%20b/%C3%A9.jpg?to=16%3A9&max-bytes=50kB"
        "&sig=ee5edb21974b33a35ae3569d68deaa152438c696494a14ab6358e49a68c2b1fe"  # from openssl
    )


def test_a_token_opens_everything_and_a_signature_one_picture(folder, photo):
    with (
        serving("--folder", folder, token=TOKEN, key=KEY) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=None) as stranger,
    ):
        assert stranger.get("/health").status_code == 200
        for path in ("/", "/docs", "/metrics", "/health/", "/renditions"):
            assert stranger.get(path).headers["www-authenticate"].startswith("Basic")
        for wrong in ("Bearer", f"Bearer {TOKEN}!", f"Bearer {KEY}", "Basic ?", b"Bearer \xe9"):
            assert stranger.post("/analyse", headers={"Authorization": wrong}).status_code == 401
        assert stranger.get("/", auth=("anyone", TOKEN)).status_code == 200
        assert get(server, photo).headers["cache-control"].startswith("private")

        url = rendition_url(f"{photo.parent.name}/{photo.name}", "2:1", key=KEY, quality=80)
        assert stranger.get(url).raise_for_status().headers["cache-control"].startswith("public")
        query = url.partition("?")[2]
        for forged in (
            url.replace("=80", "=81"),
            url.partition("&sig")[0],
            f"{url}&to=9000x9000",
            f"/renditions/a.jpg?{query}",
            rendition_url("a.jpg", "2:1", key=TOKEN),
        ):
            assert stranger.get(forged).status_code == 403


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"host": "0.0.0.0"}, "ANYRATIO_TOKEN"),
        ({"host": "::"}, "ANYRATIO_TOKEN"),
        ({"host": ""}, "ANYRATIO_TOKEN"),
        ({"host": "photos.example"}, "ANYRATIO_TOKEN"),
        ({"token": ""}, "16 characters"),
        ({"signing_key": KEY}, "--folder"),
        ({"allowed_origins": ("*",)}, "origin"),
        ({"allowed_hosts": ("https://photos.example",)}, "bare name"),
    ],
)
def test_an_unsafe_configuration_is_refused(options, cause):
    with pytest.raises(anyratio.UsageError, match=cause):
        ServerConfig(**options)
