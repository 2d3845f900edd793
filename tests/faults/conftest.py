"""One cluster for all the scenarios, and the table of their recovery times."""

import os
import shutil
import uuid
from functools import partial
from types import SimpleNamespace
from unittest import mock

import pytest

from orray import storage
from tests.faults import damage
from tests.faults.cluster import Cluster
from tests.faults.network import Network, why_impossible


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    if reason := why_impossible() or (not shutil.which("weed") and "SeaweedFS's weed is not on the PATH"):
        pytest.skip(reason)
    with Network(tmp_path_factory.mktemp("network")) as network:
        cluster = Cluster(network)
        with mock.patch.dict(os.environ, cluster.s3.back_door):
            storage.filesystem("s3://").mkdir("orray")
            yield cluster


@pytest.fixture
def start(cluster, tmp_path, record_property):
    """Starts a command on the restored cluster, by default with a new `out` on S3."""
    started = []

    def start(kind, *arguments, **settings):
        settings = {"out": f"s3://orray/{uuid.uuid4().hex}"} | settings
        started.append(kind(cluster, tmp_path / "log", *arguments, record=record_property, **settings))
        return started[-1]

    cluster.restore()
    yield start
    for command in started:
        if not command.has_ended():
            command.kill()


@pytest.fixture
def disk(cluster):
    """A folder on the small disk, as the cluster sees it, and a way to fill that."""
    outside = cluster.network.from_outside(cluster.network.disk)
    yield SimpleNamespace(out=f"{cluster.network.disk}/out", fill=partial(damage.fill, outside))
    shutil.rmtree(outside, ignore_errors=True)  # Empties it.


def pytest_terminal_summary(terminalreporter):
    reports = (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed"))
    if rows := [row for report in reports for name, row in report.user_properties if name == "recovery"]:
        terminalreporter.section("seconds from each fault to new work, or to the error")
        for command, fault, outcome, seconds in rows:
            terminalreporter.line(f"{command:<10}{fault:<58}{outcome:<9}{seconds:4.0f}")
