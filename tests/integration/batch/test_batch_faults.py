"""Interruptions, crashes and resource limits. None may leave a partial file or lose a result."""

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
from tests.support.batch_jobs import (
    Copy,
    create_files,
    read_files,
    run_batch,
    start_driver,
    wait_for_driver,
)
from tests.support.polling import wait_until
from tests.support.scenes import encode_sample, load_sample, make_noise

INPUT_DIRECTORY, OUTPUT_DIRECTORY = Path("in"), Path("out")


pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_expected_copies(*names):
    return {f"{Path(name).stem}_copy.jpg": name.encode() for name in names}


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_run_interrupted_keeps_finished_results_and_resumes(tmp_path, stop, status):
    # The others complete out of order, behind one that blocks.
    names = ["0wait.jpg", *(f"{number}.jpg" for number in range(1, 9))]
    create_files(INPUT_DIRECTORY, *names)
    job = Copy(gate=tmp_path / "gate")
    process = start_driver(job, [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 2)
    journal = OUTPUT_DIRECTORY / ".anyratio.jsonl"
    wait_until(lambda: journal.exists() and journal.read_text().count('"source"') == 8)
    workers = psutil.Process(process.pid).children()
    os.killpg(process.pid, stop)
    wait_for_driver(process)
    assert (process.returncode, len(workers)) == (status, 2)
    wait_until(lambda: all(map(has_exited, workers)))
    assert read_files(OUTPUT_DIRECTORY) == make_expected_copies(*names[1:])

    job.gate.touch()
    assert [row["skipped"] for row in run_batch(job, [INPUT_DIRECTORY], OUTPUT_DIRECTORY)] == [
        False
    ] + [True] * 8
    assert read_files(OUTPUT_DIRECTORY) == make_expected_copies(*names)


@pytest.mark.skipif(
    not hasattr(os, "O_TMPFILE"), reason="without it, the next run removes the file"
)
def test_write_killed_midway_leaves_no_partial_file():
    run_batch(Copy(), create_files(INPUT_DIRECTORY, "a.jpg", "b.jpg"), OUTPUT_DIRECTORY)
    (INPUT_DIRECTORY / "a.jpg").write_bytes(bytes(200_000))
    # SIGXFSZ kills a process that exceeds RLIMIT_FSIZE, but Python ignores it by default.
    fatal = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    process = start_driver(
        Copy(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 1, setup=fatal, preexec_fn=limit_file_size
    )
    wait_for_driver(process)
    assert process.returncode == -signal.SIGXFSZ
    assert read_files(OUTPUT_DIRECTORY) == make_expected_copies("a.jpg", "b.jpg")


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.mark.parametrize("setup", ["", "import os; os.__dict__.pop('O_TMPFILE', 0)"])
def test_write_failure_affects_only_that_file(setup):
    create_files(INPUT_DIRECTORY, "a.jpg", "b.jpg")
    (INPUT_DIRECTORY / "a.jpg").write_bytes(bytes(200_000))
    rows, _ = wait_for_driver(
        start_driver(
            Copy(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 1, setup=setup, preexec_fn=limit_file_size
        )
    )
    assert rows[0]["error"] == "in/a.jpg: cannot write out/a_copy.jpg: File too large"
    assert read_files(OUTPUT_DIRECTORY) == make_expected_copies("b.jpg")


def test_run_disk_full_stops_and_resumes():
    mount_namespace = ["unshare", "--map-root-user", "--mount"]
    Path("disk").mkdir()
    mount = "mount -t tmpfs -o size=400k none disk"
    if not shutil.which("unshare") or subprocess.run([*mount_namespace, *mount.split()]).returncode:
        pytest.skip("this user cannot make a small disk")
    for number in range(20):
        create_files(INPUT_DIRECTORY, f"{number:02}.jpg")[0].write_bytes(bytes([number]) * 50_000)
    script = f'{mount} && "$@"; status=$?; cp -a disk/. out; exit $status'
    process = start_driver(
        Copy(), [INPUT_DIRECTORY], "disk", 1, launcher=[*mount_namespace, "sh", "-c", script, "sh"]
    )
    rows, messages = wait_for_driver(process)
    assert process.returncode == 1
    assert "No space left on device" in messages.splitlines()[-1]
    expected = {f"{path.stem}_copy.jpg": path.read_bytes() for path in INPUT_DIRECTORY.iterdir()}
    assert 0 < len(rows) <= len(read_files(OUTPUT_DIRECTORY)) < 9
    assert read_files(OUTPUT_DIRECTORY).items() <= expected.items()

    assert all(
        row["skipped"]
        for row in run_batch(Copy(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY)[: len(rows)]
    )
    assert read_files(OUTPUT_DIRECTORY) == expected


def test_pool_decoder_crash_fails_only_that_photo():
    create_files(INPUT_DIRECTORY, "a.jpg", "crash.jpg", "d.jpg", "e.jpg")
    for _ in range(2):  # the second time it is the only one left to do
        errors = [row["error"] for row in run_batch(Copy(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 2)]
        assert errors == [None, "in/crash.jpg: its worker crashed or ran out of memory", None, None]
    assert read_files(OUTPUT_DIRECTORY) == make_expected_copies("a.jpg", "d.jpg", "e.jpg")


def test_pool_worker_killed_retries_photo(tmp_path):
    create_files(INPUT_DIRECTORY, "a.jpg", "bwait.jpg")
    job = Copy(gate=tmp_path / "gate")
    process = start_driver(job, [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 1)
    [marker] = wait_until(lambda: list(tmp_path.glob("*.waiting")))
    os.kill(int(marker.suffixes[0][1:]), signal.SIGKILL)
    job.gate.touch()
    wait_for_driver(process)
    assert (process.returncode, read_files(OUTPUT_DIRECTORY)) == (
        0,
        make_expected_copies("a.jpg", "bwait.jpg"),
    )


def test_run_unreadable_paths_get_error_rows(tmp_path):
    for path in create_files(INPUT_DIRECTORY, "a.jpg", "locked.jpg", "shut/b.jpg"):
        path.write_bytes(encode_sample(make_noise((60, 40)), "JPEG"))
    for name in "locked.jpg", "shut":
        (INPUT_DIRECTORY / name).chmod(0)
    drop_capabilities = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (
        os.geteuid() == 0
    )
    rows, _ = wait_for_driver(
        start_driver(
            SubjectJob(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 1, launcher=drop_capabilities
        )
    )
    (INPUT_DIRECTORY / "shut").chmod(0o700)
    assert [row["error"] for row in rows] == [
        None,
        "in/locked.jpg: Permission denied",
        "in/shut: Permission denied",
    ]


def test_pool_large_photos_run_exclusively(tmp_path, monkeypatch):
    small, huge = (encode_sample(make_noise(size), "JPEG") for size in ((4, 4), (100, 100)))
    monkeypatch.setattr(
        resources,
        "get_available_memory",
        lambda: Copy().estimate_memory(100 * 100) + WORKER_BYTES // 2,
    )
    for index, path in enumerate(
        create_files(INPUT_DIRECTORY, *(f"{number}slow.jpg" for number in range(9)))
    ):
        path.write_bytes(huge if index in {2, 3, 4, 7} else small)
    times = [row["during"] for row in run_batch(Copy(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 2)]
    for first, second in combinations(range(9), 2):
        overlap = times[first][0] < times[second][1] and times[second][0] < times[first][1]
        assert not (overlap and {first, second} & {2, 3, 4, 7})


def test_run_any_worker_count_gives_same_results(command):
    INPUT_DIRECTORY.mkdir()
    for name in "coffee", "astronaut", "chelsea":
        load_sample(f"{name}.png").save(INPUT_DIRECTORY / f"{name}.jpg")
    options = "--to", "1:1", "--to", "300x100", "--json", "-o", "out", "--workers"
    runs = []
    for count in 1, 3:
        runs.append(
            (command("fit", INPUT_DIRECTORY, *options, count).rows, read_files(OUTPUT_DIRECTORY))
        )
        shutil.rmtree(OUTPUT_DIRECTORY)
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
def test_resources_cgroup_limits_apply(tmp_path, monkeypatch, files, threads, free):
    for name, text in (
        files | {"proc/meminfo": "MemTotal: 9000 kB\nMemAvailable:  8000 kB\n"}
    ).items():
        create_files(tmp_path, name)[0].write_text(text)
    monkeypatch.setattr(resources, "_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_budget", None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.get_thread_count(), resources.get_available_memory()) == (
        threads,
        pytest.approx(0.85 * free),
    )


def test_write_name_taken_concurrently_keeps_other_file(monkeypatch):
    """Different stems and targets can produce the same name in concurrent tasks."""
    create_files(INPUT_DIRECTORY, "a.jpg")
    compute_file_digest = storage.compute_file_digest

    def create_after_lookup(file):
        digest = compute_file_digest(file)
        if file == OUTPUT_DIRECTORY / "a_copy.jpg" and digest is None:
            OUTPUT_DIRECTORY.mkdir(exist_ok=True)
            file.write_bytes(b"another's")
        return digest

    monkeypatch.setattr(storage, "compute_file_digest", create_after_lookup)
    run_batch(Copy(), [INPUT_DIRECTORY], OUTPUT_DIRECTORY)
    assert read_files(OUTPUT_DIRECTORY) == {
        "a_copy.jpg": b"another's",
        "a-2_copy.jpg": b"a.jpg",
    }


@pytest.mark.parametrize("names", [["await.jpg"], ["await.jpg", "b.jpg"]])
def test_run_stalled_photo_times_out_and_others_finish(tmp_path, names):
    create_files(INPUT_DIRECTORY, *names)
    timeout = 0.2 if len(names) == 1 else 6  # a worker's start-up counts too
    job = Copy(gate=tmp_path / "gate")
    process = start_driver(job, [INPUT_DIRECTORY], OUTPUT_DIRECTORY, 2, timeout=timeout)
    rows, _ = wait_for_driver(process)
    assert rows[0]["error"] == f"in/await.jpg: timed out after {timeout} s; see --timeout"
    assert process.returncode == 1
    assert read_files(OUTPUT_DIRECTORY) == make_expected_copies(*names[1:])


def test_run_concurrent_run_waits_for_lock(tmp_path):
    create_files(INPUT_DIRECTORY, "await.jpg", "b.jpg")
    job, arguments = Copy(gate=tmp_path / "gate"), ([INPUT_DIRECTORY], OUTPUT_DIRECTORY, 1)
    first = start_driver(job, *arguments)
    try:
        wait_until(lambda: list(tmp_path.glob("*.waiting")))
        second = start_driver(Copy(b"!", job.gate), *arguments)
        assert second.stderr.readline().startswith("waiting for another run")
    finally:
        job.gate.touch()
    wait_for_driver(first), wait_for_driver(second)
    assert read_files(OUTPUT_DIRECTORY) == {
        "await_copy.jpg": b"await.jpg!",
        "b_copy.jpg": b"b.jpg!",
    }


def test_command_sigterm_removes_spooled_input(tmp_path, monkeypatch):
    (temporary_directory := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary_directory))
    process = start_driver(Copy(), ["-"], OUTPUT_DIRECTORY, 1, stdin=subprocess.PIPE)
    wait_until(lambda: list(temporary_directory.glob("*/stdin")))
    process.terminate()
    wait_for_driver(process)
    assert (process.returncode, list(temporary_directory.iterdir())) == (143, [])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_command_full_stdout_gives_one_error_line():
    with Path("/dev/full").open("w") as full:
        paths = create_files(INPUT_DIRECTORY, "a.jpg")
        process = start_driver(Copy(), paths, OUTPUT_DIRECTORY, 1, stdout=full)
    _, messages = wait_for_driver(process)
    assert messages.endswith("error: cannot write to standard output: No space left on device\n")
    assert process.returncode == 1
