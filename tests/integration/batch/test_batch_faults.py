"""Real interruptions, crashes and limits. None may leave part of a file or lose a finished one."""

import os
import resource
import shutil
import signal
import subprocess
from itertools import combinations
from pathlib import Path

import psutil
import pytest

from anyratio.batch import storage
from anyratio.batch.jobs.base import WORKER_BYTES
from anyratio.batch.jobs.subject import SubjectJob
from anyratio.runtime import resources
from tests.support.batch_jobs import Copy, contents, finish, put, run, start
from tests.support.polling import wait_until
from tests.support.scenes import encode_sample, load_sample, make_noise

IN, OUT = Path("in"), Path("out")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copies(*names):
    return {f"{Path(name).stem}_copy.jpg": name.encode() for name in names}


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_run_keeps_what_it_finished_and_resumes(tmp_path, stop, status):
    # The others finish out of turn, behind one that never does.
    names = ["0wait.jpg", *(f"{number}.jpg" for number in range(1, 9))]
    put(IN, *names)
    job = Copy(gate=tmp_path / "gate")
    process = start(job, [IN], OUT, 2)
    record = OUT / ".anyratio.jsonl"
    wait_until(lambda: record.exists() and record.read_text().count('"source"') == 8)
    workers = psutil.Process(process.pid).children()
    os.killpg(process.pid, stop)
    finish(process)
    assert (process.returncode, len(workers)) == (status, 2)
    wait_until(lambda: all(map(gone, workers)))
    assert contents(OUT) == copies(*names[1:])

    job.gate.touch()
    assert [row["skipped"] for row in run(job, [IN], OUT)] == [False] + [True] * 8
    assert contents(OUT) == copies(*names)


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="elsewhere the next run clears it away")
def test_a_kill_in_the_middle_of_a_write_leaves_no_part_of_the_file():
    run(Copy(), put(IN, "a.jpg", "b.jpg"), OUT)
    (IN / "a.jpg").write_bytes(bytes(200_000))
    # The system kills a process that writes past this limit, unless it objects as Python does.
    fatal = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    process = start(Copy(), [IN], OUT, 1, setup=fatal, preexec_fn=limit_files)
    finish(process)
    assert process.returncode == -signal.SIGXFSZ
    assert contents(OUT) == copies("a.jpg", "b.jpg")


def limit_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize("setup", ["", "import os; os.__dict__.pop('O_TMPFILE', 0)"])
def test_a_file_that_cannot_be_written_costs_only_itself(setup):
    put(IN, "a.jpg", "b.jpg")
    (IN / "a.jpg").write_bytes(bytes(200_000))
    rows, _ = finish(start(Copy(), [IN], OUT, 1, setup=setup, preexec_fn=limit_files))
    assert rows[0]["error"] == "in/a.jpg: cannot write out/a_copy.jpg: File too large"
    assert contents(OUT) == copies("b.jpg")


def test_a_full_disk_stops_the_run_and_it_resumes():
    own_mounts = ["unshare", "--map-root-user", "--mount"]
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=400k none disk"
    if not shutil.which("unshare") or subprocess.run([*own_mounts, *mount.split()]).returncode:
        pytest.skip("this user cannot make a small disk")
    for number in range(20):
        put(IN, f"{number:02}.jpg")[0].write_bytes(bytes([number]) * 50_000)
    script = f'{mount} && "$@"; status=$?; cp -a disk/. out; exit $status'
    process = start(Copy(), [IN], "disk", 1, launcher=[*own_mounts, "sh", "-c", script, "sh"])
    rows, messages = finish(process)
    assert process.returncode == 1
    assert "No space left on device" in messages.splitlines()[-1]
    expected = {f"{path.stem}_copy.jpg": path.read_bytes() for path in IN.iterdir()}
    assert 0 < len(rows) <= len(contents(OUT)) < 9
    assert contents(OUT).items() <= expected.items()

    assert all(row["skipped"] for row in run(Copy(), [IN], OUT)[: len(rows)])
    assert contents(OUT) == expected


def test_a_decoder_that_crashes_costs_only_its_own_photo():
    put(IN, "a.jpg", "crash.jpg", "d.jpg", "e.jpg")
    for _ in range(2):  # the second time it is the only one left to do
        errors = [row["error"] for row in run(Copy(), [IN], OUT, 2)]
        assert errors == [None, "in/crash.jpg: its worker crashed or ran out of memory", None, None]
    assert contents(OUT) == copies("a.jpg", "d.jpg", "e.jpg")


