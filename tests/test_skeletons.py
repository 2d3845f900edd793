"""Joint names, groups and bones."""

import pytest

from orray.data.skeletons import GROUPS, SKELETONS, choose_joints, parents
from orray.errors import OrrayError

SMPL, NUMBERS = SKELETONS["smpl"], ["0", "1", "2"]
LACKING = {("openpose", "spine"), ("coco", "spine"), ("coco", "thorax")}


@pytest.mark.parametrize(
    ("skeleton", "count", "left_wrist", "right_ankle"),
    [
        ("smpl", 24, 20, 8),
        ("openpose", 25, 7, 11),
        ("openpose-trunk", 27, 7, 11),
        ("kinect-v1", 20, 6, 18),
        ("utd-mhad", 20, 6, 18),
        ("kinect-v2", 25, 6, 18),
        ("coco", 17, 9, 16),
        ("h36m", 17, 13, 3),
    ],
)
def test_each_joint_has_its_place_and_one_group(skeleton, count, left_wrist, right_ankle):
    names = SKELETONS[skeleton]
    assert len(set(names)) == len(names) == count
    assert (names[left_wrist], names[right_ankle]) == ("left_wrist", "right_ankle")
    groups = [group for group in GROUPS if (skeleton, group) not in LACKING]
    assert sorted(place for group in groups for place in choose_joints(names, [group])) == list(range(count))


def test_bones_are_the_published_ones():
    assert parents(SMPL) == [-1, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 9, 12, 13, 14, 16, 17, 18, 19, 20, 21]
    assert parents(SKELETONS["h36m"]) == [-1, 0, 1, 2, 0, 4, 5, 0, 7, 8, 9, 8, 11, 12, 8, 14, 15]
    assert parents(["left_wrist", "pelvis", "left_shoulder"]) == [2, -1, 1]
    assert parents(NUMBERS) is None


def test_joints_are_chosen_by_group_name_or_side():
    assert choose_joints(SMPL, ["wrist", "pelvic", "left_hip", "right_elbow"]) == [0, 1, 2, 19, 20, 21]
    assert choose_joints(NUMBERS, ["all"]) == [0, 1, 2]
    assert choose_joints(NUMBERS, ["2"]) == [2]
    with pytest.raises(OrrayError, match=r"no joint or group 'wrists'\. Did you mean 'wrist'"):
        choose_joints(SMPL, ["wrists"])
    with pytest.raises(OrrayError, match="ingest it with --skeleton"):
        choose_joints(NUMBERS, ["arm"])
