"""Self-supervised training on Ray for surgical workflow analysis."""

from importlib import import_module
from typing import Any

from orray.errors import OrrayError

__version__ = "0.1.0"

# Imported on first use: readers and `orray --help` must not pay for torch or Ray.
_HOMES = {
    "HSMM": "orray.temporal.hsmm",
    "chain": "orray.pipelines.chain",
    "changepoints": "orray.pipelines.changepoints",
    "doctor": "orray.pipelines.doctor",
    "embed": "orray.pipelines.embed",
    "export": "orray.pipelines.export",
    "finetune": "orray.pipelines.finetune",
    "hsmm": "orray.pipelines.hsmm",
    "ingest": "orray.pipelines.ingest",
    "inspect": "orray.pipelines.inspect",
    "load": "orray.pipelines.trained",
    "predict": "orray.pipelines.predict",
    "pretrain": "orray.pipelines.pretrain",
    "relabel": "orray.pipelines.relabel",
    "report": "orray.pipelines.report",
    "simulate": "orray.pipelines.simulate",
    "sinkhorn": "orray.ops.sinkhorn",
    "suggest": "orray.pipelines.suggest",
    "sweep": "orray.pipelines.sweep",
    "withdraw": "orray.pipelines.withdraw",
}
__all__ = ["OrrayError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orray' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
