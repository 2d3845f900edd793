"""Runs a check so that it ends, with its result or with a failure that is fit to print."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from orray.errors import OrrayError
from orray.storage.paths import without_secrets


def attempt[T](check: Callable[[], T], seconds: float) -> T | OrrayError:
    """A call that is stuck, as on a dead network disk, cannot be interrupted: its thread is left behind."""
    outcome: Future[T | OrrayError] = Future()

    def run() -> None:
        try:
            outcome.set_result(check())
        except Exception as error:
            kind = "" if isinstance(error, OrrayError) else f"{type(error).__name__}: "
            # Here on the node, which alone knows its own credentials.
            outcome.set_result(OrrayError(without_secrets(f"{kind}{error}")))

    threading.Thread(target=run, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        return OrrayError(f"No answer in {seconds:g} s.")
