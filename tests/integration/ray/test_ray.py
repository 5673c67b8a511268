"""Runs on a real two-node Ray cluster and a real S3 server, both on loopback."""

import os
import pickle
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from anyratio.batch import s3 as bucket
from anyratio.batch.discovery import Input
from anyratio.batch.executors import ray as cluster
from anyratio.batch.executors.ray import Cluster
from anyratio.batch.s3 import Url
from anyratio.batch.task import Performer, Task
from anyratio.core.errors import ModelError
from tests.support.batch_jobs import Copy, contents, finish, put, run, start
from tests.support.clusters import LOOPBACK, family, free_ports, kill, ray_cluster, s3_server
from tests.support.polling import wait_until
from tests.support.scenes import encode_sample, load_sample, make_box_mask, make_noise


@pytest.fixture(scope="module", autouse=True)
def storage(tmp_path_factory):
    """Started first, since it takes no writes for a quarter of a minute."""
    if not shutil.which("weed"):
        yield None
        return
    with s3_server(tmp_path_factory.mktemp("s3"), "photos") as server:
        yield server
        assert server.addresses() == {LOOPBACK}
    bucket._storage.cache_clear()


@pytest.fixture
def s3(storage, request):
    if not storage:
        pytest.skip("SeaweedFS's weed is not on PATH")
    return Url(f"photos/{request.node.name}")


@pytest.fixture(scope="module")
def ray(storage):
    with ray_cluster({"num_gpus": 1}, {}) as running:  # Ray takes the GPU on trust
        yield running
        assert running.server.addresses() <= {LOOPBACK, "::1"}


def upload(folder, to):
    for name, data in contents(folder).items():
        (to / name).write_bytes(data)


def download(folder):
    found = {}
    for name, stamp in folder.entries():
        if stamp:
            found[name] = (folder / name).read_bytes()
        elif name != ".anyratio.jsonl":
            found |= {f"{name}/{key}": data for key, data in download(folder / name).items()}
    return found


def test_a_gpu_job_gets_gpu_actors_and_a_crash_is_a_row(ray, tmp_path):
    put(tmp_path / "in", "a.jpg", "b.jpg", "crash.jpg")
    rows, _ = finish(start(Copy(gpu=True), ["in"], "out", Cluster(ray.address), cwd=tmp_path))
    assert [row.get("gpus") for row in rows] == ["0", "0", None]
    assert rows[0]["process"] == rows[1]["process"]  # so its models would load once
    assert rows[2]["error"] == "in/crash.jpg: its worker crashed or ran out of memory"
    assert contents(tmp_path / "out") == {"a_copy.jpg": b"a.jpg", "b_copy.jpg": b"b.jpg"}


def test_ray_and_s3_give_what_one_machine_gives(ray, s3, command, tmp_path):
    photos = tmp_path / "in"
    put(photos, "trip [1]/broken.jpg", "notes.txt", "._cup.jpg")
    load_sample("coffee.png").save(photos / "cup.jpg")
    load_sample("astronaut.png").save(photos / "cup.jpeg")
    for name in "trip [1]/é +%20#?.jpg", "masked.jpg", "pointed.jpg":
        (photos / name).write_bytes(encode_sample(make_noise((300, 100)), "JPEG"))
    Image.fromarray(make_box_mask((300, 100), (220, 0, 300, 100)) > 0).save(
        photos / "masked.mask.png"
    )
    (photos / "masked.jpg.anyratio.json").write_text('{"subject": "masked.mask.png"}')
    (photos / "anyratio.json").write_text('{"photos": {"pointed.jpg": {"focus": [60, 50]}}}')
    upload(photos, s3 / "in")

    options = "--to", "1:1", "--to", "90x160", "--fill", "blur", "--json"
    here = command("fit", "in", "-o", "out", *options)
    remote = "fit", s3 / "in", "-o", s3 / "out", *options, "--ray", ray.address
    there = command(*remote)
    assert there.returncode == here.returncode == 1
    assert there.stdout.replace(f"{s3}/", "") == here.stdout
    assert there.stderr.replace(f"{s3}/", "").endswith(here.stderr)
    assert download(s3 / "out") == contents(tmp_path / "out")
    assert len(contents(tmp_path / "out")) == 10
    assert {(200, 0, 300, 100), (10, 0, 110, 100)} <= {tuple(x["box"] or ()) for x in there.rows}

    (s3 / "in/trip [1]/broken.jpg").unlink()
    again = command(*remote)
    assert again.rows == [row | {"skipped": True} for row in there.rows if not row["error"]]


def test_the_factory_makes_the_same_set_on_ray(ray, command, tmp_path):
    (tmp_path / "in").mkdir()
    for name in "astronaut", "chelsea":
        load_sample(f"{name}.png").save(tmp_path / f"in/{name}.jpg")
    call = "lab", "factory", "in", "--canvases", "1", "--side", "128", "--keep-rejected", "-o"
    assert command(*call, "here", "--workers", "1").returncode == 0
    assert command(*call, "there", "--ray", ray.address, "--workers", "1").returncode == 0
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
    assert len(list((tmp_path / "there").glob("astronaut*"))) == 3


