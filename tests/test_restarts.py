"""A run outlasts outages, and saves before it obeys a signal, with the results of an unbroken one."""

import signal
from contextlib import contextmanager
from unittest import mock

import pytest

import orray
from orray import storage
from orray.cli import main
from orray.engine.run import Run
from orray.engine.step import Step
from orray.pipelines import training
from tests.helpers import TINY, TINY_PROGRESS, flags, losses

SHORT = TINY | {"engine": "local", "steps": 8, "checkpoint_every": 3}
OUTAGE = storage.Unavailable("Cannot read a shard: no answer.")


@contextmanager
def striking(*faults):
    """Each fault is a step and an error to raise or a signal to send there. They strike in order."""
    take_step, waiting = Step.__call__, list(faults)

    def struck(self, batch, step, rate):
        while waiting and waiting[0][0] == step:
            if isinstance(fault := waiting.pop(0)[1], Exception):
                raise fault
            signal.raise_signal(fault)
        return take_step(self, batch, step, rate)

    with mock.patch.object(Step, "__call__", struck):
        yield waiting


@pytest.fixture(scope="module")
def unbroken(pairs, tmp_path_factory):
    orray.pretrain(pairs, out := tmp_path_factory.mktemp("unbroken"), **SHORT)
    return losses(out)


def test_failures_count_only_while_there_is_no_new_checkpoint(pairs, unbroken, tmp_path, capsys):
    with striking((2, OUTAGE), (4, OUTAGE), (7, OUTAGE)):
        orray.pretrain(pairs, tmp_path, **SHORT, retries=1, log_every=1)
    assert losses(tmp_path) == unbroken
    said = capsys.readouterr().err
    assert said.count("Restarting: cannot read a shard: no answer.\n") == 3
    assert "Resuming from step 3:" in said and "Resuming from step 6:" in said


def test_it_gives_up_with_the_cause_and_resumes_under_other_limits(pairs, unbroken, tmp_path):
    message = "Gave up after 2 failure.*Cannot read a shard.*same command"
    with striking((4, OUTAGE), (5, OUTAGE)), pytest.raises(orray.OrrayError, match=message):
        orray.pretrain(pairs, tmp_path, **SHORT, retries=1)
    orray.pretrain(pairs, tmp_path, **SHORT, min_workers=1, collective_timeout=60, max_wait=1)
    assert losses(tmp_path) == unbroken


def test_a_users_error_is_not_retried(pairs, tmp_path):
    with striking((0, orray.OrrayError("Mend this."))), pytest.raises(orray.OrrayError, match=r"^Mend this"):
        orray.pretrain(pairs, tmp_path, **SHORT)
    with pytest.raises(orray.OrrayError, match="--min-workers cannot be above --workers"):
        orray.pretrain(pairs, tmp_path, **SHORT, workers=2, min_workers=3)


@pytest.mark.parametrize(
    ("signals", "status", "saved"),
    [([signal.SIGINT], 130, 5), ([signal.SIGTERM] * 2, 143, 5), ([signal.SIGINT] * 2, 130, 3)],
)
def test_a_signal_waits_for_a_checkpoint_but_a_second_ctrl_c_does_not(
    pairs, unbroken, tmp_path, signals, status, saved
):
    command = ["pretrain", *flags(SHORT | {"data": pairs, "out": tmp_path})]
    handler = signal.getsignal(signal.SIGINT)
    with striking(*((4, each) for each in signals)), pytest.raises(SystemExit) as stop:
        main(command)
    assert (stop.value.code, Run(str(tmp_path)).step()) == (status, saved)
    assert signal.getsignal(signal.SIGINT) is handler
    main(command)
    assert losses(tmp_path) == unbroken


def test_a_stop_validates_nothing_and_leaves_the_best_weights_alone(videos, tmp_path):
    settings = TINY_PROGRESS | {"engine": "local", "steps": 4, "checkpoint_every": 2}
    with striking((2, signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        orray.pretrain(videos, tmp_path, **settings)
    run = Run(str(tmp_path))
    assert (run.step(), run.chosen()["step"]) == (3, 2)
    assert [row["step"] for row in run.metrics() if "validation" in row] == [2]


def test_a_restart_waits_for_storage_rather_than_spend_the_retries(pairs, unbroken, tmp_path):
    listing, refusals = storage.listing, iter([OUTAGE] * 5)

    def flaky(folder):
        if not waiting and (error := next(refusals, None)):
            raise error
        return listing(folder)

    with (
        striking((4, OUTAGE)) as waiting,
        mock.patch.object(training, "ASKING_SECONDS", 0),
        mock.patch.object(storage, "listing", flaky),
    ):
        orray.pretrain(pairs, tmp_path, **SHORT, retries=1)
    assert losses(tmp_path) == unbroken
