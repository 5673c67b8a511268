"""The service's speed beside thumbor and the Python call, and its conduct when overloaded.

Run it on a quiet Linux machine. Each part takes about a minute, and the soak five.
"""

import argparse
import http.client
import io
import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from PIL import Image, ImageOps

import anyratio
from anyratio.runtime import resources

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))
from tests.support.servers import serving, thumbor  # noqa: E402

CLIENTS = 8
SIZE = "1080x1080"
THUMBOR_DETECTORS = ["thumbor.detectors.face_detector", "thumbor.detectors.feature_detector"]
_numbers = itertools.count()


def twelve_megapixels(folder):
    photos = []
    for path in sorted(folder.glob("*.jpg")):
        buffer = io.BytesIO()
        ImageOps.fit(Image.open(path), (4000, 3000)).save(buffer, "JPEG", quality=90)
        photos.append(buffer.getvalue())
    return photos


def connect(url):
    return closing(http.client.HTTPConnection(urlsplit(str(url)).netloc, timeout=300))


def get(connection, path):
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read()


def upload(connection, query, photo):
    """Bytes after its end make each upload a photo that the server has never seen."""
    head = b'--edge-0f3a\r\nContent-Disposition: form-data; name="image"; filename="a.jpg"\r\n\r\n'
    parts = [head, photo, b"%d\r\n--edge-0f3a--\r\n" % next(_numbers)]
    headers = {
        "Content-Type": "multipart/form-data; boundary=edge-0f3a",
        "Content-Length": sum(map(len, parts)),
    }
    connection.request("POST", f"/fit?{query}", parts, headers)
    response = connection.getresponse()
    return response.status, response.read()


def fresh_names(folder, photos):
    """Gives a new name at each call, so that no cache can know the file."""
    for index, photo in enumerate(photos):
        (folder / f"{index}.jpg").write_bytes(photo)

    def name(index=None):
        number = next(_numbers)
        index = number % len(photos) if index is None else index
        (folder / f"copy-{number}.jpg").symlink_to(f"{index}.jpg")
        return f"copy-{number}.jpg"

    return name


def per_second(url, ask, seconds):
    """Each client asks again as soon as it is answered. A first round warms the server."""

    def client(deadline):
        with connect(url) as connection:
            for count in itertools.count(1):
                status, body = ask(connection)
                assert status == 200, body
                if time.perf_counter() > deadline:
                    return count

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, [0] * CLIENTS))
        start = time.perf_counter()
        answered = sum(pool.map(client, [start + seconds] * CLIENTS))
        return answered / (time.perf_counter() - start)


def renditions(photos, folder, options):
    name, rates = fresh_names(folder, photos), {}
    settings = {"DETECTORS": THUMBOR_DETECTORS, "QUALITY": 90}
    with thumbor(
        options.thumbor, folder, "--processes", resources.get_thread_count(), **settings
    ) as client:
        found = client.get(f"/unsafe/meta/{SIZE}/smart/0.jpg").json()["thumbor"]["focal_points"]
        center_only = [point["origin"] for point in found] == ["alignment"]
        assert not center_only, "thumbor detects nothing: install thumbor[opencv]"
        for label, smart in (("thumbor, smart", "smart/"), ("thumbor, centre crop", "")):
            rates[label] = per_second(
                client.base_url, lambda c, s=smart: get(c, f"/unsafe/{SIZE}/{s}{name()}"), 15
            )
    with serving("--folder", folder) as server:
        rates["anyratio"] = per_second(
            server.url, lambda c: get(c, f"/renditions/{name()}?to={SIZE}"), 15
        )
        asked = server.metric("anyratio_requests_total", route="/renditions/{path}")
        assert server.metric("anyratio_analyses_total") == asked, "a cache was hit"
    print(f"\n| Uncached {SIZE} renditions, {CLIENTS} clients | A second | Against the first |")
    print("|---|---|---|")
    for label, rate in rates.items():
        print(f"| {label} | {rate:.1f} | {rate / rates['thumbor, smart']:.1f}x |")


