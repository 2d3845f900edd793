"""Reads the JSON that runs and sweeps leave behind, and refuses what a report could not show."""

import json
import math
from collections.abc import Mapping
from typing import Any

from orray import storage
from orray.errors import OrrayError, check_version

FORMAT_VERSION = 1
SWEEP, SUMMARY, METRICS = "sweep.json", "summary.json", "metrics.jsonl"
CONFIG, ORIGIN, CARD = "config.yaml", "run.json", "bundle.json"
NUMBER = int | float
Document = dict[str, Any]


def is_number(value: object) -> bool:
    return isinstance(value, NUMBER) and math.isfinite(value)


def require(document: Any, fields: Mapping[str, Any], name: str) -> None:
    """Each field must be of its type, or one of its tuple of values. A missing one counts as None."""
    if not isinstance(document, dict):
        raise OrrayError(f"{name} is damaged: it is not a JSON object.")
    for key, allowed in fields.items():
        value = document.get(key)
        if not (value in allowed if isinstance(allowed, tuple) else isinstance(value, allowed)):
            fault = f"{key!r} cannot be {value!r:.40}" if key in document else f"it has no {key!r}"
            raise OrrayError(f"{name} is damaged: {fault}.")


def _parse(content: bytes, name: str) -> Document:
    try:
        document = json.loads(content)
    except ValueError, RecursionError:
        raise OrrayError(f"{name} is damaged: it is not valid JSON.") from None
    require(document, {}, name)
    return document


def read_document(uri: str) -> Document:
    document = _parse(storage.read(uri), uri)
    require(document, {"format_version": int}, uri)
    check_version(uri, document["format_version"], FORMAT_VERSION)
    return document


def read_summary(run: str) -> Document:
    summary = read_document(uri := storage.join(run, SUMMARY))
    require(summary, {"versions": dict, "dataset": dict, "metrics": dict}, uri)
    require(summary["dataset"], {"uri": str, "fingerprint": str, "simulated": bool}, uri)
    groups = [summary["metrics"]]
    if "task" in summary:
        about = {"task": ("activity", "segmentation", "action"), "init": str, "labels": NUMBER}
        scores = {"classes": list, "by_class": dict, "by_case": dict, "confusion": list}
        require(summary, about | scores | {"validation": NUMBER | None}, uri)
        size, rows = len(summary["classes"]), summary["confusion"]
        if not size or [isinstance(row, list) and sum(map(is_number, row)) for row in rows] != [size] * size:
            raise OrrayError(f"{uri} is damaged: its confusion matrix does not fit its {size} classes.")
        groups += [*summary["by_class"].values(), *summary["by_case"].values()]
    require(summary, {"people": list | None, "classes": list if "people" in summary else object}, uri)
    for person in summary.get("people") or []:
        require(
            person,
            dict.fromkeys(("case", "camera", "person"), str) | {"seconds": dict, "no_data": NUMBER},
            uri,
        )
        require(person["seconds"], dict.fromkeys(summary["classes"], NUMBER), uri)
    for figures in groups:
        require(figures, {}, uri)
        require(figures, dict.fromkeys(figures, NUMBER | None), uri)
    return summary


def read_series(run: str) -> dict[str, list[tuple[float, float]]]:
    """The (step, value) pairs of each logged quantity; none if the run logged nothing."""
    uri = storage.join(run, METRICS)
    lines = storage.read_log(uri).split(b"\n")[:-1] if storage.exists(uri) else []  # Whole lines only.
    series: dict[str, list[tuple[float, float]]] = {}
    for number, line in enumerate(lines, 1):
        row = _parse(line, where := f"Line {number} of {uri}")
        require(row, {"step": NUMBER}, where)
        for name, value in row.items():
            if name not in ("step", "time") and is_number(value):
                series.setdefault(name, []).append((row["step"], value))
    return series
