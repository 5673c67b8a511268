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

    def read_metric(self, name, **labels):
        """The sum of the samples that have this name and these labels."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )


@contextmanager
def start_server(*options, subcommand="serve", token=None, key=None):
    """Run `anyratio serve` or `edit`. On exit, fail if it logged a traceback."""
    secrets = {"ANYRATIO_TOKEN": token, "ANYRATIO_SIGNING_KEY": key}
    environment = {name: value for name, value in (os.environ | secrets).items() if value}
    argv = [
        sys.executable,
        "-m",
        "anyratio",
        subcommand,
        "--port",
        0,
        *(["--timeout", TIMEOUT_SECONDS] if subcommand == "serve" else []),
        *options,
    ]
    with tempfile.TemporaryDirectory() as directory:
        log = Path(directory, "log")
        with log.open("w") as file:
            process = subprocess.Popen(list(map(str, argv)), env=environment, stderr=file)

        def find_url():
            assert process.poll() is None, log.read_text()
            return re.search(r"serving at (\S+) ", log.read_text())

        try:
            url = wait_until(find_url)[1]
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
def start_thumbor(program, photo_directory, *options, **settings):
    """Run thumbor on a directory of photos, and yield an httpx client for it."""
    settings = {
        "LOADER": "thumbor.loaders.file_loader",
        "FILE_LOADER_ROOT_PATH": str(photo_directory),
        "STORAGE": "thumbor.storages.no_storage",
    } | settings
    with (
        tempfile.TemporaryDirectory() as directory,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        listener.setblocking(False)
        config = Path(directory, "thumbor.conf")
        config.write_text("".join(f"{name} = {value!r}\n" for name, value in settings.items()))
        argv = list(map(str, [program, "--conf", config, "--fd", listener.fileno(), *options]))
        process = subprocess.Popen(argv, pass_fds=[listener.fileno()], process_group=0)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        listener.close()
        try:
            with httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                client.get("/healthcheck").raise_for_status()
                yield client
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # with any processes that it forked
            process.wait()