def overhead(photos, folder, options):
    name = fresh_names(folder, photos)
    with serving("--folder", folder) as server, connect(server.url) as connection:
        ways = {
            "anyratio.fit(...).encode()": lambda i: (
                200,
                anyratio.fit(photos[i], SIZE, "crop").encode(),
            ),
            "POST /fit": lambda i: upload(connection, f"to={SIZE}&method=crop", photos[i]),
            "GET /renditions": lambda i: get(connection, f"/renditions/{name(i)}?to={SIZE}"),
        }
        times = {way: [[] for _ in photos] for way in ways}
        # In turns, so that the machine's moods fall on all alike.
        for _, index in itertools.product(range(25), range(len(photos))):
            answers = set()
            for way, ask in ways.items():
                start = time.perf_counter()
                answers.add(ask(index))
                times[way][index].append(1000 * (time.perf_counter() - start))
            assert len(answers) == 1, "the pictures differ"
    print(f"\n| One uncached {SIZE} crop | Median ms | Against the first |\n|---|---|---|")
    medians = {way: statistics.mean(map(statistics.median, runs)) for way, runs in times.items()}
    for way, median in medians.items():
        print(f"| {way} | {median:.1f} | {median / next(iter(medians.values())):.2f}x |")


def soak(photos, folder, options):
    shapes = [
        ("1080x1080", "auto"),
        ("1200x630", "crop"),
        ("540x960", "auto"),
        ("640x800", "extend"),
    ]
    good = [
        (f"to={to}&method={method}", photo, anyratio.fit(photo, to, method).encode())
        for photo in photos
        for to, method in shapes
    ]
    bomb = io.BytesIO()
    Image.new("1", (13_000, 13_000)).save(bomb, "PNG")
    spoilt = [b"", b"%PDF-1.7" * 99_999, photos[0][:300], photos[0][:400_000], bomb.getvalue()]
    bad = [(f"to={SIZE}", photo, None) for photo in spoilt]
    chance = random.Random(0)

    def verdict(query, photo, right):
        with connect(server.url) as connection:
            status, body = upload(connection, query, photo)
        wrong = status == 200 and body != right
        return f"{'good' if right else 'bad'} upload, {'WRONG PICTURE' if wrong else status}"

    with serving() as server, ThreadPoolExecutor(256) as pool, connect(server.url) as watcher:
        capacity = per_second(server.url, lambda c: upload(c, *chance.choice(good)[:2]), 20)
        sent, memory, health, start = [], [], [], time.perf_counter()
        while (elapsed := time.perf_counter() - start) < options.seconds:
            while len(sent) < 2 * capacity * elapsed:
                case = chance.choice(bad if chance.random() < 0.1 else good)
                sent.append(pool.submit(verdict, *case))
            if len(memory) < elapsed:
                pages = int(Path(f"/proc/{server.process.pid}/statm").read_text().split()[1])
                memory.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
                asked = time.perf_counter()
                assert get(watcher, "/health")[0] == 200
                health.append(1000 * (time.perf_counter() - asked))
            time.sleep(0.01)
        verdicts = Counter(future.result() for future in sent)
    print(f"\n{options.seconds} s at {2 * capacity:.1f} uploads a second, twice the capacity")
    for outcome, count in sorted(verdicts.items()):
        print(f"  {outcome}: {count}")
    fifths = [memory[len(memory) * i // 5 : len(memory) * (i + 1) // 5] for i in range(5)]
    print("  median MB in each fifth:", *(round(statistics.median(fifth)) for fifth in fifths))
    print(f"  peak MB: {max(memory):.0f}")
    print(f"  /health: median {statistics.median(health):.0f} ms, worst {max(health):.0f} ms")
    expected = {f"good upload, {s}" for s in (200, 503)} | {
        f"bad upload, {s}" for s in (413, 422, 503)
    }
    assert verdicts.keys() <= expected


if __name__ == "__main__":
    parts = {part.__name__: part for part in (renditions, overhead, soak)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of camera JPEGs")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--thumbor", default=ROOT / ".venv-thumbor" / "bin" / "thumbor")
    parser.add_argument("--seconds", type=int, default=300, help="of the soak")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        parts[arguments.part](twelve_megapixels(arguments.photos), Path(scratch), arguments)
