from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import f1_score

from orray.data.shards import read_shard
from orray.data.simulators.mesh import ACTIONS, PEOPLE, Case
from orray.data.simulators.mesh.body import JOINTS, rotations
from orray.data.simulators.mesh_dataset import draft_cases
from orray.data.skeletons import choose_joints
from orray.pipelines.simulate import simulate

SMPL_PARENTS = [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21]
TIMES = np.arange(6000) / 30


@pytest.fixture(scope="module")
def case():
    return Case(0, 0, 200, 30)


@pytest.fixture(scope="module")
def truth(case):
    return [case.track(person, TIMES, noisy=False) for person in range(PEOPLE)]


@pytest.fixture(scope="module")
def tracked(case):
    return case.track(0, TIMES)


def actions(script, times):
    starts, _, names = map(np.array, zip(*script.intervals, strict=True))
    return names[starts.searchsorted(times, "right") - 1]


def joint(track, name):
    return track.joints[:, JOINTS.index(name)]


def test_angles_become_scipys_rotations():
    angles = np.random.default_rng(0).uniform(-4, 4, (3, 2, 50))
    expected = Rotation.from_euler("YXZ", angles[:, 1].T).as_matrix()
    np.testing.assert_allclose(np.moveaxis(rotations(angles)[1], -1, 0), expected, atol=1e-12)


def test_joints_follow_from_poses_and_root(case, truth, tracked):
    for track in (truth[0], tracked):
        poses = track.poses[::50]
        turned, places = [Rotation.from_matrix(poses[:, 0])], [track.root[::50]]
        for number, parent in enumerate(SMPL_PARENTS[1:], 1):
            places.append(places[parent] + turned[parent].apply(case.bodies[0].offsets[number]))
            turned.append(turned[parent] * Rotation.from_matrix(poses[:, number]))
        np.testing.assert_allclose(track.joints[::50], np.stack(places, 1), atol=1e-5)


def test_bones_keep_their_length_and_poses_are_rotations(truth, tracked):
    lengths = [
        np.linalg.norm((t.joints - t.joints[:, SMPL_PARENTS])[:, 1:], axis=2) for t in (tracked, truth[1])
    ]
    assert np.ptp(lengths, axis=1).max() < 1e-5 and np.abs(lengths[0] - lengths[1]).max() > 0.005
    poses = tracked.poses[::10]
    assert np.abs(poses @ poses.mT - np.eye(3)).max() < 1e-5 and np.linalg.det(poses).min() > 0.999


def test_people_stand_on_the_floor_and_move_smoothly(truth):
    for track in truth:
        assert track.joints[..., 2].min() == pytest.approx(0.02, abs=0.02)
        assert 1.25 < joint(track, "head")[:, 2].min() < joint(track, "head")[:, 2].max() < 1.8
        assert np.linalg.norm(track.root[:, :2], axis=1).min() > 0.7  # The table is in the middle.
        assert 30 * np.linalg.norm(np.diff(track.joints, axis=0), axis=2).max() < 6


def test_only_walkers_travel_and_they_go_forwards_on_planted_feet(case, truth):
    for script, track in zip(case.scripts, truth, strict=True):
        walking = actions(script, TIMES) == "walking"
        velocity = 30 * np.gradient(track.root[:, :2], axis=0)
        assert np.linalg.norm(velocity[~walking], axis=1).max() < 0.2
        left = (joint(track, "left_hip") - joint(track, "right_hip"))[:, :2]
        forward = np.c_[left[:, 1], -left[:, 0]] / np.linalg.norm(left, axis=1, keepdims=True)
        speed = (velocity * forward).sum(1)[walking].mean()
        feet = [30 * np.gradient(joint(track, f"{side}_foot")[:, :2], axis=0) for side in ("left", "right")]
        assert speed > 0.5 and np.median(np.linalg.norm(feet, axis=2).min(0)[walking]) < speed / 2


def test_observers_look_at_a_peer_more_than_workers_do(case, truth):
    aimed = defaultdict(list)
    for person, track in enumerate(truth):
        head = track.poses[:, 0]
        for name in ("spine1", "spine2", "spine3", "neck", "head"):
            head = head @ track.poses[:, JOINTS.index(name)]
        peers = np.stack([other.root - track.root for other in truth if other is not track])
        cosine = (peers * head[:, :, 2]).sum(2) / np.linalg.norm(peers, axis=2)
        for action in ACTIONS:
            aimed[action].extend(cosine.max(0)[actions(case.scripts[person], TIMES) == action] > 0.95)
    assert np.mean(aimed["observing"]) > 0.5 > np.mean(aimed["hand-tool"])


