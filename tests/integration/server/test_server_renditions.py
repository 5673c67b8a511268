"""Renditions of a directory: corrections, caching and access control."""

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
from tests.support.servers import start_server

PHOTO = encode_sample(load_sample("astronaut.png").resize((320, 320)), "JPEG")
TOKEN, KEY = "a token of some length", "a key of some length"


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    photo_directory = tmp_path_factory.mktemp("site") / "photos"
    (photo_directory / ".hidden").mkdir(parents=True)
    for path in ("a.jpg", "../outside.jpg", "../photos-too.jpg", ".hidden/a.jpg"):
        (photo_directory / path).write_bytes(PHOTO)
    return photo_directory


@pytest.fixture(scope="module")
def server(photo_directory):
    with start_server("--folder", photo_directory) as running:
        yield running


@pytest.fixture
def photo(photo_directory, request):
    """A photo in a subdirectory of its own, which no cache has seen."""
    path = photo_directory / request.node.name / "ünï #1.jpg"
    path.parent.mkdir()
    path.write_bytes(PHOTO)
    return path


def get_rendition(server, photo, to="3:1", headers=None, **parameters):
    url = rendition_url(f"{photo.parent.name}/{photo.name}", to, **parameters)
    return server.client.get(url, headers=headers)


def write_sidecar(photo, **corrections):
    photo.with_name(photo.name + ".anyratio.json").write_text(json.dumps(corrections))


def test_renditions_concurrent_sizes_share_one_analysis(server, photo):
    sizes = [f"{100 + 10 * step}x100" for step in range(8)]
    before = server.read_metric("anyratio_analyses_total")
    with ThreadPoolExecutor(len(sizes)) as pool:
        responses = list(pool.map(lambda size: get_rendition(server, photo, size).content, sizes))
    assert server.read_metric("anyratio_analyses_total") == before + 1
    assert responses == [anyratio.fit(photo, size, alter=False).encode() for size in sizes]


def test_rendition_repeated_request_is_cached_and_revalidates(server, photo):
    first = get_rendition(server, photo)
    result_count, etag = server.read_metric("anyratio_results_total"), first.headers["etag"]
    assert get_rendition(server, photo, v=2).content == first.content
    revalidated = get_rendition(server, photo, headers={"If-None-Match": f'"other", W/{etag}'})
    assert (revalidated.status_code, revalidated.content, revalidated.headers["etag"]) == (
        304,
        b"",
        etag,
    )
    assert server.client.head(first.url).headers["content-length"] == str(len(first.content))
    assert server.read_metric("anyratio_results_total") == result_count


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
def test_rendition_cache_key_includes_each_parameter(server, photo, change):
    assert (
        get_rendition(server, photo).content
        != get_rendition(server, photo, **change).raise_for_status().content
    )


def test_rendition_replaced_photo_with_same_size_and_mtime_is_detected(server, photo):
    other = encode_sample(load_sample("coffee.png").resize((120, 80)), "JPEG").ljust(
        len(PHOTO), b"\0"
    )
    first, stamp = get_rendition(server, photo), photo.stat().st_mtime_ns
    photo.write_bytes(other)
    os.utime(photo, ns=(stamp, stamp))
    second = get_rendition(server, photo, headers={"If-None-Match": first.headers["etag"]})
    assert second.content == anyratio.fit(other, "3:1", alter=False).encode()
    photo.unlink()
    assert get_rendition(server, photo).status_code == 404


def test_rendition_saved_corrections_apply_immediately(server, photo):
    def get_crop_bottom():
        return int(get_rendition(server, photo).headers["anyratio-box"].split(",")[3])

    assert get_crop_bottom() < 200
    manifest = {"photos": {photo.name: {"focus": [160, 319]}}}
    photo.with_name("anyratio.json").write_text(json.dumps(manifest))
    assert get_crop_bottom() == 320
    photo.with_name("anyratio.json").unlink()
    write_sidecar(photo, subject="a.mask.png")
    for box, expected in (((0, 260, 320, 320), 320), ((0, 0, 320, 60), 107)):
        Image.fromarray(make_box_mask((320, 320), box)).save(photo.with_name("a.mask.png"))
        assert get_crop_bottom() == pytest.approx(expected, abs=8)
    write_sidecar(photo, targets={"3:1": {"box": [30, 100, 300, 190]}})
    assert get_rendition(server, photo).headers["anyratio-box"] == "30,100,300,190"


def test_rendition_ratio_correction_applies_to_targets_without_their_own(server, photo):
    write_sidecar(
        photo, targets={"1:1": {"box": [20, 30, 220, 230]}, "90x90": {"box": [0, 0, 100, 100]}}
    )
    expected = {"400x400": "20,30,220,230", "square": "20,30,220,230", "90x90": "0,0,100,100"}
    assert {
        to: get_rendition(server, photo, to).headers["anyratio-box"] for to in expected
    } == expected


def test_rendition_correction_with_source_size_is_rescaled(server, photo):
    write_sidecar(photo, source_size=[160, 160], targets={"3:1": {"box": [15, 50, 150, 95]}})
    assert get_rendition(server, photo).headers["anyratio-box"] == "30,100,300,190"


@pytest.mark.parametrize("suffix", ["", ".JPG"])
def test_rendition_sidecar_name_variant_is_applied(server, photo, suffix):
    photo.with_name(f"{photo.stem}{suffix}.anyratio.json").write_text('{"focus": [160, 319]}')
    assert get_rendition(server, photo).headers["anyratio-box"].endswith(",320")


