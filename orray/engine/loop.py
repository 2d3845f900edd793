"""The training loop. Every method and both engines run this one."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from orray.data.hashing import mix
from orray.data.plan import lanes_of
from orray.data.reader import Arrays
from orray.engine import hardware
from orray.engine.feed import batches
from orray.engine.job import Job
from orray.engine.journal import Journal
from orray.engine.monitor import Monitor
from orray.engine.step import Step
from orray.methods.base import Method, Setting
from orray.ops.collectives import copy_from_first, rank, world_size

Windows = Callable[[range], Iterator[Arrays]]  # Of those steps.
Stream = Callable[[Windows, range], Iterator[Arrays]]
Report = Callable[[int, float], None]


def train(
    job: Job,
    device: torch.device,
    stream: Stream = operator.call,
    report: Report | None = None,
    start: int | None = None,
    stop: Callable[[int], bool] = lambda step: False,
) -> None:
    """Train as one of the process group's workers, or alone, from the checkpoint at `start` or the last.

    `stream` decides where reading happens. `report` hears the step and score of each validation before the
    last, and may raise to end the run there. `stop` is asked after each step whether to save and return,
    and must give all workers the same answer.
    """
    start = job.run.step() if start is None else start
    config, steps = job.config, range(start, job.steps)
    lanes = lanes_of(rank(), world_size(), config.batch_size)
    share = len(lanes) / config.batch_size
    feed = batches(stream(partial(job.source.windows, lanes=lanes), steps), device)

    torch.manual_seed(job.seed)
    method = job.build(Setting(config.batch_size, lanes, steps.stop, job.source.steps_per_epoch))
    take_step, best = Step(method, config, device, share, len(steps)), -math.inf
    if start:
        take_step.load_state_dict(state := job.run.load(start))
        best = state.pop("best")
        state.clear()
    monitor = Monitor(method, config.batch_size, share)

    with ExitStack() as stack:
        if journal := Journal(job.run, start, config.keep_checkpoints) if rank() == 0 else None:
            stack.callback(journal.close)
        for step, batch in zip(steps, monitor.timed(feed), strict=True):
            hardware.seed(device, mix(job.seed, step, rank()).item())  # So that dropout resumes too.
            rate = config.optimizer.rate(step, steps.stop)
            outputs = take_step(batch, step, rate)

            done = step + 1
            monitor.record({"step": done, "lr": rate}, outputs)
            due, stopping = done % config.checkpoint_every == 0 or done == steps.stop, stop(done)
            saving = due or stopping
            rows = monitor.collect(everything=saving) if saving or done % config.log_every == 0 else []
            # Not at a stop, or its timing could decide which weights are the best.
            score = _validate(take_step, job.validate) if due and job.validate else None
            if score is not None:
                rows[-1]["validation"], best = score, max(best, score)
            if journal:
                journal.log(rows)
            if saving:
                state = take_step.state_dict() | {"best": best}
                state["epoch_steps"] = job.source.steps_per_epoch  # To build the method without its data.
                if journal:
                    journal.checkpoint(done, state, is_best=job.keeps_best and score == best)
            if report and score is not None and done < steps.stop:
                report(done, score)
            if stopping:
                return


@torch.no_grad()
def _validate(take_step: Step, validate: Callable[[Method], float]) -> float:
    method = take_step.method
    take_step.release()
    # On CPUs each worker keeps its own running statistics, and the first's are the ones saved.
    for norm in method.modules():
        if isinstance(norm, _BatchNorm):
            for statistic in norm.buffers():
                copy_from_first(statistic)
    score = validate(method.eval())
    method.train()
    return score
