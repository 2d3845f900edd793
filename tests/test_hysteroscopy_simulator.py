from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import balanced_accuracy_score

from orray.data.shards import read_shard
from orray.data.simulators.hysteroscopy import ACTIVITIES, CHANNELS, GRAPH, Trial, gestures
from orray.data.simulators.hysteroscopy.anatomy import Anatomy, scope_axes
from orray.data.simulators.hysteroscopy.gestures import Gestures, State
from orray.data.simulators.hysteroscopy.view import View
from orray.data.simulators.hysteroscopy_dataset import draft_cases
from orray.pipelines.simulate import simulate


@pytest.fixture(scope="module")
def trials():
    return [Trial(0, index, 180) for index in range(38)]


def sampled(trial):
    """At 2 Hz: the times, the readings that hold then, and the activities."""
    times, log = np.arange(0, trial.duration, 0.5), trial.sensors()
    starts, _, names = map(np.array, zip(*trial.intervals, strict=True))
    return (
        times,
        log.values[log.times.searchsorted(times, "right") - 1],
        names[starts.searchsorted(times, "right") - 1],
    )


@pytest.mark.parametrize(("seconds", "count"), [(20, 20), (180, 38), (3600, 1)])
def test_trials_walk_the_task_graph_from_diagnosis_to_chips(seconds, count):
    for trial in (Trial(1, index, seconds) for index in range(count)):
        starts, ends, names = zip(*trial.intervals, strict=True)
        assert (names[0], names[-1]) == ("diagnosis", "handle chips") and "cutting" in names
        assert all(after in GRAPH[before] for before, after in pairwise(names))
        assert (*starts, trial.duration) == (0, *ends) and min(np.subtract(ends, starts)) > 0.2
        assert 0.35 < trial.duration / seconds < 2.5


def test_every_transition_occurs_and_durations_vary_widely(trials):
    taken = {(before[2], after[2]) for trial in trials for before, after in pairwise(trial.intervals)}
    assert taken == {(before, after) for before in GRAPH for after in GRAPH[before]}
    lengths = [trial.duration for trial in trials]
    assert 150 < np.median(lengths) < 210 and 2.5 < max(lengths) / min(lengths) < 4.5
    for activity in ACTIVITIES:
        spans = [end - start for trial in trials for start, end, name in trial.intervals if name == activity]
        assert np.percentile(spans, 95) > 3 * np.percentile(spans, 5)


def test_a_surgeon_keeps_their_pace(trials):
    cuts = [
        np.mean([np.log(b - a) for a, b, name in trial.intervals if name == "cutting"]) for trial in trials
    ]
    assert all(a.surgeon == b.surgeon for a, b in zip(trials, trials[10:], strict=False))
    assert np.corrcoef(cuts[:-10], cuts[10:])[0, 1] > 0.3


def test_the_log_holds_every_change_and_nothing_else(trials):
    log = trials[0].sensors()
    assert log.times[0] == 0 and (np.diff(log.times) > 0).all() and np.diff(log.times).max() > 1
    assert np.diff(log.values, axis=0).any(1).all()
    times, readings, _ = sampled(trials[0])
    truth = State(*trials[0].states(times).T)
    for name, held in zip(CHANNELS[:6], readings.T, strict=False):
        np.testing.assert_array_equal(held, getattr(truth, name).round())
    assert np.cos(np.radians(readings[:, -1]) - truth.rotation).min() >= np.cos(np.radians(5.01))


@pytest.mark.parametrize(
    ("first", "second", "low", "high"),
    [
        ("cutting", "position hysteroscope", 0.8, 0.97),
        ("coagulation", "position hysteroscope", 0.75, 0.97),
        ("diagnosis", "position hysteroscope", 0.4, 0.7),
        ("clear view", "handle chips", 0.4, 0.75),
    ],
)
def test_sensors_reveal_the_pedalled_activities_and_confuse_the_others(trials, first, second, low, high):
    def frames(some):
        _, readings, names = map(np.concatenate, zip(*map(sampled, some), strict=True))
        wanted = np.isin(names, [first, second])
        return readings[wanted], names[wanted]

    forest = ExtraTreesClassifier(20, min_samples_leaf=10, class_weight="balanced", random_state=0)
    readings, names = frames(trials[26:])
    accuracy = balanced_accuracy_score(names, forest.fit(*frames(trials[:26])).predict(readings))
    print(f"{first} or {second}: {accuracy:.2f}")
    assert low < accuracy < high