def test_bouts_cover_the_case_in_the_papers_shares():
    spans = defaultdict(list)
    for script in (script for index in range(5) for script in Case(0, index, 1200, 30).scripts):
        starts, ends, names = zip(*script.intervals, strict=True)
        assert (*starts, 1200) == (0, *ends) and all(a != b for a, b in pairwise(names))
        for start, end, name in script.intervals:
            spans[name].append(end - start)
    shares = [sum(spans[action]) / (5 * PEOPLE * 1200) for action in ACTIONS]
    assert shares == pytest.approx(np.array([313, 91, 460]) / 864, rel=0.12)
    assert all(np.mean(np.array(spans[action]) > 5) > 0.75 for action in ACTIONS)


def test_tracking_drifts_in_depth_jitters_and_glitches(case, truth, tracked):
    error, ray = tracked.root - truth[0].root, truth[0].root - case.camera
    ray /= np.linalg.norm(ray, axis=1, keepdims=True)
    along = (error * ray).sum(1)
    assert along.std() > 3 * np.linalg.norm(np.cross(error, ray), axis=1).mean()
    assert np.corrcoef(along[:-15], along[15:])[0, 1] > 0.7
    astray = np.linalg.norm(tracked.joints - truth[0].joints - error[:, None], axis=2)
    assert 0.02 < astray.mean() < 0.06 and 0 < np.mean(astray.max(1) > 0.35) < 0.02


def test_occlusions_leave_gaps_of_up_to_a_few_seconds(case):
    steps = np.concatenate([np.diff(case.seen(person)) for person in range(PEOPLE)])
    assert 0.93 < len(steps) / (PEOPLE * len(TIMES)) < 0.99
    assert steps.min() == pytest.approx(1 / 30) and 1 < steps.max() < 6


def test_actions_can_be_learnt_but_overlap():
    """A forest on the mean and spread of each joint over 5 s, scored on other people."""

    def clips(indices):
        features, names, times = [], [], np.arange(600) / 2
        for case in (Case(0, index, 300, 2) for index in indices):
            for person, script in enumerate(case.scripts):
                track = case.track(person, times)
                own = ((track.joints - track.root[:, None]) @ track.poses[:, 0]).reshape(60, 10, -1, 3)
                labels = actions(script, times).reshape(60, 10)
                pure = (labels == labels[:, :1]).all(1)
                features.append(np.concatenate([own.mean(1), own.std(1)], axis=2)[pure])
                names.append(labels[pure, 0])
        return np.concatenate(features), np.concatenate(names)

    (train, known), (test, wanted), scores = clips(range(6)), clips(range(6, 10)), {}
    for group in ("arm", "all"):
        chosen = choose_joints(JOINTS, [group])
        forest = ExtraTreesClassifier(40, random_state=0).fit(train[:, chosen].reshape(len(train), -1), known)
        scores[group] = f1_score(
            wanted, forest.predict(test[:, chosen].reshape(len(test), -1)), average="macro"
        )
    print(scores)
    assert 0.5 < scores["arm"] < scores["all"] < 0.97


def test_any_stretch_of_a_track_is_the_same_on_its_own(tracked):
    part = Case(0, 0, 200, 30).track(0, TIMES[1500:1600])
    np.testing.assert_allclose(part.joints, tracked.joints[1500:1600], atol=1e-6)
    np.testing.assert_allclose(part.poses, tracked.poses[1500:1600], atol=1e-6)
    assert np.abs(Case(1, 0, 200, 30).track(0, part.times).joints - part.joints).mean() > 0.1


def test_a_later_shard_goes_on_where_the_first_ends():
    second = draft_cases(1, 1200, 30, seed=0).jobs[1]
    rows, case = second.load(), Case(0, 0, 1200, 30)
    np.testing.assert_array_equal(rows.time, case.seen(0)[second.recording.shard_rows :])
    np.testing.assert_array_equal(rows.streams["joints"], case.track(0, rows.time).joints)


def test_the_command_stores_a_track_and_labels_for_each_person(tmp_path):
    dataset = simulate("mesh", tmp_path / "people", cases=2, seconds=20, fps=10, engine="local")
    tracks = dataset.select(("joints", "poses", "root"))
    assert len(tracks) == 2 * PEOPLE
    assert {(t.case, t.person) for t in tracks} == {(label.case, label.person) for label in dataset.labels()}
    details = {"skeleton": "smpl", "fps": 10, "frame": "room", "up": "z", "joints": JOINTS, "poses": JOINTS}
    assert (tracks[0].kind, tracks[0].details) == ("joints", details | {"simulated": True})
    rows = read_shard(tracks[0].shard_uri(dataset.uri, 0), tracks[0].streams)
    assert rows.streams["poses"].shape == (tracks[0].rows, 24, 3, 3) and rows.time[-1] < 20
    np.testing.assert_allclose(rows.streams["root"], rows.streams["joints"][:, 0], atol=1e-6)
