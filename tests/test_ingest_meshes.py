"""Ingest of PHALP, VIBE, WHAM and SMPL files, generated as those tools write them."""

import re
from collections import defaultdict

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from orray.data.bodies.meshes import rotation_matrices
from orray.errors import OrrayError
from orray.pipelines.ingest import ingest
from tests.test_ingest import run
from tests.test_ingest_tracks import labelled, numbered, rows, where

QUARTER = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]  # A quarter turn about z takes x to y.


def bent(frames, width=72, joint=18):
    """Axis-angle poses in which only one joint is turned: by default the left elbow."""
    poses = np.zeros((frames, width), np.float32)
    poses[:, 3 * joint + 2] = np.pi / 2
    return poses


def turned(dataset, track=0):
    """The joints that are turned in the first frame, each by a quarter."""
    poses, names = rows(dataset, "poses", track)[1][0], dataset.index.recordings[track].details["poses"]
    moved = [place for place, pose in enumerate(poses) if not np.allclose(pose, np.eye(3))]
    assert_allclose(poses[moved], [QUARTER] * len(moved), atol=1e-6)
    return [names[place] for place in moved]


def declared(dataset, track=0):
    return [dataset.index.recordings[track].details[key] for key in ("skeleton", "fps", "frame", "up")]


def load(source, layout, **settings):
    return ingest(source, source.parent / "out", layout=layout, engine="local", **settings)


def save_phalp(path, frames):
    """`frames` has, for each frame, a dict from a person's id to the time since they were seen."""
    body = np.tile(np.eye(3, dtype=np.float32), (23, 1, 1))
    body[17] = QUARTER
    smpl = {"global_orient": np.eye(3, dtype=np.float32)[None], "body_pose": body, "betas": np.zeros(10)}
    saved = {
        f"video/img/{time + 1:06d}.jpg": {
            "time": time,
            "tid": list(people),
            "tracked_time": list(people.values()),
            "3d_joints": [numbered(1, 45)[0] for _ in people],
            "camera": [np.array([0, person, 40], np.float32) for person in people],
            "smpl": [smpl for _ in people],
            "conf": [np.float32(0.9) for _ in people],
        }
        for time, people in enumerate(frames)
    }
    joblib.dump(saved, path, compress=3)


def test_rotations_are_the_exponentials_of_their_vectors():
    vectors = np.random.default_rng(0).normal(0, 2, (5, 24, 3))
    vectors[0, 0] = 0
    skew = np.cross(np.eye(3), vectors[..., None, :])
    expected = torch.linalg.matrix_exp(torch.from_numpy(skew)).numpy()
    for parts in ([vectors], [vectors[:, 0], vectors[:, 1:].reshape(5, 69)], [expected]):
        assert_allclose(rotation_matrices(*parts), expected, atol=1e-6)


def test_phalp_gives_each_person_the_frames_in_which_they_were_seen(tmp_path):
    save_phalp(tmp_path / "demo.pkl", [{}, {1: 0}, {2: 0, 1: 0}, {1: 1, 2: 0}, {1: 2, 7: 1}, {1: 0}])
    dataset = load(tmp_path / "demo.pkl", "phalp", fps=10)
    assert [(track.case, track.person) for track in dataset.index.recordings] == [
        ("demo", "1"),
        ("demo", "2"),
    ]
    assert_allclose(rows(dataset, "joints", 0)[0], [0.1, 0.2, 0.5])
    assert_allclose(rows(dataset, "joints", 1)[0], [0.2, 0.3])
    assert where(dataset, "nose", "right_wrist", "left_hip", "thorax", "spine") == [0, 4, 12, 40, 41]
    assert_allclose(rows(dataset, "root", 1)[1], [[0.08, 2.5, 40], [0.08, 2.5, 40]])
    assert turned(dataset) == ["left_elbow"]
    assert declared(dataset) == ["openpose-trunk", 10, "camera", "-y"]


def test_a_manifest_takes_all_of_a_file_s_people_or_picks_them(tmp_path):
    save_phalp(tmp_path / "a.pkl", [{1: 0, 2: 0, 3: 0}] * 3)
    (tmp_path / "l.csv").write_text("person,start,end,label\n3,0,1,walking\n,1,2,observing")
    manifest = "case,person,time,joints,label\nall,,,a.pkl,l.csv\none,2,5,a.pkl,hand-tool"
    dataset = run(tmp_path, manifest, fps=1)
    assert [track.person for track in dataset.index.recordings] == ["1", "2", "3", "2"]
    assert labelled(dataset) == [
        ("all", "", 1, 2, "observing"),
        ("all", "3", 0, 1, "walking"),
        ("one", "2", 5, 8, "hand-tool"),
    ]
    with pytest.raises(OrrayError, match=r"line 2: .*a\.pkl tracks the people 1, 2, 3, not 'nurse'"):
        run(tmp_path, "case,person,joints\na,nurse,a.pkl")


