"""Keeps every test, and every process that one starts, away from the network and the user's settings."""

import os
import tempfile
import uuid
from pathlib import Path

import pytest

_home = tempfile.TemporaryDirectory(prefix="orray-home-")
(Path(_home.name) / "ray_bootstrap_config.yaml").write_text("{}")  # Else a head asks who hosts it.
_SETTINGS = ("AWS_", "RAY_", "ORRAY_CACHE_", "ORRAY_STORAGE_", "ORRAY_S3_")
for _name in [name for name in os.environ if name.startswith(_SETTINGS)]:
    del os.environ[_name]
os.environ.update(
    HOME=_home.name,
    AWS_EC2_METADATA_DISABLED="true",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="off:",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    HF_HUB_OFFLINE="1",
    ORT_DISABLE_TELEMETRY="1",
    LIGHTLY_DID_VERSION_CHECK="True",
    GLOO_SOCKET_IFNAME="lo0" if os.uname().sysname == "Darwin" else "lo",
)


@pytest.fixture(scope="session")
def flaky_server():
    from tests.flaky import Flaky

    yield (server := Flaky())
    server.stop()


@pytest.fixture
def flaky(flaky_server, monkeypatch):
    """An S3 server that fails on request, with an empty folder at its `uri`."""
    from orray import storage
    from tests.servers import KEYS

    endpoint = f"http://127.0.0.1:{flaky_server.port}"
    for name, value in (KEYS | {"AWS_ENDPOINT_URL": endpoint, "ORRAY_S3_ANSWERED": ""}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("orray.storage.outages.FIRST_PAUSE", 0.001)
    monkeypatch.setattr("orray.storage.outages.LONGEST_PAUSE", 0.02)
    flaky_server.fault, flaky_server.uri = lambda request: None, f"s3://flaky/{uuid.uuid4().hex}"
    storage.filesystem("s3://").call_s3("create_bucket", Bucket="flaky")
    flaky_server.requests.clear()
    return flaky_server


@pytest.fixture(params=["disk", "s3"])
def anywhere(request, tmp_path):
    """The URI of an empty folder."""
    return request.getfixturevalue("flaky").uri if request.param == "s3" else str(tmp_path)


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """The URI of a small dataset of intensity and depth: three training cases and a test case."""
    from tests.helpers import write_pairs

    return write_pairs(tmp_path_factory.mktemp("pairs") / "data").uri


@pytest.fixture(scope="session")
def rooms(tmp_path_factory):
    """The URI of a few short simulated cases, with labels and masks."""
    import orray

    return orray.simulate(
        "tof", tmp_path_factory.mktemp("rooms"), cases=6, seconds=20, size=18, engine="local"
    ).uri


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    """The URI of a few tiny colour videos of unequal length, whose frames show how far they have come."""
    from tests.helpers import VIDEO_LENGTHS, write_videos

    return write_videos(tmp_path_factory.mktemp("videos"), VIDEO_LENGTHS).uri


@pytest.fixture(scope="session")
def progress_run(videos, tmp_path_factory):
    """The URI of a progress model that has learnt those."""
    import orray

    settings = {
        "views.size": 16,
        "method.hidden": 8,
        "method.gradient_frames": 8,
        "steps": 50,
        "device": "cpu",
    }
    orray.pretrain(
        videos, out := tmp_path_factory.mktemp("progress"), method="progress", engine="local", **settings
    )
    return str(out)
