"""Real servers on free loopback ports."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.polling import TIMEOUT_SECONDS, wait_until


@dataclass
class Server:
    url: str
    process: subprocess.Popen
    client: httpx.Client  # sends the token, if there is one
    log: Path

    def metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextmanager
def serving(*options, token=None, key=None):
    """Fails on leaving if the server logged a traceback."""
    secrets = {"ANYRATIO_TOKEN": token, "ANYRATIO_SIGNING_KEY": key}
    environment = {name: value for name, value in (os.environ | secrets).items() if value}
    call = [
        sys.executable,
        "-m",
        "anyratio",
        "serve",
        "--port",
        0,
        "--timeout",
        TIMEOUT_SECONDS,
        *options,
    ]
    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        with log.open("w") as file:
            process = subprocess.Popen(list(map(str, call)), env=environment, stderr=file)

        def announced():
            assert process.poll() is None, log.read_text()
            return re.search(r"serving at (\S+) ", log.read_text())

        try:
            url = wait_until(announced)[1]
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            with httpx.Client(
                base_url=url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=False
            ) as client:
                client.get("/health").raise_for_status()
                yield Server(url, process, client, log)
        finally:
            process.kill()
            process.wait()
        assert "Traceback" not in log.read_text(), log.read_text()


@contextmanager
def thumbor(program, folder, *options, **settings):
    """A real thumbor over a folder of photos, as an httpx client."""
    settings = {
        "LOADER": "thumbor.loaders.file_loader",
        "FILE_LOADER_ROOT_PATH": str(folder),
        "STORAGE": "thumbor.storages.no_storage",
    } | settings
    with tempfile.TemporaryDirectory() as scratch, socket.create_server(("127.0.0.1", 0)) as bound:
        bound.setblocking(False)
        config = Path(scratch, "thumbor.conf")
        config.write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        call = list(map(str, [program, "--conf", config, "--fd", bound.fileno(), *options]))
        process = subprocess.Popen(call, pass_fds=[bound.fileno()], process_group=0)
        url = f"http://127.0.0.1:{bound.getsockname()[1]}"
        bound.close()
        try:
            with httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                client.get("/healthcheck").raise_for_status()
                yield client
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # with any processes that it forked
            process.wait()
