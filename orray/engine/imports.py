"""Imports for a process that has only just started. This module itself needs nothing slow."""

import gc
from collections.abc import Sequence
from importlib import import_module


def import_for_good(modules: Sequence[str]) -> None:
    """Modules stay to the end, so searching them for garbage, now or during training, is a waste."""
    gc.disable()
    try:
        for name in modules:
            import_module(name)
    finally:
        gc.freeze()
        gc.enable()
