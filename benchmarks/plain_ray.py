"""Ray as it comes, without orray's start-up, but on loopback and with its outbound defaults off."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import run

RAY = "ray.scripts.scripts"


@contextmanager
def private():
    """The environment for a process that starts Ray by itself."""
    with tempfile.TemporaryDirectory(prefix="ray-") as home:
        # Without this file, a head asks the cloud metadata addresses who hosts it.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        yield {
            "HOME": home,
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off:",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_worker_niceness": "0",  # As in the Ray that orray starts.
        }


@contextmanager
def running():
    """Start a head, and give the environment in which a command joins it."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with private() as environment:
        run(RAY, "get-auth-token", "--generate", **environment)
        options = ["--include-dashboard=false", f"--port={port}", f"--temp-dir={environment['HOME']}"]
        line = [sys.executable, "-u", "-m", RAY, "start", "--head", "--block", *options]
        with subprocess.Popen(
            line, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as head:
            try:
                if not any("Ray runtime started" in text for text in head.stdout):
                    raise RuntimeError(f"{' '.join(line)} failed.")
                yield environment | {"RAY_ADDRESS": f"127.0.0.1:{port}"}
            finally:
                head.terminate()  # Not `ray stop`, which ends every Ray on the machine.
                head.communicate()


def trainer(work, storage, name="run", **options):
    """A TorchTrainer of one worker. It gets no process group, whose store would listen on every interface."""
    from ray import train
    from ray.train.backend import Backend
    from ray.train.torch import TorchConfig, TorchTrainer

    class Alone(TorchConfig):
        backend_cls = Backend

    return TorchTrainer(
        work,
        torch_config=Alone(),
        scaling_config=train.ScalingConfig(num_workers=1),
        run_config=train.RunConfig(name=name, storage_path=storage),
        **options,
    )