def test_the_loop_first_comes_out_when_diagnosis_ends(trials):
    for trial in trials:
        end = trial.intervals[0][1]
        assert not State(*trial.states(np.linspace(0, end, 200)).T).loop.any()
        assert State(*trial.states(np.array([end + 0.6]))[0]).loop > 0.3


def test_only_cutting_shrinks_the_myoma_and_no_chip_is_left(trials):
    for trial in trials:
        edges = State(*trial.states(np.array([0, *(end for _, end, _ in trial.intervals)])).T)
        assert (np.diff(edges.myoma) < -1e-9).tolist() == [name == "cutting" for *_, name in trial.intervals]
        assert 0 < edges.myoma[-1] < 0.11 and edges.chips[-2] > 1 and edges.chips[-1] == 0


@pytest.mark.parametrize(("outflow", "rate"), [(0, gestures.SETTLING), (1, gestures.FLUSHING)])
def test_blood_gathers_until_it_is_flushed(outflow, rate):
    chain = Gestures(State(blood=0.5, bleeding=0.1))
    chain.add(4, outflow=outflow)
    expected = solve_ivp(lambda _, blood: 0.1 - rate * blood, (0, 4), [0.5], rtol=1e-8).y[0, -1]
    assert chain.now.blood == pytest.approx(expected, rel=1e-4)
    assert (chain.now.blood < 0.5) == bool(outflow)


@pytest.fixture(scope="module")
def picture():
    """Renders one cavity, with its myoma straight ahead."""
    anatomy = Anatomy(np.random.default_rng(3))
    view, rotation = View(np.random.default_rng(3), anatomy), np.arctan2(*anatomy.myoma[1::-1])
    x, y, z = anatomy.myoma - 22 * scope_axes(rotation)[2]
    state = State(x=x, y=y, z=z, rotation=rotation)
    return lambda time=0, **changes: view.render(
        state._replace(**changes), time, 64, np.random.default_rng(0)
    ).astype(int)


def test_a_frame_shows_the_scene_and_not_the_time(picture):
    np.testing.assert_array_equal(picture(time=0), picture(time=123.4))
    assert picture()[:4, :4].max() < 25 and picture()[28:36, 28:36].min() > 60


@pytest.mark.parametrize(
    "change", [{"loop": 0.4}, {"myoma": 0.7}, {"chips": 4}, {"bleeding": 0.1}, {"gas": 1}]
)
def test_events_are_visible(picture, change):
    assert 30 < (np.abs(picture(**change) - picture()).max(2) > 20).sum() < 1000


def test_blood_clouds_the_view(picture):
    clear, bloody = (picture(blood=blood)[16:48, 16:48, 1] for blood in (0, 2))
    assert bloody.mean() < clear.mean() / 2 and bloody.std() < clear.std() / 3


def test_shards_can_be_made_in_any_order_and_for_any_number_of_cases():
    first, second = (job for job in draft_cases(1, 20, 60, 16, seed=0).jobs[:2])
    assert (first.recording, second.shard) == (second.recording, 1)
    rows, alone = second.load(), Trial(0, 0, 20)
    assert rows.time[0] == first.recording.shard_rows / 60
    np.testing.assert_array_equal(rows.streams["video"][5], alone.render(rows.time[5], 16))
    assert Trial(1, 0, 20).intervals != alone.intervals
    assert draft_cases(3, 20, 60, 16, seed=0).labels[0][3:] == alone.intervals[0]


def test_the_command_stores_video_sensors_and_labels(tmp_path):
    dataset = simulate(
        "hysteroscopy", tmp_path / "trials", cases=11, seconds=20, fps=1, size=16, engine="local"
    )
    assert len({case.group for case in dataset.index.cases.values()}) == 10
    assert {case.split for case in dataset.index.cases.values()} == {"train", "val", "test"}
    (video, *_), (sensors, *_) = dataset.select(("video",)), dataset.select(("sensors",))
    assert video.details == {"simulated": True}
    assert sensors.details == {"channels": list(CHANNELS), "on_change": True, "simulated": True}
    frames = read_shard(video.shard_uri(dataset.uri, 0), ["video"])
    assert (frames.streams["video"][0].shape, frames.streams["video"][0].dtype) == ((16, 16, 3), np.uint8)
    end = max(label.end for label in dataset.labels() if label.case == video.case)
    assert frames.time[-1] < end <= frames.time[-1] + 1
