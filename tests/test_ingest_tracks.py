"""Ingest of plain joint arrays, UTD-MHAD and UTKinect."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from orray.data.bodies import track as track_module
from orray.errors import OrrayError
from tests.test_ingest import run, snapshot, stored

ONE = "case,joints\na,a.npy"


def numbered(frames, joints):
    """Positions whose x is the joint's place in the file, in centimetres, and whose z is the frame's."""
    z, x = np.indices((frames, joints), np.float32) / 100
    return np.stack([x, np.full_like(x, 0.5), z], -1)


def rows(dataset, stream, track=0):
    times, values = stored(dataset, stream, dataset.index.recordings[track])
    return times, np.array(values)


def where(dataset, *joints):
    """The places in a `numbered` file from which these joints came."""
    names = dataset.index.recordings[0].details["joints"]
    return [round(100 * rows(dataset, "joints")[1][0, names.index(joint), 0]) for joint in joints]


def labelled(dataset):
    return [(it.case, it.person, round(it.start, 6), round(it.end, 6), it.label) for it in dataset.labels()]


def test_an_array_needs_no_declaration_and_says_what_was_assumed(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(track_module, "CHUNK_ROWS", 1)  # Two shards.
    np.save(tmp_path / "a.npy", joints := numbered(45, 3))
    dataset = run(tmp_path, "case,joints,label\na,a.npy,wave")
    details = {"skeleton": "unnamed", "joints": ["0", "1", "2"], "fps": 30, "frame": "room", "up": ""}
    assert dataset.index.recordings[0].details == details
    assert_array_equal(rows(dataset, "joints")[1], joints, strict=True)
    assert_allclose(rows(dataset, "root")[1], joints[:, 1], atol=1e-6)
    assert labelled(dataset) == [("a", "", 0, 1.5, "wave")]
    said = "".join(capsys.readouterr())
    assert all(part in said for part in ("30 frames a second", "give --skeleton", "45 frames in 1 track,"))
    before = snapshot(tmp_path)
    assert run(tmp_path).index == dataset.index
    with pytest.raises(OrrayError, match="made from other files or settings"):
        run(tmp_path, fps=25)
    assert snapshot(tmp_path) == before


def test_units_are_converted_and_unseen_frames_are_gaps(tmp_path, capsys):
    joints = numbered(5, 17).astype(float) * 1000
    joints[1], joints[2], joints[3, 11, 0] = 0, np.nan, np.inf
    np.save(tmp_path / "a.npy", joints)
    dataset = run(
        tmp_path, "case,joints,time,fps\na,a.npy,2,10", skeleton="coco", unit="mm", up="minus-y", fps=5
    )
    times, found = rows(dataset, "joints")
    assert_allclose(times, [2, 2.3, 2.4])
    assert np.argwhere(np.isnan(found)).tolist() == [[1, 11, 0], [1, 11, 1], [1, 11, 2]]
    assert where(dataset, "nose", "left_wrist") == [0, 9]
    assert_allclose(rows(dataset, "root")[1][0], [0.115, 0.5, 0], atol=1e-6)
    assert np.isfinite(rows(dataset, "root")[1]).all()
    assert dataset.index.recordings[0].details["up"] == "-y"
    assert "--unit" not in "".join(capsys.readouterr())
    run(tmp_path, out="metres")
    assert "Is --unit right?" in "".join(capsys.readouterr())


@pytest.mark.parametrize("skeleton", ["h36m", "unnamed"])
def test_a_body_pinned_to_the_origin_has_no_place_in_the_room(tmp_path, skeleton):
    np.save(tmp_path / "a.npy", numbered(4, 17) - numbered(4, 1))
    [track] = run(tmp_path, ONE, skeleton=skeleton).index.recordings
    assert (track.streams, track.details["frame"]) == (("joints",), "body")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones((9, 51)), "its shape is (9, 51), not frames x 17 x 3. Reshape it"),
        (np.ones((17, 3, 9)), "Transpose it"),
        (np.ones((17, 9, 3)), "The skeleton coco has 17 joints"),
        (np.ones((9, 17, 2)), "add a third coordinate of zeros"),
        (np.ones((9, 17, 4)), "Keep only x, y and z"),
        (np.ones((2, 9, 17, 3)), "one file for each clip and person"),
        (np.full((9, 17, 3), "1"), "not real numbers"),
        (np.zeros((9, 17, 3)), "has no frame in which a person is seen"),
        (np.ones((0, 17, 3)), "has no frame in which a person is seen"),
    ],
)
def test_an_array_of_another_form_gets_its_message(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(OrrayError, match=rf"a\.npy.*{re.escape(message)}"):
        run(tmp_path, ONE, skeleton="coco")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (f"{ONE}\na,a.npy", "line 3: the same case, camera and person as line 2"),
        (f"{ONE}\nb,b.npy", "b.npy has 5 joints, but"),
        ("case,joints,person\na,a.npy,Ann\nb,a.npy,ann", "line 3: the person 'ann' is 'Ann' on line 2"),
        ("case,joints,person,label\na,a.npy,Ann,l.csv", "case 'a' has no person 'Bo'. Its people are Ann"),
    ],
)
def test_tracks_that_do_not_fit_together_get_their_message(tmp_path, manifest, message):
    np.save(tmp_path / "a.npy", numbered(30, 4))
    np.save(tmp_path / "b.npy", numbered(4, 5))
    (tmp_path / "l.csv").write_text("person,start,end,label\nBo,0,1,walking")
    with pytest.raises(OrrayError, match=re.escape(message)):
        run(tmp_path, manifest)


def test_labels_go_to_their_person(tmp_path):
    np.save(tmp_path / "a.npy", numbered(3, 4))
    (tmp_path / "own.csv").write_text("start,end,label\n0,1,walking")
    (tmp_path / "all.csv").write_text("case,person,start,end,label\na,Bo,1,2,observing")
    manifest = "case,person,time,joints,label\na,Ann,1,a.npy,own.csv\na,Bo,0,a.npy,"
    assert labelled(run(tmp_path, manifest, fps=1, labels=tmp_path / "all.csv")) == [
        ("a", "Ann", 1, 2, "walking"),
        ("a", "Bo", 1, 2, "observing"),
    ]
    for column, name, message in (("Track", "Bo", "'track' to 'person'"), ("person", "bo", "'bo' is 'Bo'")):
        (tmp_path / "all.csv").write_text(f"case,{column},start,end,label\na,{name},1,2,observing")
        with pytest.raises(OrrayError, match=message):
            run(tmp_path, fps=1, labels=tmp_path / "all.csv")


def test_the_clips_of_one_person_share_a_split(tmp_path):
    np.save(tmp_path / "a.npy", numbered(2, 4))
    lines = [f"{person}{clip},{person},a.npy,wave" for person in "ABCDE" for clip in range(3)]
    cases = run(tmp_path, "\n".join(["case,person,joints,label", *lines])).index.cases
    assert all(case.group == name[0] for name, case in cases.items())
    assert sorted(split for _, split in {(it.group, it.split) for it in cases.values()}) == [
        *("test", "train", "train", "train", "val")
    ]


def test_utd_mhad_has_a_case_for_each_clip(tmp_path):
    (tmp_path / "Skeleton").mkdir()
    for clip in ("a1_s1_t1", "a27_s8_t4"):
        savemat(tmp_path / f"Skeleton/{clip}_skeleton.mat", {"d_skel": numbered(15, 20).transpose(1, 2, 0)})
    dataset = run(tmp_path, layout="utd-mhad")
    assert [(it.split, it.group) for it in dataset.index.cases.values()] == [("train", "s1"), ("test", "s8")]
    assert labelled(dataset) == [("a1_s1_t1", "", 0, 0.5, "swipe left"), ("a27_s8_t4", "", 0, 0.5, "squat")]
    assert where(dataset, "head", "neck", "spine", "pelvis", "right_hand", "left_foot") == [
        0,
        1,
        2,
        3,
        11,
        15,
    ]
    assert_array_equal(rows(dataset, "root")[1], numbered(15, 20)[:, 3])
    with pytest.raises(OrrayError, match="--skeleton does not go with the layout"):
        run(tmp_path, layout="utd-mhad", skeleton="coco")
    with pytest.raises(OrrayError, match=r"no file named like joints_s01_e01\.txt"):
        run(tmp_path, layout="utkinect")
    (tmp_path / "a2_s1_t1_skeleton.mat").write_bytes(b"cut short")
    with pytest.raises(OrrayError, match=r"Cannot read .*a2_s1_t1_skeleton\.mat"):
        run(tmp_path, layout="utd-mhad")


def test_utkinect_keeps_its_gaps_and_one_of_each_repeated_frame(tmp_path):
    (tmp_path / "joints").mkdir()
    table = np.column_stack([[30, 30, 36, 120], numbered(4, 20).reshape(4, 60)])
    np.savetxt(tmp_path / "joints/joints_s10_e02.txt", table, "%g", "  ")
    (tmp_path / "actionLabel.txt").write_text("s01_e01\nwalk: 2 4\ns10_e02\nwalk: 30 119 \ncarry:  NaN NaN\n")
    dataset = run(tmp_path, layout="utkinect")
    assert [(it.split, it.group) for it in dataset.index.cases.values()] == [("test", "s10")]
    times, joints = rows(dataset, "joints")
    assert_allclose(times, [0.5, 0.6, 2])
    assert_allclose(joints[:, 0, 2], [0, 0.02, 0.03])
    assert where(dataset, "pelvis", "spine", "neck", "head", "right_hand", "left_foot") == [
        0,
        1,
        2,
        3,
        11,
        15,
    ]
    assert labelled(dataset) == [("s10_e02", "", 0.5, 2, "walk")]
    (tmp_path / "actionLabel.txt").write_text("s10_e02\nwalk: 30\n")
    with pytest.raises(OrrayError, match=r"actionLabel\.txt, line 2: 'walk: 30' is not an action"):
        run(tmp_path, layout="utkinect")
