"""The JIGSAWS layout, on a miniature with the gaps of the real one."""

import re
import shutil
from collections import Counter

import numpy as np
import pytest

from orray.errors import OrrayError
from orray.pipelines.ingest import ingest
from tests.test_ingest import spans, stored
from tests.test_ingest_video import write_video

KINEMATICS = np.arange(12 * 76).reshape(12, 76) / 8


@pytest.fixture
def task(tmp_path):
    task = tmp_path / "source" / "Knot_Tying"
    for folder in ("kinematics/AllGestures", "transcriptions", "video"):
        (task / folder).mkdir(parents=True)
    write_video(tmp_path / "v.avi", range(14))
    for trial in ("B001", "B002", "C001", "D001", "E001", "F001"):
        np.savetxt(task / f"kinematics/AllGestures/Knot_Tying_{trial}.txt", KINEMATICS, "%14.6f")
        (task / f"transcriptions/Knot_Tying_{trial}.txt").write_bytes(b"1 3 G1 \r\n4 12 G11 \r\n\r\n")
        for camera in "12":
            shutil.copy(tmp_path / "v.avi", task / f"video/Knot_Tying_{trial}_capture{camera}.avi")
    return task


def run(source, **settings):
    return ingest(source, source.parent / "out", layout="jigsaws", engine="local", **settings)


def test_a_trial_has_two_thinned_videos_whole_kinematics_and_gestures(task, capsys):
    dataset = run(task, fps=5)
    sensors, left, right = (found for found in dataset.index.recordings if found.case == "Knot_Tying_B001")
    assert (left.camera, right.camera) == ("left", "right")
    np.testing.assert_allclose(stored(dataset, "video", left)[0], [0, 0.2, 0.4])
    times, values = stored(dataset, "sensors", sensors)
    np.testing.assert_array_equal(times, np.arange(12) / 30)
    np.testing.assert_array_equal(np.stack(values), KINEMATICS.astype(np.float32), strict=True)
    channels = sensors.details["channels"]
    assert len(set(channels)) == 76
    assert channels[::19] == ["master_left_x", "master_right_x", "robot_left_x", "robot_right_x"]
    assert channels[-1] == "robot_right_gripper"
    assert spans(dataset)[:2] == [
        ("Knot_Tying_B001", "", 0, 0.1, "G1"),
        ("Knot_Tying_B001", "", 0.1, 0.4, "G11"),
    ]
    assert "Note" not in capsys.readouterr().err


def test_surgeons_are_the_groups_and_stay_whole(task):
    cases = run(task).index.cases
    assert cases["Knot_Tying_B001"] == cases["Knot_Tying_B002"]
    splits = {case.group: case.split for case in cases.values()}
    assert list(splits) == list("BCDEF")
    assert Counter(splits.values()) == {"train": 3, "val": 1, "test": 1}


def test_what_is_lacking_or_left_out_is_said_in_one_line(task, capsys):
    for pattern in (
        "kin*/*/*C001*",
        "video/*C001_capture2*",
        "trans*/*D001*",
        "kin*/*/*E001*",
        "video/*E001*",
    ):
        for path in task.glob(pattern):
            path.unlink()
    (task / "video" / "copy.avi").touch()
    dataset = run(task)
    assert capsys.readouterr().err.splitlines()[0] == (
        "Note: Knot_Tying_C001 has no kinematics or right video; Knot_Tying_D001 has no labels; "
        "left out Knot_Tying_E001, which has only labels; "
        "left out video/copy.avi, which is not named like a trial."
    )
    counts = Counter(recording.case[-4:] for recording in dataset.index.recordings)
    assert counts == {"B001": 3, "B002": 3, "C001": 1, "D001": 3, "F001": 3}


def test_a_parent_will_do_if_it_holds_one_task(task):
    (task.parent / "readme.txt").touch()
    assert len(run(task.parent).index.cases) == 6
    (task.parent / "Suturing" / "video").mkdir(parents=True)
    with pytest.raises(OrrayError, match=r"several JIGSAWS tasks \(Knot_Tying, Suturing\)"):
        run(task.parent)


def test_a_folder_that_is_no_task_is_refused(task):
    with pytest.raises(OrrayError, match="is not a JIGSAWS task"):
        run(task / "video")
    with pytest.raises(OrrayError, match="does not exist"):
        run(task / "gone")
    with pytest.raises(OrrayError, match="--labels does not go with the layout"):
        run(task, labels="labels.csv")


@pytest.mark.parametrize(
    ("folder", "text", "message"),
    [
        ("transcriptions", "1 3 G1\n9 4 G2", ", line 2: '9 4 G2' is not a first frame"),
        ("transcriptions", "1 G1", ", line 1: '1 G1' is not a first frame"),
        ("kinematics/AllGestures", "0 " * 76 + "\n0 0", ", line 2: 2 values instead of 76"),
        ("kinematics/AllGestures", "0 " * 75 + "x", ", line 1: could not convert"),
        ("kinematics/AllGestures", "", " is empty"),
    ],
)
def test_a_bad_file_gets_its_message(task, folder, text, message):
    (task / folder / "Knot_Tying_C001.txt").write_text(text)
    with pytest.raises(OrrayError, match=re.escape(f"{folder}/Knot_Tying_C001.txt{message}")):
        run(task)
