"""A Ray head and S3 servers on loopback, each ended by its process id."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.helpers import wait_for

BIN = Path(sys.executable).parent
KEYS = {"AWS_ACCESS_KEY_ID": "orray-test", "AWS_SECRET_ACCESS_KEY": "not-a-real-secret"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, ready, **options):
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    try:
        wait_for(lambda: process.poll() is not None or ready())
        assert process.poll() is None, f"{command[0]} did not start"
        yield process
    finally:
        with suppress(psutil.Error):
            family = [*process.children(recursive=True), process]
            for member in family:
                with suppress(psutil.Error):
                    member.kill()
        process.wait()


@contextmanager
def moto():
    """Yields the environment that reaches the server."""
    port = free_port()
    with running([BIN / "moto_server", "-H", "127.0.0.1", "-p", port], lambda: answers(port)):
        yield KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}


def seaweed_command(folder, port):
    """The ports must be its own even in a network of its own, as it names sockets in /tmp after them."""
    command = ["weed", "server", "-s3", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=32"]
    for name, own in ({name: free_port() for name in ("master", "volume", "filer")} | {"s3": port}).items():
        command += [f"-{name}.port={own}", f"-{name}.port.grpc={free_port()}"]
    return command


@contextmanager
def seaweed(folder):
    port = free_port()
    with running(seaweed_command(folder, port), lambda: answers(port), env=os.environ | KEYS, cwd=folder):
        yield KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}


def second_node(address):
    """The command of another node on loopback, which `ray start` will not make."""
    program = f"""
import signal
from ray._private.node import Node
from ray._private.parameter import RayParams
options = dict(num_cpus=0, num_gpus=0, object_store_memory=10**8, dashboard_agent_listen_port={free_port()})
node = Node(RayParams(gcs_address={address!r}, node_ip_address="127.0.0.1", **options))
signal.pause()
"""
    return [sys.executable, "-c", program]


@contextmanager
def ray_head(folder, cwd, cpus=2):
    """`ray start --head` as the README has it. Yields the addresses of the cluster and of its job server."""
    subprocess.run([BIN / "ray", "get-auth-token", "--generate"], check=True, capture_output=True)
    port, dashboard = free_port(), free_port()
    command = [BIN / "ray", "start", "--head", "--block", "--num-cpus", cpus, "--num-gpus", 0]
    command += ["--temp-dir", folder, "--port", port, "--dashboard-port", dashboard]
    command += ["--ray-client-server-port", free_port(), "--dashboard-agent-listen-port", free_port()]
    command += ["--min-worker-port", 0, "--max-worker-port", 0]
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}

    def ready():
        status = [BIN / "ray", "job", "list", "--address", f"http://127.0.0.1:{dashboard}"]
        return answers(dashboard) and subprocess.run(status, capture_output=True).returncode == 0

    with running(command, ready, cwd=cwd, env=environment):
        yield f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"


def submit(jobs, *arguments, cwd):
    """Run `ray job submit` to the end of the job."""
    command = [BIN / "ray", "job", "submit", "--address", jobs, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900
    )
