"""Ingest without a manifest: folders matched by a pattern, and the layouts of public datasets."""

import json

import numpy as np
import pytest

from orray.cli import main
from orray.data.dataset import Dataset
from orray.errors import OrrayError
from orray.pipelines.ingest import ingest
from tests.test_ingest import save, spans, stored
from tests.test_ingest_video import write_grey, write_video

PATTERN = "{case}/{camera}/{stream}/{frame}.png"


def put(path, value, dtype=np.uint16):
    """A flat image, so that its one value tells which file it came from."""
    path.parent.mkdir(parents=True, exist_ok=True)
    save(path, np.full((6, 8), value, dtype))


def dump(folder, numbers, streams=("ir", "depth")):
    for stream in streams:
        for number in numbers:
            put(folder / stream / f"{number}.png", 1000 + number)


def load(folder, out="out", **settings):
    return ingest(folder / "raw", folder / out, engine="local", **settings)


def values(dataset, stream, recording=0):
    times, images = stored(dataset, stream, dataset.index.recordings[recording])
    return {time: None if it is None else it.flat[0] for time, it in zip(times.tolist(), images, strict=True)}


def test_a_missing_number_is_a_gap_and_cameras_have_their_own_offset_and_scale(tmp_path, capsys):
    dump(tmp_path / "raw/op 1/north", [0, 1, 2, 10])
    dump(tmp_path / "raw/op 1/south-2", [4, 8])
    (tmp_path / "raw/notes.txt").touch()
    (tmp_path / "raw/op 1/north/ir/._1.png").touch()
    flags = ["--fps", "2", "--offset", "op 1/south-2=-1", "--depth-scale", "south-2=0.5", "--engine", "local"]
    main(["ingest", str(tmp_path / "raw"), "--pattern", PATTERN, "--out", str(tmp_path / "out"), *flags])
    dataset = Dataset.open(tmp_path / "out")
    assert values(dataset, "depth") == values(dataset, "intensity") == {0: 1000, 0.5: 1001, 1: 1002, 5: 1010}
    assert values(dataset, "depth", 1) == {1: 502, 3: 504}
    assert "1 file(s) that do not match, such as notes.txt" in capsys.readouterr().err
    again = load(tmp_path, "b", pattern=PATTERN, fps=2, offset={"south-2": -1}, depth_scale={"south-2": 0.5})
    assert again.index.fingerprint == dataset.index.fingerprint


def test_a_frame_that_one_stream_dropped_is_named_and_shifts_nothing(tmp_path, capsys):
    dump(tmp_path / "raw/a/top", [0, 1, 2, 3], ["ir"])
    dump(tmp_path / "raw/a/top", [0, 2, 3], ["depth"])
    put(tmp_path / "raw/a/top/masks/2.png", 7, np.uint8)
    dataset = load(tmp_path, pattern=PATTERN)
    assert values(dataset, "depth") == values(dataset, "intensity") == {0: 1000, 2: 1002, 3: 1003}
    assert values(dataset, "mask") == {0: None, 2: 7, 3: None}
    assert "raw/a/top/ir/1.png" in capsys.readouterr().err


def test_timestamps_pair_by_nearness_and_count_from_the_start_of_the_case(tmp_path):
    start = 1_700_000_000_000
    for stream, lag in (("ir", 0), ("depth", 3)):
        for ms in (0, 100, 200, 500):
            put(tmp_path / f"raw/a/{stream}_{start + ms + lag}.png", 1000 + ms)
    dataset = load(tmp_path, pattern="{case}/{stream}_{time_ms}.png")
    assert values(dataset, "depth") == {0: 1000, 0.1: 1100, 0.2: 1200, 0.5: 1500}


def test_files_without_a_number_field_come_in_natural_order_and_can_be_thinned(tmp_path):
    for number in (1, 2, 9, 10, 11):
        put(tmp_path / f"raw/test/cut/a/img{number}.TIF", 1000 + number)
    dataset = load(tmp_path, pattern="{split}/{label}/{case}/*.tif", streams="depth", frame_rate=2, fps=1)
    assert values(dataset, "depth") == {0: 1001, 1: 1009, 2: 1011}
    assert (dataset.index.cases["a"].split, spans(dataset)) == ("test", [("a", "", 0, 3, "cut")])


def test_a_name_that_could_be_cut_in_two_ways_is_refused_until_something_settles_it(tmp_path):
    put(tmp_path / "raw/op_1_depth_3.png", 1000)
    with pytest.raises(OrrayError, match=r"case of op_1_depth_3\.png could be 'op' or 'op_1'"):
        load(tmp_path, pattern="{case}_{camera}_{frame}.png", streams="depth")
    for out, pattern in enumerate([r"{case:op_\d{1}}_{camera}_{frame}.png", "{case}_{stream}_{frame}.png"]):
        assert [*load(tmp_path, str(out), pattern=pattern, streams="depth").index.cases] == ["op_1"]


