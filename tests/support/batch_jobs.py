"""Quick jobs for testing how runs behave. Workers and cluster nodes import them from here."""

import ctypes
import json
import os
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

from anyratio.batch.discovery import find_inputs
from anyratio.batch.jobs.base import WORKER_BYTES, Job, JobOutput, JobResult
from anyratio.batch.runner import Run
from tests.support.paths import ROOT


@dataclass(frozen=True)
class Copy(Job):
    """Copies each file. One named "crash" takes its worker down as a faulty decoder would."""

    tail: bytes = b""
    gate: Path | None = field(default=None, compare=False)  # "wait" files wait until it exists
    gpu: bool = False

    def __call__(self, path):
        start = time.monotonic()
        if path.stem == "crash":
            ctypes.string_at(0)
        if path.stem.endswith("wait"):
            self.gate.with_name(f"{path.stem}.{os.getpid()}.waiting").touch()
            while not self.gate.exists():
                time.sleep(0.02)
        time.sleep(0.1 if path.stem.endswith("slow") else 0)
        print("a library's chatter")
        files = {"_copy.jpg": path.read_bytes() + self.tail}
        gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
        facts = {"process": os.getpid(), "during": [start, time.monotonic()], "gpus": gpus}
        return JobResult([JobOutput("copy", self._row(path) | facts, files)])

    def make_failure(self, path, error):
        return JobResult([JobOutput("copy", self._row(path, error), {})])

    def _row(self, path, error=None):
        return {"input": str(path), "output": None, "error": error}

    def compute_fingerprint(self):
        return "1"

    def estimate_memory(self, pixels):
        return WORKER_BYTES + min(pixels * 100_000, 1 << 30)

    @property
    def requires_gpu(self):
        return self.gpu


def run(job, paths, out, where=1, **options):
    """Every row of a run."""
    each = Run(find_inputs(paths, out), out, **options).rows(job, where)
    return [row for rows in each for row in rows]


def put(folder, *names):
    """Files that each hold their own name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(os.fsencode(name))
    return [folder / name for name in names]


def contents(folder):
    """Every file but the record, hidden ones included."""
    files = (p for p in folder.rglob("*") if p.is_file() and p.name != ".anyratio.jsonl")
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in sorted(files)}


def start(job, paths, out, where, launcher=(), setup="", **options):
    """The command's own machinery around a job from here, in a process of its own."""
    program = (
        setup
        + "\n"
        + (
            "import pickle, signal, sys, anyratio.cli as cli\n"
            # A shell's background job inherits an ignored Ctrl-C.
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            "from anyratio.cli.console import run_and_report\n"
            "asked = pickle.loads(bytes.fromhex(sys.argv.pop()))\n"
            "cli.app.command('run')(lambda: run_and_report(*asked, as_json=True)); cli.main()"
        )
    )
    asked = pickle.dumps((job, paths, out, where)).hex()
    search_path = os.pathsep.join([str(ROOT), os.getenv("PYTHONPATH", "")])
    return subprocess.Popen(
        [*launcher, sys.executable, "-c", program, "run", asked],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": search_path.rstrip(os.pathsep)},
        start_new_session=True,
        **options,
    )


def finish(process):
    """The rows and the messages of a started run."""
    try:
        output, messages = process.communicate(timeout=240)
    finally:
        process.kill()
    assert "Traceback" not in messages, messages
    return [json.loads(line) for line in output.splitlines()], messages
