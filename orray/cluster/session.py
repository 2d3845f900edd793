"""Connects to the cluster that the user named, or starts a private one on loopback."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

from orray import storage
from orray.errors import OrrayError

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off:",  # Even with the statistics off, a head may post one report.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite the name, this keeps Linux on 127.0.0.1 too.
}
# Where storage is, but never the keys to it: a job's environment shows in the dashboard.
FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "AWS_EC2_METADATA_DISABLED")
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
    # Ray refuses variables that the job sets as well, and hands those to every worker anyway.
    job = os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "")
    variables = {
        name: os.environ[name]
        for name in (*FORWARDED, *storage.SETTINGS)
        if name in os.environ and f'"{name}"' not in job
    }
    try:
        ray.init(runtime_env={"env_vars": variables}, **QUIET)
    except ConnectionError as error:
        raise OrrayError(f"Cannot join the Ray cluster at {os.environ['RAY_ADDRESS']}: {error}") from error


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
    ):
        ray.init("local", include_dashboard=False, num_cpus=_usable_cpus(), namespace=NAMESPACE, **QUIET)


def _usable_cpus() -> int:
    """Ray honours a container's quota, but not taskset's or SLURM's choice of cores."""
    quota = int(ray._private.utils.get_num_cpus(override_docker_cpu_warning=True))
    return max(1, min(quota, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else quota))
