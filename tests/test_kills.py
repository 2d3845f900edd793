"""A local run that is killed again and again, at seeded random moments."""

import multiprocessing
import random
import signal
import time
from contextlib import suppress
from itertools import count

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import orray
from orray import storage
from orray.engine.journal import Journal
from orray.engine.run import Run
from tests.helpers import TINY, losses

INTERVAL = 3
SETTINGS = TINY | {
    "engine": "local",
    "checkpoint_every": INTERVAL,
    "encoder": "small",
    "encoder.norm": "batch",
}
SETTINGS |= {"optimizer.name": "adamw", "optimizer.lr": 0.002}
# Each attempt is forked from a process that has imported everything.
PRELOADED = [__name__, "orray.pipelines.pretrain", "torch._dynamo"]


def attempt(data, out, steps, taken=None):
    """Tells `taken` of each step as it ends, and then stops short of finishing."""

    def log(journal, rows):
        taken.send(step := next(numbers))
        if step == steps:
            signal.pause()
        logging(journal, rows)

    if taken:
        logging, Journal.log, numbers = Journal.log, log, count(Run(out).step() + 1)
    torch.set_num_threads(1)
    orray.pretrain(data, out, **SETTINGS | {"steps": steps})


@pytest.mark.parametrize("kills", [5, pytest.param(50, marks=pytest.mark.long)])
def test_random_kills_lose_one_logged_interval_and_end_at_the_same_weights(pairs, tmp_path, kills):
    forks, draws, steps = multiprocessing.get_context("forkserver"), random.Random(0), INTERVAL * kills + 10
    forks.set_forkserver_preload(PRELOADED)
    unbroken, broken = Run(str(tmp_path / "unbroken")), Run(str(tmp_path / "broken"))
    lost, repeated = [], []

    def finish(run):
        (process := forks.Process(target=attempt, args=(pairs, run.uri, steps))).start()
        process.join()
        assert process.exitcode == 0

    finish(unbroken)
    for _ in range(kills):
        (hears, tells), reached = forks.Pipe(duplex=False), broken.step()
        (process := forks.Process(target=attempt, args=(pairs, broken.uri, steps, tells))).start()
        tells.close()
        # With no step to wait for, the kill falls in the start: the claim, the rewind or the restoring.
        for _ in range(awaited := min(draws.randint(0, 2 * INTERVAL), steps - reached)):
            reached = hears.recv()
        time.sleep(draws.uniform(0, 0.01 if awaited else 0.1))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        with suppress(EOFError):
            while True:
                reached = hears.recv()
        logged = len(broken.metrics()) if storage.exists(broken.path("metrics.jsonl")) else 0
        lost.append(logged - broken.step())
        repeated.append(reached - broken.step())
    finish(broken)

    print(f"Logged steps lost to each kill: {lost}\nSteps computed again: {repeated}")
    assert 0 <= min(lost) <= max(lost) <= INTERVAL
    assert 0 < max(repeated) <= 2 * INTERVAL  # Training goes on while a checkpoint is written.
    assert losses(broken.uri) == losses(unbroken.uri)
    expected = unbroken.load(steps)["method"]
    assert expected["queue._extra_state"].abs().sum(-1).min() > 0
    torch.testing.assert_close(broken.load(steps)["method"], expected, atol=0, rtol=0)
    board = EventAccumulator(broken.path("tensorboard")).Reload()
    assert [event.step for event in board.Scalars("loss")] == list(range(1, steps + 1))