def test_a_run_outlives_a_killed_node_and_then_resumes(ray, tmp_path):
    # Each actor writes part of a bundle and then waits, so the node dies with work unreported.
    names = [f"{number:02}{'wait' * (number % 4 == 2)}.jpg" for number in range(80)]
    put(tmp_path / "in", *names)
    job = Copy(gate=tmp_path / "gate")
    driver = start(job, ["in"], "out", Cluster(ray.address, 2), cwd=tmp_path)

    def second_node_is_working():
        waiting = {int(path.suffixes[0][1:]) for path in tmp_path.glob("*.waiting")}
        return driver.poll() is not None or waiting & {p.pid for p in family(ray.nodes[1])}

    try:
        wait_until(second_node_is_working)
        kill(ray.nodes[1])
    finally:
        job.gate.touch()
        rows, _ = finish(driver)
    assert [(row["input"], row["error"]) for row in rows] == [(f"in/{n}", None) for n in names]
    assert len({row["process"] for row in rows}) <= 3  # each actor keeps its worker
    assert contents(tmp_path / "out") == {f"{n[:-4]}_copy.jpg": n.encode() for n in names}

    (tmp_path / "in/07.jpg").write_bytes(b"changed")
    again = run(job, [tmp_path / "in"], tmp_path / "out")
    assert [Path(row["output"]).name for row in again if not row["skipped"]] == ["07_copy.jpg"]
    assert (tmp_path / "out/07_copy.jpg").read_bytes() == b"changed"


def test_a_bucket_resumes_and_keeps_other_peoples_objects(s3, tmp_path):
    names = [f"{number:02}.jpg" for number in range(24)]  # enough to be checked by listing
    put(tmp_path, *names)
    upload(tmp_path, s3)
    out = s3 / "out"
    (out / "03_copy.jpg").write_bytes(b"theirs")

    def redone(job):
        return [
            row["output"].rpartition("/")[2] for row in run(job, [s3], out) if not row["skipped"]
        ]

    assert (len(redone(Copy())), redone(Copy())) == (24, [])
    (s3 / "01.jpg").write_bytes(b"changed")
    (s3 / "02.jpg.anyratio.json").write_bytes(b'{"focus": [1, 1]}')
    (out / "04_copy.jpg").unlink()
    assert redone(Copy()) == ["01_copy.jpg", "02_copy.jpg", "04_copy.jpg"]
    assert len(redone(Copy(b"!"))) == 24
    results = download(out)
    assert (len(results), results["01_copy.jpg"]) == (25, b"changed!")
    assert (results["03_copy.jpg"], results["03-2_copy.jpg"]) == (b"theirs", b"03.jpg!")
    with out._storage.open_input_stream((out / "01_copy.jpg").key) as stream:
        assert stream.metadata()["Content-Type"] == b"image/jpeg"


def test_storage_that_refuses_is_one_line(s3, command, tmp_path):
    (tmp_path / "a.jpg").write_bytes(encode_sample(make_noise((60, 40)), "JPEG"))
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "mistyped"}
    for paths in ("a.jpg", "-o", s3), (s3,):
        done = command("fit", *paths, "--to", "1:1", env=wrong)
        assert done.returncode == 1
        assert re.match(rf"error: .*{s3}.*(ACCESS_DENIED|SIGNATURE)", done.stderr)
    missing = command("fit", s3 / "gone.jpg", "--to", "1:1")
    assert missing.stderr.startswith(f"error: {s3}/gone.jpg: no photos at this address")


def test_a_cluster_that_is_not_there_is_one_line(command, tmp_path):
    put(tmp_path, "a.jpg")
    [closed] = free_ports(1)
    done = command("fit", "a.jpg", "--to", "1:1", "--ray", f"{LOOPBACK}:{closed}")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "cannot join a Ray cluster" in done.stderr


def acted(tmp_path, program, marker):
    [photo] = put(tmp_path, "a.jpg")
    setup = cluster._Setup(Performer(Copy(), tmp_path / "out"), False, program, ".", {}, marker)
    task = Task(0, Input(photo, Path()), "a", None, ("",), {}, frozenset())
    actor = cluster._Actor(setup)
    try:
        return pickle.loads(*actor({"tasks": [pickle.dumps([task])]})["results"])
    finally:
        actor._pool.close()


def test_a_node_without_the_drivers_disk_sends_its_files_back(tmp_path):
    [performed] = acted(
        tmp_path, Copy().compute_fingerprint(), "a marker that this node cannot see"
    )
    assert performed.done.outputs[0].files == {"_copy.jpg": b"a.jpg"}
    assert not (tmp_path / "out").exists()


def test_a_node_with_another_version_does_no_work(tmp_path):
    assert isinstance(acted(tmp_path, "another", None), ModelError)