def test_rendition_unusable_correction_is_reported(server, photo):
    write_sidecar(photo, targets={"storry": {"box": [0, 0, 90, 160]}})
    assert "storry" in get_rendition(server, photo, "story").headers["anyratio-review"]
    sidecar = photo.with_name(f"{photo.name}.anyratio.json")
    sidecar.write_text('{"focus": [9, 9], "focus": [90, 90]}')
    assert "'focus' appears twice" in get_rendition(server, photo).json()["detail"]
    sidecar.unlink()
    sidecar.symlink_to("missing.json")
    assert sidecar.name in get_rendition(server, photo).json()["detail"]


def test_rendition_alteration_requires_operator_flag(server, photo_directory, photo):
    write_sidecar(photo, method="extend", keep=[[0, 0, 320, 320]])
    headers = get_rendition(server, photo).headers
    assert (headers["anyratio-method"], headers["anyratio-invented"]) == ("crop", "0")
    assert "keep box cut" in json.loads(headers["anyratio-review"])
    assert "saved method not applied" in headers["anyratio-notes"]
    for parameters in ({"method": "crop"}, {"no_alter": "true"}):  # where a fill has no effect
        assert get_rendition(server, photo, fill="white", **parameters).status_code == 200
    for parameters in (
        {"method": "extend"},
        {"method": "carve"},
        {"whole": "true"},
        {"fill": "white"},
    ):
        assert get_rendition(server, photo, **parameters).status_code == 403
    with start_server("--folder", photo_directory, "--alter-renditions") as altering_server:
        assert (
            get_rendition(altering_server, photo, fill="white").headers["anyratio-method"]
            == "extend"
        )
        assert (
            get_rendition(altering_server, photo, no_alter="true").headers["anyratio-method"]
            == "crop"
        )


def test_rendition_path_outside_directory_returns_404(server, photo_directory):
    (photo_directory / "link.jpg").symlink_to(photo_directory.parent / "outside.jpg")
    (photo_directory / "near.jpg").symlink_to(photo_directory.parent / "photos-too.jpg")
    (photo_directory / "up").symlink_to(photo_directory.parent)
    (photo_directory / "loop").symlink_to(photo_directory / "loop")
    (photo_directory / "inside.jpg").symlink_to(photo_directory / "a.jpg")
    os.mkfifo(photo_directory / "pipe.jpg")
    names = [
        "../outside.jpg",
        "..\\outside.jpg",
        str(photo_directory.parent / "outside.jpg"),
        "link.jpg",
    ]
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
        response = server.client.get(f"/renditions/{quote(name, safe='')}?to=1:1")
        assert response.status_code == 404, name
    assert server.client.get("/renditions/inside.jpg?to=1:1").status_code == 200


def test_rendition_correction_outside_directory_is_rejected(server, photo_directory, photo):
    write_sidecar(photo, subject="../../outside.jpg")
    assert "not in the directory" in get_rendition(server, photo).json()["detail"]
    write_sidecar(photo)
    (photo_directory.parent / "private.json").write_text('{"secret": 1}')
    photo.with_name("anyratio.json").symlink_to(photo_directory.parent / "private.json")
    assert "not in the directory" in get_rendition(server, photo).json()["detail"]


def test_rendition_error_omits_root_path(server, photo_directory, photo):
    photo.write_bytes(PHOTO[:3000])
    broken_photo = get_rendition(server, photo)
    write_sidecar(photo, focal=[1, 1])
    for response in (broken_photo, get_rendition(server, photo)):
        assert response.status_code == 422
        assert response.json()["detail"].startswith(f"{photo.parent.name}/{photo.name}")
        assert str(photo_directory) not in response.text


def test_rendition_url_as_path_is_never_fetched(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.jpg"
        assert server.client.get(f"/renditions/{url}?to=1:1").status_code == 404
        assert server.client.post("/analyse", data={"image": url}).status_code == 422
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_rendition_url_signature_matches_released_format():
    assert rendition_url("a b/é.jpg", "16:9", key=KEY, max_bytes="50kB") == (
        "/renditions/a%20b/%C3%A9.jpg?to=16%3A9&max-bytes=50kB"
        "&sig=ee5edb21974b33a35ae3569d68deaa152438c696494a14ab6358e49a68c2b1fe"  # from openssl
    )


def test_access_token_allows_all_and_signature_one_rendition(photo_directory, photo):
    with (
        start_server("--folder", photo_directory, token=TOKEN, key=KEY) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=None) as anonymous_client,
    ):
        assert anonymous_client.get("/health").status_code == 200
        for path in ("/", "/docs", "/metrics", "/health/", "/renditions"):
            assert anonymous_client.get(path).headers["www-authenticate"].startswith("Basic")
        for authorization in (
            "Bearer",
            f"Bearer {TOKEN}!",
            f"Bearer {KEY}",
            "Basic ?",
            b"Bearer \xe9",
        ):
            assert (
                anonymous_client.post(
                    "/analyse", headers={"Authorization": authorization}
                ).status_code
                == 401
            )
        assert anonymous_client.get("/", auth=("anyone", TOKEN)).status_code == 200
        assert get_rendition(server, photo).headers["cache-control"].startswith("private")

        url = rendition_url(f"{photo.parent.name}/{photo.name}", "2:1", key=KEY, quality=80)
        assert (
            anonymous_client.get(url)
            .raise_for_status()
            .headers["cache-control"]
            .startswith("public")
        )
        query = url.partition("?")[2]
        for forged in (
            url.replace("=80", "=81"),
            url.partition("&sig")[0],
            f"{url}&to=9000x9000",
            f"/renditions/a.jpg?{query}",
            rendition_url("a.jpg", "2:1", key=TOKEN),
        ):
            assert anonymous_client.get(forged).status_code == 403


@pytest.mark.parametrize(
    ("options", "expected_message"),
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
def test_config_unsafe_options_raise_usage_error(options, expected_message):
    with pytest.raises(anyratio.UsageError, match=expected_message):
        ServerConfig(**options)
