"""The part of a summary that says what made it."""

import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import orray
from orray.data.dataset import Dataset


def provenance(dataset: Dataset) -> dict[str, Any]:
    versions = {"orray": orray.__version__, "python": platform.python_version()}
    for package in ("torch", "ray"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    source = {"uri": dataset.uri, "fingerprint": dataset.index.fingerprint, "simulated": dataset.simulated}
    return {"versions": versions, "dataset": source | {"ingest": dataset.index.ledger.settings}}
