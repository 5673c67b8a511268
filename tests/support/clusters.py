"""A Ray cluster and an S3 server, which listen on loopback and contact no other host.

Run as a program, this is the Ray cluster.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import psutil

from anyratio.image_io.encoding import write_output_file
from tests.support.paths import ROOT
from tests.support.polling import wait_until

LOOPBACK = "127.0.0.1"
RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray to loopback
    "RAY_enable_metrics_collection": "0",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",  # notice a dead node soon; a slow one still gets 10 s
    "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")])),
}
S3_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "tester",
    "AWS_SECRET_ACCESS_KEY": "only-for-this-server",
    "AWS_SESSION_TOKEN": "",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": LOOPBACK,
    "no_proxy": LOOPBACK,
}


def find_free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def get_process_tree(process):
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def kill_process_tree(process):
    for member in get_process_tree(process):
        with suppress(psutil.NoSuchProcess):
            member.kill()


class Server:
    """A child process and its descendants."""

    def __init__(self, command, log, **options):
        self.log = log
        with log.open("wb") as file:
            self.process = psutil.Popen(
                list(map(str, command)),
                stdout=file,
                stderr=subprocess.STDOUT,
                cwd=log.parent,
                **options,
            )

    def wait_until(self, condition):
        wait_until(lambda: self.process.poll() is not None or condition())
        assert self.process.poll() is None, self.log.read_text()

    def get_addresses(self):
        """Return the local and remote addresses of their sockets."""
        found = set()
        for process in get_process_tree(self.process):
            with suppress(psutil.NoSuchProcess):
                for connection in process.net_connections():
                    found |= {
                        end.ip.removeprefix("::ffff:")
                        for end in (connection.laddr, connection.raddr)
                        if end
                    }
        return found

    def kill(self):
        kill_process_tree(self.process)
        self.process.wait()


class RayCluster(NamedTuple):
    address: str
    nodes: list[psutil.Process]  # connection one's raylet, which is the parent of its workers
    server: Server


@contextmanager
def ray_cluster(*nodes):
    """Each node is a dictionary of its resources. The first is the head."""
    # Not pytest's directory: Ray's socket names must be short.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        environment = {"RAY_TMPDIR": directory, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        ready_file = Path(directory, "started.json")
        with mock.patch.dict(os.environ, RAY_ENVIRONMENT | environment):
            command = [sys.executable, __file__, json.dumps(nodes), ready_file]
            server = Server(command, Path(directory, "log"), stdin=subprocess.PIPE)
            try:
                server.wait_until(ready_file.exists)
                address, *raylets = json.loads(ready_file.read_text())
                yield RayCluster(address, list(map(psutil.Process, raylets)), server)
            finally:
                server.kill()


@contextmanager
def s3_server(directory, bucket):
    """Yield the server, with the environment set for its clients."""
    credentials = {
        "accessKey": S3_ENVIRONMENT["AWS_ACCESS_KEY_ID"],
        "secretKey": S3_ENVIRONMENT["AWS_SECRET_ACCESS_KEY"],
    }
    identity = {
        "name": "tester",
        "credentials": [credentials],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    command = [
        *(
            "weed",
            "server",
            "-s3",
            f"-dir={directory}",
            "-s3.config=s3.json",
            "-master.telemetry=false",
        ),
        *(f"-{name}={LOOPBACK}" for name in ("ip", "ip.bind", "s3.ip.bind")),
        *(f"-{name}={port}" for name, port in ports.items()),
        *("-s3.port.iceberg=0", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"),
        *("-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"),
        *("-master.peers=none",),
    ]
    endpoint = f"http://{LOOPBACK}:{ports['s3.port']}"
    settings = S3_ENVIRONMENT | {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint}

    def is_ready():
        with suppress(OSError):
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return direct.open(f"{endpoint}/status").close() or True

    with mock.patch.dict(os.environ, settings):
        server = Server(command, directory / "log")
        try:
            server.wait_until(is_ready)
            from pyarrow.fs import S3FileSystem

            S3FileSystem(
                access_key=credentials["accessKey"],
                secret_key=credentials["secretKey"],
                region=settings["AWS_REGION"],
                endpoint_override=endpoint,
                allow_bucket_creation=True,
            ).create_dir(bucket)
            yield server
        finally:
            server.kill()


def _serve_ray(nodes, ready_file):
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, the head's API server asks three clouds'
    # metadata addresses and tells Ray's makers that statistics are off. Ray Data does not need it.
    with mock.patch.object(Node, "start_api_server"):
        cluster = Cluster()
        common = {"node_ip_address": LOOPBACK, "include_dashboard": False, "no_monitor": True}
        added = [cluster.add_node(**common, **resources) for resources in nodes]
    raylets = [node.all_processes["raylet"][0].process.pid for node in added]
    write_output_file(ready_file, json.dumps([cluster.address, *raylets]).encode())
    sys.stdin.read()  # exit when the parent closes the pipe


if __name__ == "__main__":
    _serve_ray(json.loads(sys.argv[1]), Path(sys.argv[2]))
