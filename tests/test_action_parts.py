"""The parts of the mesh track: reading tracks, cutting clips, the embedding, the Mixer and the scores."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.special import erf
from sklearn import metrics

from orray.data.bodies.track import Track, track_jobs
from orray.data.body import Body, BodyConfig, tracked
from orray.data.clip_source import ClipSource
from orray.data.dataset import Case, Interval
from orray.data.distortions import DistortionConfig
from orray.data.regimes import subset_by_class
from orray.data.skeletons import SKELETONS
from orray.data.track_clips import are_cut, intervals_of, labelled_clips, unlabelled_clips
from orray.data.tracks import TrackReader, Tracks
from orray.data.writer import Draft, write_dataset
from orray.evaluation.actions import Clip, score_clips
from orray.methods.actions import ActionConfig
from orray.models.mesh_embedding import MeshEmbedding
from orray.models.mixer import Mixer
from orray.models.stance import Stance
from orray.pipelines.recognition import smoothed

SMPL = SKELETONS["smpl"]


def stored(out, times, labels=(), up="y", joints=None, poses=None, **settings):
    """One person at 10 fps, as a dataset and its tracks."""
    if joints is None:
        joints = np.random.default_rng(0).normal(size=(len(times), 24, 3))
    track = Track(times=times, fps=10, skeleton="smpl", frame="room", up=up, joints=joints, poses=poses)
    intervals = [Interval("case", "", *label) for label in labels]
    draft = Draft({"case": Case(split="train")}, intervals, track_jobs(track, "case", person="ann"))
    dataset, config = write_dataset(draft, str(out)), BodyConfig(**settings)
    recordings = tracked(dataset)
    return dataset, Tracks.open(dataset.uri, config, Body.choose(config, dataset, recordings), recordings)


def test_clips_are_interpolated_by_time_across_chunks_and_missing_joints_in_little_memory(tmp_path):
    random = np.random.default_rng(0)
    times, joints = random.uniform(0.05, 0.15, 3500).cumsum(), random.normal(size=(3500, 24, 3))
    joints[100:130, 21] = np.nan
    _, tracks = stored(tmp_path, times, joints=joints)
    reader = TrackReader(tracks, budget=2 * 1024 * tracks.body.row_bytes)
    starts = [-2, times[95], times[1023] - 4.99, times[1023] + 0.01, times[2040], times[-1] - 1]
    instants = np.array(starts)[:, None] + np.linspace(0, 5, 20)
    clips = reader.clips(np.zeros(6, int), instants)["joints"]
    for joint in (0, 21):
        known = np.isfinite(joints[:, joint, 1])
        expected = np.interp(instants, times[known], joints[known, joint, 1])
        np.testing.assert_allclose(clips[:, :, joint, 1], expected, atol=1e-5)
    assert reader.chunk.cache_info().currsize == 2


def test_a_lower_rate_hides_the_frames_between(tmp_path):
    joints = np.zeros((40, 24, 3)) + (np.arange(40) % 5 == 0)[:, None, None] + 1
    _, tracks = stored(tmp_path, np.arange(40) / 10, joints=joints, rate=2)
    assert (TrackReader(tracks).clips(np.zeros(1, int), np.linspace(0, 4, 33)[None])["joints"] == 2).all()


def test_joints_are_chosen_by_group_and_name(tmp_path):
    poses = np.tile(np.eye(3), (5, 24, 1, 1))
    chosen = {"poses": "cranial,wrist", "without": "left_hip,left_wrist"}
    dataset, _ = stored(tmp_path, np.arange(5.0), poses=poses)
    body = Body.choose(BodyConfig(joints="pelvic", **chosen), dataset, tracked(dataset))
    assert (body.joints, body.poses) == (("pelvis", "right_hip"), ("head", "right_wrist"))


def test_actions_are_cut_into_clips_of_five_seconds_where_the_person_is_seen(tmp_path):
    times = np.r_[0:200, 260:400] / 10
    labels = [
        ("ann", 0, 3, "a"),
        ("", 3, 13, "b"),
        ("bob", 13, 15, "a"),
        ("ann", 20, 30, "a"),
        ("", 38, 99, "b"),
    ]
    dataset, tracks = stored(tmp_path, times, labels)
    intervals = intervals_of(dataset, tracks.recordings)
    assert not are_cut(tracks, intervals)
    clips = labelled_clips(tracks, intervals, ["a", "b"], cut=False)
    expected = [(0, 3, 0), (3, 8, 1), (8, 13, 1), (25, 30, 0), (38, 40, 1)]
    np.testing.assert_allclose(clips[["start", "end", "label"]].tolist(), expected)
    np.testing.assert_allclose(unlabelled_clips(tracks, 5)["start"], [0, 5, 10, 15, 26, 30.5, 35])


def test_a_batch_depends_only_on_seed_step_and_lane_and_an_epoch_deals_every_clip(tmp_path):
    _, tracks = stored(tmp_path, np.arange(600) / 10, frames=6)
    clips = unlabelled_clips(tracks, 5)
    clips["label"] = np.arange(12)
    source = ClipSource(tracks, clips, 2, DistortionConfig(slide=0.5, trim=0.2, warp=0.15), 4, seed=1)

    def joined(steps, lanes):
        windows = list(source.windows(steps, lanes))
        return {name: np.concatenate([window[name] for window in windows]) for name in windows[0]}

    whole, part = joined(range(45), range(4)), joined(range(7, 45), range(1, 3))
    for name, values in part.items():
        np.testing.assert_array_equal(values, whole[name][7:, 1:3])
    assert (np.sort(whole["label"].reshape(-1, 12)) == np.arange(12)).all()
    assert len(np.unique(whole["joints"].reshape(180, -1), axis=0)) == 180


def test_the_default_embedding_ignores_place_size_heading_and_which_axis_is_up(tmp_path):
    random, times = np.random.default_rng(0), np.arange(12) / 10
    joints, poses = (
        random.normal(size=(12, 24, 3)),
        Rotation.random(288, rng=random).as_matrix().reshape(12, 24, 3, 3),
    )
    embedded = []
    for up, tilt, heading, size in (("y", 0, 0, 1), ("z", 90, 130, 1000), ("-y", 180, -70, 0.3)):
        turn = Rotation.from_euler("yx", [heading, tilt], degrees=True).as_matrix()
        turned = np.concatenate([turn @ poses[:, :1], poses[:, 1:]], 1)
        moved = size * (joints @ turn.T + random.normal(size=3))
        dataset, tracks = stored(tmp_path / up, times, up=up, joints=moved, poses=turned)
        body = Body.choose(BodyConfig(poses="all"), dataset, tracks.recordings)
        reader = TrackReader(Tracks.open(dataset.uri, tracks.config, body, tracks.recordings))
        clips = reader.clips(np.zeros(1, int), times[None])
        embedded.append(
            MeshEmbedding(body, raw=False)({name: torch.tensor(each) for name, each in clips.items()})
        )
    assert embedded[0].std() > 0.3
    for other in embedded[1:]:
        torch.testing.assert_close(other, embedded[0], atol=1e-4, rtol=0)


def test_the_papers_embedding_holds_each_position_and_flattened_rotation_once():
    batch = {"joints": torch.randn(2, 5, 3, 3), "poses": torch.randn(2, 5, 2, 3, 3)}
    embedded = MeshEmbedding(Body(tuple(SMPL[:3]), tuple(SMPL[:2]), upright=True), raw=True)(batch)
    expected = torch.cat([values.flatten(2) for values in batch.values()], -1)
    torch.testing.assert_close(embedded.sort().values, expected.sort().values)


@pytest.mark.parametrize("raw", [False, True])
def test_a_joint_that_is_never_seen_blanks_only_itself(raw):
    joints, embedding = torch.randn(4, 8, 24, 3), MeshEmbedding(Body(tuple(SMPL), (), upright=True), raw)
    joints[:2, :, 1] = torch.nan
    embedding.fit({"joints": joints})
    embedded = embedding({"joints": joints})
    assert torch.equal((embedded[0] == 0).all(0), embedding.part == 1)
    assert embedded[2:].std() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("raw", [False, True])
def test_one_wild_value_does_not_set_the_statistics(raw):
    joints, gains = torch.randn(40, 8, 24, 3), []
    for value in (0, -9999):
        joints[3, 5, 7] = value
        (embedding := MeshEmbedding(Body(tuple(SMPL), (), upright=True), raw)).fit({"joints": joints})
        gains.append(embedding.gain)
    torch.testing.assert_close(*gains, rtol=0.02, atol=0)


def test_the_mixer_mixes_over_time_and_then_over_the_embedding():
    mixer, tokens = (
        Mixer(frames=5, embedding=7, hidden=6, depth=1).double(),
        np.random.default_rng(0).normal(size=(5, 7)),
    )
    weights = {name: value.numpy() for name, value in mixer.state_dict().items()}

    def norm(rows):
        return (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)

    def mlp(name, vector):
        hidden = weights[f"0.{name}.0.weight"] @ vector + weights[f"0.{name}.0.bias"]
        return (
            weights[f"0.{name}.2.weight"] @ (hidden * (1 + erf(hidden / 2**0.5)) / 2)
            + weights[f"0.{name}.2.bias"]
        )

    mixed = tokens + np.array([mlp("over_time", column) for column in norm(tokens).T]).T
    mixed = mixed + np.array([mlp("over_embedding", row) for row in norm(mixed)])
    np.testing.assert_allclose(mixer.pool(mixer(torch.tensor(tokens)[None]))[0].detach(), norm(mixed).mean(0))


def test_scores_by_class_are_scikit_learns():
    random = np.random.default_rng(0)
    truth, scores = random.integers(0, 4, 200), random.random((200, 5)).round(1) + np.arange(5) / 1000
    scores[:, 3] = 0  # Class 3 is never predicted, and class 4 never true.
    clips = [Clip(str(n % 3), "", "", 0, 1, *pair) for n, pair in enumerate(zip(truth, scores, strict=True))]
    found, prediction = score_clips(clips, "abcde"), scores.argmax(1)
    by_class = metrics.precision_recall_fscore_support(
        truth, prediction, labels=range(4), average=None, zero_division=0
    )
    expected = dict(zip(("precision", "recall", "f1"), by_class, strict=False))
    expected["auprc"] = [metrics.average_precision_score(truth == n, scores[:, n]) for n in range(4)]
    for name, values in expected.items():
        assert [found["by_class"][label][name] or 0 for label in "abcd"] == pytest.approx(values)
        assert found["metrics"][name] == pytest.approx(np.mean(values))
    assert found["metrics"]["accuracy"] == metrics.accuracy_score(truth, prediction)
    assert found["by_class"]["e"]["auprc"] is None


def test_a_few_labels_keep_every_class_in_proportion_and_are_nested():
    classes = {f"{name}{n}": name for name, count in {"a": 80, "b": 16, "c": 4}.items() for n in range(count)}
    least, some, more = (subset_by_class(classes, share, seed=0) for share in (0.01, 0.1, 0.25))
    assert sorted(map(classes.get, least)) == ["a", "b", "c"]
    assert Counter(map(classes.get, more)) == {"a": 20, "b": 4, "c": 1}
    assert {*least} < {*some} < {*more} != {*subset_by_class(classes, 0.25, seed=1)}


def test_smoothing_averages_neighbours_in_time_and_not_across_a_gap():
    model = SimpleNamespace(window=2, config=ActionConfig(smoothing=1, rate=1))
    scores, seen = np.array([[0.0], [3], [0], [9], [1]]), np.array([1, 1, 1, 0, 1, 1], bool)
    assert smoothed(model, scores, seen)[:, 0].tolist() == [1.5, 1, 1.5, 5, 5]


@pytest.mark.parametrize("spread", [180, 15])
def test_unnamed_joints_are_turned_one_way_unless_they_all_face_so_already(spread):
    random = np.random.default_rng(0)
    angles = np.c_[random.uniform(-spread, spread, 200), np.full(200, 60)]
    turns = Rotation.from_euler("yx", angles, degrees=True).as_matrix()
    joints = torch.tensor(turns @ (random.normal(size=(9, 3)) * [0.3, 1, 0.1]).T).float()[..., None]
    stance = Stance(Body(tuple("012345678"), (), upright=False))
    before = stance(joints)
    stance.fit(joints)
    assert stance(joints).std(0).max() < 0.02 if spread == 180 else torch.equal(stance(joints), before)
