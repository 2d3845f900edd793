"""Where a command's work runs, and where its output may go."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from orray.data.writer import Map
from orray.errors import OrrayError
from orray.pipelines.progress import counted


def check_lasting(out: str) -> None:
    if "/runtime_resources/working_dir_files/" in f"{out}/":
        raise OrrayError(
            f"{out} is inside Ray's temporary copy of --working-dir and would vanish with the job. "
            "Give --out an absolute path or an s3:// URI."
        )


@contextmanager
def cluster(engine: str) -> Iterator[None]:
    """One Ray for all the work in the block, if the engine needs one."""
    if engine == "local":
        yield
        return
    if find_spec("ray") is None:
        raise OrrayError("Ray is not installed. Install it, or use --engine local.")
    from orray.cluster.session import connect

    with connect():
        yield


@contextmanager
def mapper(
    engine: str, out: str | None, inputs: Sequence[str], device: str = "cpu", noun: str = "shards"
) -> Iterator[Map]:
    """An ordered map over shards, with a progress line. Its tasks read `inputs` and write in `out`."""

    def shown(apply: Map) -> Map:
        def run(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
            return counted(apply(function, items), len(items), noun)

        return run

    if engine == "local":
        yield shown(map)
        return
    with cluster(engine):
        from orray.cluster import nodes, streams

        nodes.check_shared(out, inputs)
        gpu = nodes.uses_gpus(device)
        yield shown(lambda function, items: streams.parallel_map(function, items, gpu))