def test_a_worker_killed_from_outside_costs_nothing(tmp_path):
    put(IN, "a.jpg", "bwait.jpg")
    job = Copy(gate=tmp_path / "gate")
    process = start(job, [IN], OUT, 1)
    [sign] = wait_until(lambda: list(tmp_path.glob("*.waiting")))
    os.kill(int(sign.suffixes[0][1:]), signal.SIGKILL)
    job.gate.touch()
    finish(process)
    assert (process.returncode, contents(OUT)) == (0, copies("a.jpg", "bwait.jpg"))


def test_files_and_folders_that_may_not_be_read_get_a_line_each(tmp_path):
    for path in put(IN, "a.jpg", "locked.jpg", "shut/b.jpg"):
        path.write_bytes(encode_sample(make_noise((60, 40)), "JPEG"))
    for name in "locked.jpg", "shut":
        (IN / name).chmod(0)
    powerless = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    rows, _ = finish(start(SubjectJob(), [IN], OUT, 1, launcher=powerless))
    (IN / "shut").chmod(0o700)
    assert [row["error"] for row in rows] == [
        None,
        "in/locked.jpg: Permission denied",
        "in/shut: Permission denied",
    ]


def test_huge_photos_are_worked_on_one_at_a_time(tmp_path, monkeypatch):
    small, huge = (encode_sample(make_noise(size), "JPEG") for size in ((4, 4), (100, 100)))
    monkeypatch.setattr(
        resources, "spare_memory", lambda: Copy().estimate_memory(100 * 100) + WORKER_BYTES // 2
    )
    for index, path in enumerate(put(IN, *(f"{number}slow.jpg" for number in range(9)))):
        path.write_bytes(huge if index in {2, 3, 4, 7} else small)
    times = [row["during"] for row in run(Copy(), [IN], OUT, 2)]
    for first, second in combinations(range(9), 2):
        overlap = times[first][0] < times[second][1] and times[second][0] < times[first][1]
        assert not (overlap and {first, second} & {2, 3, 4, 7})


def test_results_do_not_depend_on_the_number_of_workers(command):
    IN.mkdir()
    for name in "coffee", "astronaut", "chelsea":
        load_sample(f"{name}.png").save(IN / f"{name}.jpg")
    options = "--to", "1:1", "--to", "300x100", "--json", "-o", "out", "--workers"
    runs = []
    for count in 1, 3:
        runs.append((command("fit", IN, *options, count).rows, contents(OUT)))
        shutil.rmtree(OUT)
    assert runs[0] == runs[1] and len(runs[0][1]) == 6


V1 = {
    "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    # Inside the container, its own group is mounted as the top one.
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "250000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "3000000\n",
    "sys/fs/cgroup/memory/memory.stat": "rss 5\ntotal_rss_huge 7\ntotal_rss 1000000\n",
}
V2 = {
    "proc/self/cgroup": "0::/pod/box\n",
    "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
    "sys/fs/cgroup/pod/box/memory.max": "max\n",
    "sys/fs/cgroup/pod/cpu.max": "250000 100000\n",
    "sys/fs/cgroup/pod/memory.max": "3000000\n",
    "sys/fs/cgroup/pod/memory.stat": "anon_thp 7\nanon 1000000\nfile 1900000\n",
}
UNLIMITED = V1 | {
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
}


@pytest.mark.parametrize(
    ("files", "threads", "free"),
    [(V1, 3, 2e6), (V2, 3, 2e6), (UNLIMITED, 64, 8192e3), ({}, 64, 8192e3)],
)
def test_a_containers_limits_count(tmp_path, monkeypatch, files, threads, free):
    for name, text in (
        files | {"proc/meminfo": "MemTotal: 9000 kB\nMemAvailable:  8000 kB\n"}
    ).items():
        put(tmp_path, name)[0].write_text(text)
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_budget", None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.get_thread_count(), resources.get_available_memory()) == (
        threads,
        pytest.approx(0.85 * free),
    )


def test_a_name_taken_at_the_last_moment_is_left_alone(monkeypatch):
    """Two stems and two targets can spell one name, and their workers can finish together."""
    put(IN, "a.jpg")
    look = storage.compute_file_digest

    def look_then_lose_the_name(file):
        found = look(file)
        if file == OUT / "a_copy.jpg" and found is None:
            OUT.mkdir(exist_ok=True)
            file.write_bytes(b"another's")
        return found

    monkeypatch.setattr(storage, "compute_file_digest", look_then_lose_the_name)
    run(Copy(), [IN], OUT)
    assert contents(OUT) == {
        "a_copy.jpg": b"another's",
        "a-2_copy.jpg": b"a.jpg",
    }
