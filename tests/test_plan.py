"""The sample plan, and the reader that executes it."""

import tracemalloc
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

from benchmarks import planning
from orray import storage
from orray.data.dataset import Dataset, Recording
from orray.data.hashing import permute
from orray.data.plan import Plan, Sampling, lanes_of
from orray.data.reader import ShardSource, in_pieces
from tests.helpers import ramps, write_pairs

PAIRS = Sampling(("intensity", "depth"), draws=3)


def plan_of(lengths, batch_size, sampling=PAIRS, seed=0):
    recordings = [
        Recording(case=str(number), streams=PAIRS.streams, rows=rows, chunk_rows=8)
        for number, rows in enumerate(lengths)
    ]
    return Plan(recordings, sampling, batch_size, seed)


def source_of(dataset, batch_size, sampling=PAIRS):
    return ShardSource(dataset.uri, Plan(dataset.select(sampling.streams, "train"), sampling, batch_size, 0))


def read(source, steps, lanes):
    windows = list(source.windows(steps, lanes))
    return {name: np.concatenate([window[name] for window in windows]) for name in windows[0]}


def named(picks):
    return list(zip(picks.recordings.ravel().tolist(), picks.rows[..., 0].ravel().tolist(), strict=True))


@pytest.mark.parametrize("count", [1, 2, 3, 16, 17, 1000])
def test_permutations_are_bijections(count):
    assert sorted(permute(np.arange(count), count, np.array([7]))) == list(range(count))


def test_each_epoch_holds_every_frame_once_in_a_new_order():
    lengths = [100, 37, 1, 1, 21]
    plan = plan_of(lengths, batch_size=4)
    first, second = (named(plan.picks(range(start, start + 40), range(4))) for start in (0, 40))
    assert (
        sorted(first) == sorted(second) == [(case, row) for case, n in enumerate(lengths) for row in range(n)]
    )
    assert first != second
    assert first != named(plan_of(lengths, batch_size=4, seed=1).picks(range(40), range(4)))


def test_no_frame_is_favoured_when_the_last_chunk_is_short():
    counts = Counter(named(plan_of([64, 1], batch_size=3).picks(range(24 * 10), range(3))))
    assert len(counts) == 65
    assert set(counts.values()) == {10, 20}


def test_a_batch_mixes_cases_and_draws_are_uniform():
    picks = plan_of([4000] * 50, batch_size=32).picks(range(200), range(32))
    assert min(len(set(batch)) for batch in picks.recordings.tolist()) >= 16
    assert np.abs(np.histogram(picks.draws, 10, (0, 1))[0] / picks.draws.size - 0.1).max() < 0.01


def test_clips_stay_inside_their_recording_and_start_anywhere():
    picks = plan_of([60, 3], 4, Sampling(PAIRS.streams, frames=4, stride=2)).picks(range(600), range(4))
    long, short = (picks.rows[picks.recordings == number] for number in (0, 1))
    assert (np.diff(long) == 2).all()
    assert set(long[:, 0]) == set(range(54))
    assert (short == [0, 2, 2, 2]).all()


def test_planning_holds_nothing_for_each_frame():
    recordings = plan_of([216_000] * 400, 32).recordings
    tracemalloc.start()
    picks = Plan(recordings, PAIRS, 32, 0).picks(range(10**9, 10**9 + 8), range(32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert picks.rows.max() < 216_000


def test_a_job_for_videos_of_two_hours_is_no_larger_than_for_short_ones(tmp_path):
    planning.plan(planning.outline(str(tmp_path / "1"), 1))  # Which loads the modules.
    sizes, peaks = [], []
    for frames in (4, planning.FRAMES):
        data = planning.outline(str(tmp_path / str(frames)), 400, frames)
        tracemalloc.start()
        sizes.append(len(planning.plan(data)[1]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert sizes[1] < 1.1 * sizes[0] < 400 * 300
    assert peaks[1] < peaks[0] + 1e6


def test_the_reader_delivers_the_planned_frames_and_no_test_case(pairs):
    source = source_of(Dataset.open(pairs), 8)
    window, picks = read(source, range(3, 50), range(8)), source.plan.picks(range(3, 50), range(8))
    assert [tuple(name) for name in window["intensity"][:, :, 0, 0, :2].reshape(-1, 2).tolist()] == named(
        picks
    )
    assert {case for case, _ in named(picks)} == {0, 1, 2}
    case, row = named(picks)[0]
    np.testing.assert_array_equal(window["depth"][0, 0], ramps(case, [row]).streams["depth"])
    np.testing.assert_array_equal(window["time"], picks.rows / 10)


@pytest.mark.parametrize("sampling", [PAIRS, Sampling(PAIRS.streams, frames=3, stride=2, draws=1)])
@pytest.mark.parametrize("ranks", [2, 3])
def test_any_number_of_ranks_and_any_start_see_the_same_batches(pairs, ranks, sampling):
    source = source_of(Dataset.open(pairs), 8, sampling)
    whole = read(source, range(30), range(8))
    parts = [read(source, range(13, 30), lanes_of(rank, ranks, 8)) for rank in range(ranks)]
    for name, array in whole.items():
        np.testing.assert_array_equal(np.concatenate([part[name] for part in parts], axis=1), array[13:])


@pytest.mark.parametrize(("limit", "most"), [(1, 1), (50_000, 3), (10**9, 32)])
def test_windows_are_cut_to_fit_a_small_object_store(pairs, limit, most):
    source = source_of(Dataset.open(pairs), 8)
    pieces = list(in_pieces(source.windows(range(50), range(8)), limit))
    assert max(len(piece["depth"]) for piece in pieces) == most
    for name, array in read(source, range(50), range(8)).items():
        np.testing.assert_array_equal(np.concatenate([piece[name] for piece in pieces]), array)


def test_frames_of_different_sizes_share_a_batch(tmp_path):
    dataset = write_pairs(
        tmp_path, (4, 4, 1), lambda number, rows: ramps(number, rows, (20 + number, 24 - number))
    )
    window = read(source_of(dataset, 2), range(4), range(2))
    assert window["depth"].shape == (4, 2, 1, 21, 24)
    np.testing.assert_array_equal((window["depth"] > 0).sum((-1, -2)), window["size"].prod(-1))


def test_1_4_and_32_ranks_read_the_same_bytes_and_each_about_once(tmp_path, monkeypatch):
    dataset = write_pairs(tmp_path, [403] * 5 + [1], lambda number, rows: ramps(number, rows, (128, 160)), 8)
    reading, fetched = storage.reading, []

    class Counting:
        def __init__(self, file):
            self.file = file

        def __getattr__(self, name):
            return getattr(self.file, name)

        def read(self, size=-1):
            fetched.append(len(content := self.file.read(size)))
            return content

    @contextmanager
    def counting(uri):
        with reading(uri) as file:
            yield Counting(file)

    monkeypatch.setattr(storage, "reading", counting)
    source, totals = source_of(dataset, 32), []
    for ranks in (1, 4, 32):
        fetched.clear()
        for rank in range(ranks):
            read(source, range(64), lanes_of(rank, ranks, 32))
        totals.append(sum(fetched))
    stored = sum(path.stat().st_size for path in tmp_path.glob("shards/*/*"))
    assert max(totals) < 1.2 * min(totals)
    assert 0.9 * stored < min(totals) < 1.2 * stored
