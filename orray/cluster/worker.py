"""What each of Ray Train's workers runs."""

import pickle
import threading
from dataclasses import dataclass
from functools import partial

import ray.train
import torch
from ray.train.torch import get_device

from orray.cluster import rendezvous
from orray.cluster.layout import Layout
from orray.cluster.streams import read_ahead
from orray.cluster.tether import Tether
from orray.engine.allocator import keep_freed_memory
from orray.engine.job import Job
from orray.engine.loop import Report, train
from orray.ops.collectives import sum_across_workers


@dataclass(frozen=True)
class Attempt:
    """A job from the step `start` on, with collectives that fail after `timeout` seconds."""

    job: Job
    inputs: list[str]  # Files that every node must see.
    start: int
    timeout: float
    report: Report | None


def work(attempt: Attempt, layout: Layout, tether: Tether) -> None:
    rank, device = ray.train.get_context().get_world_rank(), get_device()
    torch.set_num_threads(max(1, round(layout.cpus)))
    keep_freed_memory()
    with tether.held() as asked:
        if rank == 0:
            tether.tell(pickle.dumps(rendezvous.serve()))
        rendezvous.join(pickle.loads(tether.hear()), rank, layout.workers, attempt.timeout, device)
        stop = partial(_agree, asked, attempt.job.config.log_every if layout.gpu else 1)
        # A report may end the run, and only the first worker knows when its checkpoint is stored.
        train(attempt.job, device, read_ahead, attempt.report if rank == 0 else None, attempt.start, stop)


def _agree(asked: threading.Event, every: int, step: int) -> bool:
    """Whether any worker has been asked to stop. The hosts vote, so no GPU waits for the count."""
    return step % every == 0 and bool(sum_across_workers(torch.tensor([int(asked.is_set())])))