def test_vibe_s_folders_become_cases_without_a_place_in_the_room(tmp_path):
    track = {
        "pose": bent(3),
        "joints3d": numbered(3, 49),
        "frame_ids": np.array([3, 6, 30]),
        "joints2d": None,
    }
    for video in ("op1", "day2/op1"):
        (tmp_path / "in" / video).mkdir(parents=True)
        joblib.dump({np.int64(4): track}, tmp_path / "in" / video / "vibe_output.pkl")
    dataset = load(tmp_path / "in", "vibe")
    assert [(it.case, it.person, it.streams) for it in dataset.index.recordings] == [
        (case, "4", ("joints", "poses")) for case in ("day2/op1", "op1")
    ]
    assert_allclose(rows(dataset, "joints")[0], [0.1, 0.2, 1])
    assert where(dataset, "pelvis", "left_wrist", "right_heel", "spine") == [8, 7, 24, 41]
    assert turned(dataset) == ["left_elbow"]
    assert declared(dataset) == ["openpose-trunk", 30, "body", "-y"]


def test_wham_is_read_in_its_world_frame_if_it_has_one(tmp_path):
    local = {"pose": bent(3, joint=0), "trans": np.zeros((3, 3)), "frame_ids": np.array([0, 1, 1])}
    world = local | {"pose_world": bent(3, joint=23), "trans_world": np.arange(9.0).reshape(3, 3)}
    joblib.dump(defaultdict(dict, {0: world, 1: local}), tmp_path / "wham_output.pkl")
    dataset = load(tmp_path / "wham_output.pkl", "wham", fps=25)
    assert list(dataset.index.cases) == [tmp_path.name]
    assert (turned(dataset, 0), turned(dataset, 1)) == (["right_hand"], ["pelvis"])
    assert rows(dataset, "root")[1].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert [declared(dataset, n) for n in (0, 1)] == [["smpl", 25, "room", "y"], ["smpl", 25, "camera", "-y"]]
    with pytest.raises(OrrayError, match="has no recording with joints"):
        dataset.select(("joints",))


def test_smpl_files_keep_their_own_rate_and_fingers_do_not_become_hands(tmp_path):
    (folder := tmp_path / "in").mkdir()
    poses = bent(4, 156) + bent(4, 156, joint=22)
    poses[2] = np.nan
    np.savez(folder / "a.npz", poses=poses, trans=np.ones((4, 3)), mocap_framerate=120.0, notes=np.array({}))
    np.savez(folder / "b.npz", poses=bent(4, 165, joint=21), trans=np.ones((4, 3)), mocap_frame_rate=60)
    np.savez(folder / "c.npz", global_orient=np.zeros((4, 3)), body_pose=bent(4, 69, joint=3))
    np.savez(folder / "shape.npz", betas=np.zeros(16))
    dataset = load(folder, "smpl", fps=25)
    assert [turned(dataset, n) for n in range(3)] == [["left_elbow"], ["right_wrist"], ["left_knee"]]
    assert [declared(dataset, n)[1:] for n in range(3)] == [
        [120, "room", "z"],
        [60, "room", "z"],
        [25, "body", ""],
    ]
    assert_allclose(rows(dataset, "poses")[0], np.array([0, 1, 3]) / 120)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({}, "has no frame in which a person is seen"),
        ([1], "it is not the output of PHALP"),
        ({"0.jpg": {"tid": [1], "time": 0}}, "as PHALP output: it has no 'tracked_time'"),
        ({1: {"pose": bent(3), "frame_ids": [0, 1]}}, "a track has 2 frames, but poses for 3"),
        ({1: {"pose": bent(2, 144), "frame_ids": [0, 1]}}, "as VIBE output: a pose has 144 numbers"),
        ({1: {"pose": bent(1), "frame_ids": [0], "joints3d": numbered(1, 14)}}, "the shape (14, 3)"),
    ],
)
def test_a_file_of_another_form_gets_its_message(tmp_path, saved, message):
    joblib.dump(saved, tmp_path / "a.pkl")
    with pytest.raises(OrrayError, match=rf"a\.pkl.*{re.escape(message)}"):
        load(tmp_path / "a.pkl", "vibe")
    assert not (tmp_path / "out").exists()