def test_videos_tables_and_linked_folders_match_too(tmp_path):
    (case := tmp_path / "elsewhere").mkdir()
    (tmp_path / "raw").mkdir()
    (tmp_path / "raw/a").symlink_to(case)
    write_grey(case / "top_depth.mkv", depth := np.full((3, 6, 8), 1234, np.uint16))
    write_video(case / "scope_rgb.mp4", range(3))
    (case / "robot_sensors.csv").write_text("time,force\n0,1\n0.1,2")
    (case / "all_phases.csv").write_text("start,end,label\n0,0.1,cut")
    dataset = load(tmp_path, pattern="{case}/{camera}_{stream}.*", streams="phases=labels")
    found = {(each.camera, *each.streams) for each in dataset.index.recordings}
    assert found == {("top", "depth"), ("scope", "video"), ("robot", "sensors")}
    np.testing.assert_array_equal(stored(dataset, "depth")[1], depth)
    assert spans(dataset) == [("a", "", 0, 0.1, "cut")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pattern": "{case}/{frame}.png"}, r"One of its paths is a/top/depth/0\.png"),
        ({"pattern": "{case}/{cam}/*"}, "Did you mean 'camera'"),
        ({"pattern": "a/{camera}/{stream}/*"}, "has no {case}"),
        ({"pattern": "{case}/top/depth/{frame}.png"}, "--streams depth"),
        ({"pattern": PATTERN, "streams": "ir=depth"}, "are the same depth frame"),
        ({"pattern": PATTERN, "depth_scale": "tops=2"}, "no camera 'tops'. Did you mean 'top'"),
        ({"pattern": PATTERN, "depth_scale": "0,25"}, "Write decimals with a point"),
        ({"pattern": PATTERN}, "must share their frame numbers"),
        ({"layout": "4d-or"}, "no file is named like colorimage"),
        ({"layout": "cholec80"}, "no file is named like video01"),
    ],
)
def test_a_pattern_that_does_not_fit_gets_its_message(tmp_path, settings, message):
    dump(tmp_path / "raw/a/top", [0, 1, 2], ["depth"])
    dump(tmp_path / "raw/a/top", [2, 3, 4] if "depth_scale" not in settings else [0, 1], ["ir"])
    with pytest.raises(OrrayError, match=message):
        load(tmp_path, **settings)
    assert not (tmp_path / "out").exists()


def write_4d_or(root, take, seconds, shown=None):
    """Depth is numbered 100 above colour. Only the `shown` seconds have files."""
    folder = root / f"export_holistic_take{take}_processed"
    for second in range(seconds) if shown is None else shown:
        put(folder / f"colorimage/camera01_colorimage-{second + 5:06d}.jpg", second % 250, np.uint8)
        put(folder / f"depthimage/camera01_depthimage-{second + 105:06d}.tiff", 2000 + second)
    listed = [[10**9 * n, {"color_1": f"{n + 5:06d}", "depth_1": f"{n + 105:06d}"}] for n in range(seconds)]
    (folder / "timestamp_to_pcd_and_frames_list.json").write_text(json.dumps(listed))
    return folder


def test_4d_or_pairs_colour_with_depth_by_its_list(tmp_path, capsys):
    first = write_4d_or(tmp_path / "raw", 1, 4, shown=[0, 1, 3])
    put(first / "segmentation_export_1/camera01_colorimage-000006.png", 9, np.uint8)
    for file in (write_4d_or(tmp_path / "raw", 2, 2) / "depthimage").iterdir():
        file.unlink()
    (tmp_path / "raw/phase_to_frames_1.json").write_text('{"sterile": [0, 1], "roll_in": [2, 3]}')
    dataset = load(tmp_path, layout="4d-or")
    assert values(dataset, "intensity") == {0: 0, 1: 1, 3: 3}
    assert values(dataset, "depth") == {0: 2000, 1: 2001, 3: 2003}
    assert values(dataset, "mask") == {0: None, 1: 9, 3: None}
    assert spans(dataset) == [("take1", "", 0, 2, "sterile"), ("take1", "", 2, 4, "roll_in")]
    assert (dataset.index.recordings[1].streams, dataset.index.cases["take2"].split) == (
        ("intensity",),
        "test",
    )
    assert "take1 lacks 1 depth file(s) of camera 1" in capsys.readouterr().err
    (first / "timestamp_to_pcd_and_frames_list.json").write_text("[[1")
    with pytest.raises(OrrayError, match=r"frames_list\.json is damaged"):
        load(tmp_path, layout="4d-or")


