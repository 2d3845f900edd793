"""Ray Data: one ordered stream for each training worker, and ordered maps for batch work."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import ray
from ray.data import DataContext, Dataset, Datasource, ExecutionResources, ReadTask
from ray.data._internal.execution.execution_callback import ExecutionCallback
from ray.data.block import BlockMetadata
from ray.exceptions import RayError, RayTaskError, TaskUnschedulableError

from orray.cluster.nodes import on
from orray.data.reader import Arrays, in_pieces
from orray.engine.allocator import keep_freed_memory
from orray.engine.prefetch import prefetch
from orray.errors import Lost, OrrayError

Produce = Callable[[], Iterator[Any]]
REST_SECONDS = 0.05
ITEMS_HELD = 10  # By one stream at a time, with room to spare: Ray spills when its store is 80% full.
RETRIES = 5  # Of a map's task whose process died.


def read_ahead(windows: Callable[[range], Iterator[Arrays]], steps: range) -> Iterator[Arrays]:
    """A worker's windows. It reads the first itself, so that training need not wait for Ray Data to start."""
    yield (first := next(windows(steps)))
    if rest := steps[len(next(iter(first.values()))) :]:
        del first
        try:
            yield from stream(partial(_pieces, windows, rest, _item_bytes()))
        except Lost as error:
            if not isinstance(error.__cause__, TaskUnschedulableError):
                raise
            yield from windows(rest)  # A node under notice starts no task, and the run has yet to save.


def _pieces(windows: Callable[[range], Iterator[Arrays]], steps: range, limit: float) -> Iterator[Arrays]:
    """A window holds a chunk for each lane, which may be more than a small object store can."""
    return in_pieces(prefetch(windows(steps)), limit)


def stream[T](produce: Callable[[], Iterator[T]]) -> Iterator[T]:
    """Run a generator in a Ray Data task on this node, a few items ahead. Arrays arrive without a copy.

    The task reserves no CPU, since the worker has reserved enough for both. So no number of workers or
    streams can starve it.
    """
    node = ray.get_runtime_context().get_node_id()
    # Ray would retry it from its first item, which may be days back. The run restarts instead.
    task = partial(_produce, [ray.put(produce)])  # By reference: it may name thousands of recordings.
    dataset = _dataset([task], num_cpus=0, label_selector=on(node), ray_remote_args={"max_retries": 0})
    # No allowance to hoard blocks: Ray Data then lets one through whenever the consumer is waiting.
    dataset.context.execution_options.resource_limits = ExecutionResources.for_limits(object_store_memory=1)
    return _items(dataset)


def _item_bytes() -> float:
    """The largest item with which a stream for each of this node's GPUs, or CPUs, spills nothing."""
    node = ray.get_runtime_context().get_node_id()
    has = next(each["Resources"] for each in ray.nodes() if each["NodeID"] == node)
    return has["object_store_memory"] / (ITEMS_HELD * max(2, has.get("GPU") or has.get("CPU", 0)))


def parallel_map[T](function: Callable[[Any], T], items: Sequence[Any], gpu: bool = False) -> Iterator[T]:
    """`map`, in order, spread over the cluster."""
    shared = ray.put(function)  # It may hold a model.
    # Enough tasks to balance the load, but not one for each of thousands of tiny items.
    size = min(32, -(-len(items) // (16 * int(ray.cluster_resources().get("CPU", 1)))))
    # By reference, as Ray Data cannot take a task whose own pickle passes a megabyte.
    parts = [partial(_apply, [shared, ray.put(items[at : at + size])]) for at in range(0, len(items), size)]
    return _items(_dataset(parts, num_cpus=1, num_gpus=int(gpu), ray_remote_args={"max_retries": RETRIES}))


def _produce(stored: list[ray.ObjectRef]) -> Iterator[Any]:
    return ray.get(stored[0])()


def _apply(stored: list[ray.ObjectRef]) -> Iterator[Any]:
    function, items = ray.get(stored)
    return map(function, items)


class _Rest(ExecutionCallback):
    """While blocks wait for their consumer, Ray Data's scheduler spins, and takes the GIL from training."""

    def on_execution_step(self, executor: Any) -> None:
        if any(operator.in_task_output_backpressure for operator in executor._topology):
            time.sleep(REST_SECONDS)


class _Forget(ExecutionCallback):
    """Ray Data keeps statistics of every block, and a stream may last for days."""

    def on_execution_step(self, executor: Any) -> None:
        for operator in executor._topology:
            del getattr(operator, "_output_blocks_stats", [])[:-1]


class _Generators(Datasource):
    def __init__(self, generators: Sequence[Produce]) -> None:
        super().__init__()
        self.generators = generators

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, parallelism: int, *args: Any, **kwargs: Any) -> list[ReadTask]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        return [ReadTask(partial(_blocks, generator), unknown) for generator in self.generators]


def _dataset(generators: Sequence[Produce], **resources: Any) -> Dataset:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # Nothing else bounds the retries.
    context = DataContext.get_current().copy()
    context.execution_options.preserve_order = True
    context.target_max_block_size = 1  # Each item is a block, sent as soon as it is made.
    context.custom_execution_callback_classes = [*context.custom_execution_callback_classes, _Rest, _Forget]
    context.enable_progress_bars = context.print_on_execution_start = False
    with DataContext.current(context):
        return ray.data.read_datasource(
            _Generators(generators), override_num_blocks=len(generators), **resources
        )


def _items(dataset: Dataset) -> Iterator[Any]:
    for block in _tables(dataset):
        header, *buffers = (column[0].as_buffer() for column in block.columns)
        item = pickle.loads(header, buffers=buffers)
        if isinstance(item, OrrayError):
            raise item
        yield item


def _tables(dataset: Dataset) -> Iterator[pa.Table]:
    try:
        yield from dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    except RayTaskError:
        raise
    except RayError as error:
        raise Lost(f"A task that reads data died ({type(error).__name__}). Was it out of memory?") from error


def _blocks(generator: Produce) -> Iterator[pa.Table]:
    keep_freed_memory()
    try:
        yield from map(_block, generator())
    except OrrayError as error:
        yield _block(error)  # Raised here, it would reach the user inside pages of Ray's tracebacks.


def _block(item: Any) -> pa.Table:
    """One row: the pickled item, then each of its arrays' memory as it stands."""
    buffers: list[pickle.PickleBuffer] = []
    header = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
    parts = [pa.py_buffer(part) for part in (header, *(buffer.raw() for buffer in buffers))]
    columns = [
        pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.array([0, part.size]).buffers()[1], part])
        for part in parts
    ]
    return pa.table(columns, names=[f"part{number}" for number in range(len(columns))])
