"""Checkpoints that are damaged, interrupted or written by a worker that should have ended."""

import pickle
import shutil
from itertools import count
from pathlib import Path

import pytest
import torch

from orray import OrrayError, storage
from orray.engine import lease
from orray.engine.checkpoints import Damaged
from orray.engine.journal import Journal
from orray.engine.run import Run

DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "flipped": lambda content: content[:100] + bytes([content[100] ^ 4]) + content[101:],
    "empty": lambda content: b"",
}


def train(run, scores, keep=2):
    """A step and a checkpoint for each validation score, from where the run stands."""
    start = run.rewind()
    journal, best = Journal(run, start, keep), run.load(start)["best"] if start else 0
    try:
        for step, score in enumerate(scores[start:], start + 1):
            best = max(best, score)
            journal.log([{"step": step, "validation": score}])
            state = {"method": {"weight": torch.full((3,), score)}, "optimizer": {}, "best": best}
            journal.checkpoint(step, state, is_best=score == best)
    finally:
        journal.close()
    return run


def spoil(run, name, how="cut"):
    storage.write(uri := run.saved.uri(name), DAMAGE[how](storage.read(uri)))


def weight(run):
    return run.chosen()["method"]["weight"][0].item()


def files(run):
    return {uri: storage.read(uri) for uri in storage.walk(run.uri)}


@pytest.fixture
def run(tmp_path):
    return Run(str(tmp_path / "run"))


@pytest.mark.parametrize("how", DAMAGE)
def test_a_run_falls_back_to_its_last_whole_checkpoint(run, how, capsys):
    spoil(train(run, [1, 2, 3], keep=3), 3, how)
    spoil(run, 2, how)
    assert run.rewind() == 1
    assert (run.checkpoints(), [row["step"] for row in run.metrics()], weight(run)) == ([1], [1], 1)
    assert Path(f"{run.checkpoint_uri(3)}.damaged").exists()
    assert f"{run.checkpoint_uri(3)} is damaged: going back to step 1." in capsys.readouterr().err


def test_the_best_weights_go_back_too(anywhere):
    spoil(run := train(Run(anywhere), [5, 1, 9]), 3)
    assert weight(train(run, [5, 1, 2])) == 5  # As on other hardware, where the 9 does not come again.


def test_no_flipped_bit_changes_a_checkpoint_unnoticed(run):
    run.save(1, {"weight": torch.arange(1.0, 5)})
    whole = (path := Path(run.checkpoint_uri(1))).read_bytes()
    for place in range(len(whole)):
        content = bytearray(whole)
        content[place] ^= 16 if place % 2 else 1 << place // 2 % 8
        path.write_bytes(content)
        try:
            assert run.load(1)["weight"].tolist() == [1, 2, 3, 4]
        except Damaged:
            continue


def test_with_no_whole_checkpoint_nothing_is_touched(run):
    for step in train(run, [1, 2]).checkpoints():
        spoil(run, step)
    before = files(run)
    with pytest.raises(OrrayError, match=r"Every checkpoint in .* is damaged"):
        run.rewind()
    assert files(run) == before


def test_best_weights_that_are_left_alone_are_kept_aside(run):
    best = train(run, [0.5, 0.9, 0.1]).chosen()
    for step in run.checkpoints():
        storage.remove(run.saved.uri(step))
    assert run.rewind() == 0
    torch.testing.assert_close(run.saved.load(f"earlier-{best['step']:08d}.pt")["method"], best["method"])


def test_an_outage_is_not_taken_for_damage(flaky, monkeypatch):
    before = files(run := train(Run(flaky.uri), [1, 2]))
    monkeypatch.setenv("ORRAY_STORAGE_PATIENCE", "0")
    flaky.fault = lambda request: "cut" if request.path.endswith("2.pt") else None
    with pytest.raises(storage.Unavailable):
        run.rewind()
    flaky.fault = lambda request: None
    assert files(run) == before


def test_damaged_best_weights_are_rebuilt_or_missed_aloud(run):
    spoil(train(run, [5, 1]), "best.pt")
    assert (run.rewind(), weight(run)) == (2, 5)
    storage.remove(train(run, [5, 1, 2]).saved.uri("best.pt"))
    for use in (run.rewind, run.chosen):
        with pytest.raises(OrrayError, match=r"best\.pt"):
            use()


def test_a_kill_at_any_write_keeps_the_best_weights_with_their_checkpoint(run, monkeypatch):
    def failing(function, calls, fatal):
        def call(*given):
            if ".pt" in given[0] and next(calls) >= fatal:
                raise KeyboardInterrupt
            return function(*given)

        return call

    scores = [3, 1, 4, 5]
    for fatal in count():
        shutil.rmtree(run.uri, ignore_errors=True)
        with monkeypatch.context() as patch:
            calls = count()
            for name in ("write", "move", "remove"):
                patch.setattr(storage, name, failing(getattr(storage, name), calls, fatal))
            try:
                train(run, scores)
                break
            except KeyboardInterrupt:
                pass
        reached = scores[: run.rewind()]
        assert weight(train(run, [*reached, 0.5])) == max(reached, default=0.5)
    assert fatal > 10


@pytest.mark.parametrize("loss", [storage.remove, lambda uri: storage.write(uri, b"")])
def test_a_finished_run_gives_the_weights_that_it_reported_or_none(run, loss):
    stage = Run(run.path("encoder"))
    for step in (1, 2):
        stage.save(step, {})
    train(run, [5, 1, 2]).finish({})
    for each, name in ((run, "best.pt"), (stage, 2)):
        assert each.chosen()["step"] == (1 if each is run else 2)
        loss(each.saved.uri(name))
        with pytest.raises(OrrayError, match="the run's results are of its weights at step"):
            each.chosen()


def test_retention_can_change_and_never_takes_the_last_whole_checkpoint(run):
    assert train(run, [1, 2, 3, 4], keep=3).checkpoints() == [2, 3, 4]
    train(run, [1, 2, 3, 4, 5], keep=1)
    assert sorted(storage.listing(run.saved.folder)) == ["best.pt", "step-00000005.pt"]
    storage.write(run.checkpoint_uri(6), b"as a faulty disk has kept it")
    with pytest.raises(Damaged):
        run.saved.prune(1)
    assert run.rewind() == 5


def test_half_a_row_from_a_full_disk_is_dropped(run):
    with open(train(run, [1, 2]).path("metrics.jsonl"), "ab") as file:
        file.write(b'{"step": 3, "vali')
    assert len(run.metrics()) == 2
    assert [row["step"] for row in train(run, [1, 2, 3]).metrics()] == [1, 2, 3]


def test_a_worker_that_outlives_its_driver_or_its_attempt_stores_nothing(run):
    with lease.holding(run.uri):
        sent = pickle.dumps(train(run, [1]))
        older = Journal(run, 1)
        Path(run.path(".writer")).write_text("the next attempt's")
        older.checkpoint(2, {}, is_best=False)
        with pytest.raises(storage.Superseded):
            older.close()
    before, orphan = files(run), pickle.loads(sent)
    for act in (orphan.rewind, lambda: Journal(orphan, 1)):
        with pytest.raises(storage.Superseded):
            act()
    assert files(run) == before
    assert run.checkpoints() == [1]