def test_mm_or_cuts_a_shared_folder_into_its_takes(tmp_path, capsys):
    root = tmp_path / "raw/MM-OR_processed"
    for number in range(5):
        put(root / f"015-018_PKA/colorimage/camera04_colorimage-{number:06d}.jpg", number, np.uint8)
        put(root / f"015-018_PKA/depthimage/camera04_depthimage-{number:06d}.tiff", 2000 + number)
    (root / "take_jsons").mkdir()
    for take, numbers in {"015_PKA": [0, 1], "016_PKA": [2, None, 4], "001_PKA": [0]}.items():
        stamps = {n: {"azure": None if at is None else f"{at:06d}"} for n, at in enumerate(numbers)}
        (root / f"take_jsons/{take}.json").write_text(json.dumps({"timestamps": stamps}))
    (phases := root / "take_timestamp_to_robot_phase").mkdir()
    (phases / "016_PKA.json").write_text('{"000000": "set up", "000001": "set up", "000002": "saw"}')
    dataset = load(tmp_path, layout="mm-or")
    assert [values(dataset, "depth", n) for n in (0, 1)] == [{0: 2000, 1: 2001}, {0: 2002, 2: 2004}]
    assert spans(dataset) == [("016_PKA", "", 0, 2, "set up"), ("016_PKA", "", 2, 3, "saw")]
    assert "without images: 001_PKA" in capsys.readouterr().err


def test_mvor_has_a_case_a_day(tmp_path):
    for day in (1, 2):
        put(tmp_path / f"raw/day{day}/cam3/color/000012.png", 50, np.uint8)
        put(tmp_path / f"raw/day{day}/cam3/depth/000012.png", 3000 + day)
    dataset = load(tmp_path, layout="mvor")
    assert [(it.case, it.camera) for it in dataset.index.recordings] == [("day1", "cam3"), ("day2", "cam3")]
    assert (values(dataset, "intensity", 1), values(dataset, "depth", 1)) == ({12: 50}, {12: 3002})


def test_milliseconds_since_1970_are_not_taken_for_seconds(tmp_path):
    put(tmp_path / "raw/a/1700000000033.png", 1000)
    with pytest.raises(OrrayError, match="centuries after 1970"):
        load(tmp_path, pattern="{case}/{time}.png", streams="depth")


def test_cholec80_has_phases_tools_and_its_usual_splits(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    for case in ("video01", "video41"):
        write_video(raw / f"{case}.mp4", range(50), rate=25)
    rows = (f"{n}\t{'Preparation' if n < 30 else 'ClippingCutting'}\n" for n in range(50))
    (raw / "video01-phase.txt").write_text("Frame\tPhase\n" + "".join(rows))
    (raw / "video01-tool.txt").write_text("Frame\tGrasper\tHook\n0\t1\t0\n25\t0\t1\n")
    (raw / "video41-phase.txt").write_text("0\t0\n25\t6\n")
    dataset = load(tmp_path, layout="cholec80", fps=1)
    assert spans(dataset) == [
        ("video01", "", 0, 1.2, "Preparation"),
        ("video01", "", 1.2, 2, "ClippingCutting"),
        ("video41", "", 0, 1, "Preparation"),
        ("video41", "", 1, 2, "GallbladderRetraction"),
    ]
    assert [case.split for case in dataset.index.cases.values()] == ["train", "test"]
    np.testing.assert_array_equal(stored(dataset, "sensors")[1], np.eye(2))
    (raw / "video41-phase.txt").write_text("Frame\tPhase\n0\tTrocarPlacement\n25\tpreparation\n")
    assert [it[-1] for it in spans(load(tmp_path, layout="cholec80"))[2:]] == [
        "TrocarPlacement",
        "Preparation",
    ]
    (raw / "video41-phase.txt").write_text("0\t0\n25\t7\n")
    with pytest.raises(OrrayError, match=r"video41-phase\.txt, line 2"):
        load(tmp_path, layout="cholec80")


def test_cholec80s_phases_must_last_about_as_long_as_the_video(tmp_path, capsys):
    (raw := tmp_path / "raw").mkdir()
    write_video(raw / "video01.mp4", range(50), rate=25)
    for rows in ("0\t0\n1\t1\n", "0\t0\n1000\t1\n"):  # Numbered by the second, and by the millisecond.
        (raw / "video01-phase.txt").write_text(rows)
        with pytest.raises(OrrayError, match=r"video01-phase\.txt covers .* lasts 2\.0 s"):
            load(tmp_path, layout="cholec80")
    for rows, noted in (("0\t0\n25\t1\n", False), ("0\t0\n25\t1\n50\t2\n", True)):
        (raw / "video01-phase.txt").write_text(rows)
        load(tmp_path, layout="cholec80")
        assert ("Was the video cut" in capsys.readouterr().err) == noted
