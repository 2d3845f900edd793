"""Connects to the cluster that the user named, or starts a private one on loopback."""

import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import psutil
import ray
from ray._private import ray_constants, utils
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.node import Node

from orray import storage
from orray.errors import OrrayError

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off:",  # Even with the statistics off, a head may post one report.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite the name, this keeps Linux on 127.0.0.1 too.
    "RAY_ROTATION_MAX_BYTES": "10000000",  # By default each log may grow to 3 GB.
    "RAY_ROTATION_BACKUP_COUNT": "1",
}
# Where storage is, but never the keys to it: a job's environment shows in the dashboard.
FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED")
SYSTEM = {
    "event_stats": False,  # Every process would log pages of them each minute.
    "enable_metrics_collection": False,  # With no dashboard, nothing reads these two.
    "task_events_report_interval_ms": 0,
    "worker_niceness": 0,  # By default 15, at which any other program takes training's cores.
    "idle_worker_killing_time_threshold_ms": 10_000,  # Processes that start with Ray wait for the trainer.
}
# A task on a node that falls silent is retried only once a ping goes unanswered, by default after 7 minutes.
# Ray's servers allow one ping a minute.
PINGS = {"RAY_grpc_client_keepalive_time_ms": "60000", "RAY_grpc_client_keepalive_timeout_ms": "30000"}
NAMESPACE = "orray-private"
QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}


def is_private() -> bool:
    """Whether the cluster is one that `connect` started: this machine, with this environment."""
    return ray.get_runtime_context().namespace == NAMESPACE


@contextmanager
def connect() -> Iterator[None]:
    """Use this process's Ray, or the one in RAY_ADDRESS, which `ray job submit` sets, or a new one."""
    with ExitStack() as stack:
        if not ray.is_initialized():
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="orray-"))
            stack.callback(ray.shutdown)
            if os.environ.get("RAY_ADDRESS", "local") in ("", "local"):
                _start(Path(home))
            else:
                _join()
        yield


def _join() -> None:
    os.environ.update(PINGS | os.environ)
    # Ray refuses variables that the job sets as well, and hands those to every worker anyway.
    job = os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
    variables = {
        name: os.environ[name]
        for name in (*FORWARDED, *storage.SETTINGS)
        if name in os.environ and f'"{name}"' not in job
    }
    try:
        with mock.patch.object(ray_constants, "NUM_REDIS_GET_RETRIES", 1):  # Else it tries for 14 minutes.
            ray.init(runtime_env={"env_vars": variables}, **QUIET)
    except ConnectionError as error:
        raise OrrayError(
            f"Cannot join the Ray cluster at {os.environ['RAY_ADDRESS']}: {str(error).rstrip('.')}. "
            "Start it, or unset RAY_ADDRESS."
        ) from error


def _start(home: Path) -> None:
    ensure_token_if_auth_enabled()  # In the real home, where the user's other Ray tools look for it.
    # A head asks the cloud metadata addresses who hosts it, unless its home holds a launcher's config.
    # So it gets a mirror of the user's home that does.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for entry in Path.home().iterdir():
        if entry.name != "ray_bootstrap_config.yaml":
            (home / entry.name).symlink_to(entry)
    with (
        mock.patch.dict(os.environ, PRIVATE, HOME=str(home)),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),  # Read before PRIVATE was set.
        # These serve autoscalers, dashboards and workers' output, and each is a Python to start and to feed.
        mock.patch.multiple(Node, start_monitor=_skip, start_api_server=_skip, start_log_monitor=_skip),
        mock.patch.object(utils, "get_dashboard_dependency_error", ImportError),  # The agent's least form.
        _deaf_to_sigterm(),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            num_cpus=_usable_cpus(),
            namespace=NAMESPACE,
            _system_config=SYSTEM,
            **QUIET,
        )
    node = ray._private.worker.global_worker.node
    node.kill_all_processes = partial(_end, node)


def _end(node: Node, **gently: Any) -> None:
    """At once, since SIGTERM would go unheard. The raylet's children would outlive it by a minute."""
    with suppress(psutil.NoSuchProcess):
        for raylet in node.all_processes.get(ray_constants.PROCESS_TYPE_RAYLET, []):
            for process in psutil.Process(raylet.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    Node.kill_all_processes(node, check_alive=False)


def _skip(*arguments: Any, **options: Any) -> None:
    pass


@contextmanager
def _deaf_to_sigterm() -> Iterator[None]:
    """Processes started here outlast a scheduler's signal to the whole job, so the workers can save."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _usable_cpus() -> int:
    """Ray honours a container's quota, but not taskset's or SLURM's choice of cores."""
    quota = int(utils.get_num_cpus(override_docker_cpu_warning=True))
    return max(1, min(quota, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else quota))
