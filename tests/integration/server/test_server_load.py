"""The queue and the caches, in this process, where a test can hold a worker still."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from PIL import Image
from starlette.exceptions import HTTPException

import anyratio
from anyratio.server import ServerConfig, encoding, rendition_url, service
from anyratio.server.app import create_app
from anyratio.server.scene_cache import SceneCache
from anyratio.server.work_queue import PixelBudget, WorkQueue
from tests.support.polling import TIMEOUT_SECONDS, wait_until
from tests.support.scenes import encode_sample, make_noise

PHOTO = encode_sample(make_noise((60, 40)), "PNG")


def client_of(**options):
    return TestClient(create_app(ServerConfig(**options)), "http://localhost")


@pytest.fixture
def hold(monkeypatch):
    """While `go` is clear, every worker stops before it plans."""
    hold, decide = SimpleNamespace(go=threading.Event(), reached=threading.Event()), service.decide

    def held(*arguments):
        hold.reached.set()
        assert hold.go.wait(TIMEOUT_SECONDS)
        return decide(*arguments)

    monkeypatch.setattr(service, "make_decision", held)
    yield hold
    hold.go.set()


def test_a_full_queue_refuses_work_but_not_health_or_cached_pictures(hold, tmp_path):
    (tmp_path / "a.png").write_bytes(PHOTO)
    options = {"workers": 1, "queue": 1, "timeout": TIMEOUT_SECONDS, "folder": tmp_path}
    with client_of(**options) as client, ThreadPoolExecutor(2) as pool:
        hold.go.set()
        cached = client.get("/renditions/a.png?to=1:1").content
        hold.go.clear()
        slow = [pool.submit(client.get, f"/renditions/a.png?to={to}") for to in ("2:1", "3:1")]
        wait_until(lambda: "anyratio_jobs 2.0" in client.get("/metrics").text)
        for refused in (
            client.get("/renditions/a.png?to=4:1"),
            client.post("/analyse", files={"image": PHOTO}),
        ):
            assert (refused.status_code, "queue is full" in refused.text) == (503, True)
        assert client.get("/health").status_code == 200
        assert client.get("/renditions/a.png?to=1:1").content == cached
        hold.go.set()
        assert [answer.result().status_code for answer in slow] == [200, 200]


def test_a_photo_replaced_in_mid_request_is_read_again(hold, tmp_path):
    (tmp_path / "a.png").write_bytes(PHOTO)
    with (
        client_of(folder=tmp_path, timeout=TIMEOUT_SECONDS) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        answer = pool.submit(client.get, "/renditions/a.png?to=1:1")
        assert hold.reached.wait(TIMEOUT_SECONDS)
        (tmp_path / "a.png").write_bytes(encode_sample(make_noise((20, 30)), "PNG"))
        hold.go.set()
        assert answer.result().headers["anyratio-size"] == "20,20"


def test_late_work_is_refused_keeps_its_place_and_stops_early(hold):
    with client_of(workers=1, queue=0, timeout=TIMEOUT_SECONDS) as client:
        work = client.app.state.service.work
        client.post("/analyse", files={"image": PHOTO}).raise_for_status()
        work.timeout = 0.2
        while not hold.reached.is_set():  # on a busy machine the time may run out sooner
            late = client.post("/fit?to=1:1", files={"image": PHOTO})
            assert late.status_code == 503
        assert "queue is full" in client.post("/analyse", files={"image": PHOTO}).text
        hold.go.set()
        wait_until(lambda: not len(work))
        assert "anyratio_results_total{" not in client.get("/metrics").text


def test_work_that_nobody_waits_for_leaves_the_queue():
    go, ran = threading.Event(), []

    async def gone():
        return {"type": "http.disconnect"}

    async def scenario():
        work = WorkQueue(1, 1, TIMEOUT_SECONDS)
        stays = SimpleNamespace(receive=asyncio.Event().wait)
        first = asyncio.create_task(work.run(stays, lambda: go.wait(TIMEOUT_SECONDS)))
        await asyncio.sleep(0)
        with pytest.raises(HTTPException, match="left"):
            await work.run(SimpleNamespace(receive=gone), lambda: ran.append("abandoned"))
        await asyncio.sleep(0)
        assert len(work) == 1
        go.set()
        await first
        await work.run(stays, lambda: ran.append("wanted"))

    asyncio.run(scenario())
    assert ran == ["wanted"]


def test_large_results_take_turns_and_small_ones_share():
    budget, entered = PixelBudget(100), threading.Event()

    def large():
        with budget.taking(1000):
            entered.set()

    with ThreadPoolExecutor(1) as pool:
        with budget.taking(40), budget.taking(60):
            pool.submit(large)
            assert not entered.wait(0.1)
        assert entered.wait(TIMEOUT_SECONDS)


def test_a_large_tiff_from_another_process_is_the_same_file(monkeypatch):
    result = anyratio.fit(PHOTO, "1:1", format="tif")
    monkeypatch.setattr(encoding, "_LONG_HOLD", 1)
    assert encoding.encode(result, 90) == result.encode()


def test_the_scene_cache_forgets_the_least_recent():
    cache, photo = SceneCache(1_200_000), encode_sample(Image.new("RGB", (100, 100)), "PNG")
    analyse = service.Service(ServerConfig()).analyse
    for key in range(10):
        cache.get_or_analyse(key, lambda: analyse(photo))
        assert cache.get(0)
        cache.trim()
        assert cache.nbytes <= 1_200_000
    assert [key for key in range(10) if cache.get(key)] == [0, 8, 9]


def test_decoded_pixels_go_before_analyses_do(tmp_path):
    photo = encode_sample(make_noise((14, 14)).repeat(100, 0).repeat(100, 1), "JPEG")
    for name in "abc":
        (tmp_path / f"{name}.jpg").write_bytes(photo)
    # Room for three analyses, but not for their three decodes as well.
    with client_of(folder=tmp_path, cache_mb=40) as client:
        for to in ("90x60px", "60x90px"):
            pictures = {client.get(f"/renditions/{name}.jpg?to={to}").content for name in "abc"}
            assert len(pictures) == 1
        assert "anyratio_analyses_total 3.0" in client.get("/metrics").text


def test_renditions_stay_within_the_cache(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_sample(make_noise((200, 200)), "PNG"))
    with client_of(folder=tmp_path, cache_mb=0.4) as client:
        for side in (100, 101, 102, 103, 104, 400):
            client.get(f"/renditions/a.png?to={side}x{side}").raise_for_status()
        registry = client.app.state.service.metrics.registry
        assert 0 < registry.get_sample_value("anyratio_cache_bytes", {"cache": "renditions"}) <= 1e5


def test_a_public_server_with_only_a_key_serves_only_signed_renditions(tmp_path):
    (tmp_path / "a.png").write_bytes(PHOTO)
    key = "a key of some length"
    options = {"host": "0.0.0.0", "signing_key": key, "allowed_hosts": ("Img.example",)}
    with client_of(folder=tmp_path, **options) as client:  # nothing is bound
        url = rendition_url("a.png", "1:1", key=key)
        for host, status in {"img.example": 200, "192.0.2.1:80": 200, "other.example": 400}.items():
            assert client.get(url, headers={"Host": host}).status_code == status
        assert client.post("/analyse", files={"image": PHOTO}).status_code == 403
        assert client.get("/").status_code == client.get("/metrics").status_code == 403


def test_without_the_extra_the_command_says_what_to_install():
    code = "import sys; sys.modules['uvicorn'] = sys.modules['fastapi'] = None; "
    code += "from anyratio.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "serve"], capture_output=True, text=True)
    assert (done.returncode, 'pip install ".[server]"' in done.stderr) == (1, True)
