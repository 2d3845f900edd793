"""Ingest of sensor tables and label intervals."""

import re
from datetime import time

import numpy as np
import pytest

from orray.data import sensors as sensors_module
from orray.errors import OrrayError
from orray.pipelines.ingest import ingest
from tests.test_ingest import run, spans, stored
from tests.test_ingest_video import write_video
from tests.test_label_files import write_workbook


@pytest.fixture
def folder(tmp_path):
    """One second of video, and of sensors."""
    write_video(tmp_path / "v.mp4", range(10), rate=10)
    (tmp_path / "s.csv").write_text("time,force\n0,1\n0.5,2\n")
    return tmp_path


def ingest_sensors(folder, table, **settings):
    (folder / "s.csv").write_text(table, encoding="utf-8", newline="")
    return run(folder, "case,sensors\na,s.csv", **settings)


@pytest.mark.parametrize(
    "table",
    [
        "time,Force,grip\n0,1.125,\n0.5,-2,3\n",
        "\ufeffRig 4\r\n\r\nForce; TIME ;grip\r\n1,125;0;NaN\r\n;;\r\n-2;0,5;3\r\n",
        ",time,Force,grip,\n0,0:00:00,1.125,N/A,\n1,0:00:00.5,-2e0,3,\n",
        "Frame,Force,Remarks,grip\n0,1.125,checked,\n0.5,-2,,3",
        'time\tForce\tgrip\n"0"\t1.125\n.5\t\N{MINUS SIGN}2\t+3',
    ],
)
def test_a_sensor_table_is_kept_whole_as_float32(tmp_path, table):
    dataset = ingest_sensors(tmp_path, table, fps=1)
    (recording,) = dataset.index.recordings
    assert (recording.kind, recording.details) == ("sensors", {"channels": ["Force", "grip"]})
    assert recording.chunk_rows >= 1000
    times, values = stored(dataset, "sensors")
    assert times.tolist() == [0, 0.5]
    np.testing.assert_array_equal(np.stack(values), np.float32([[1.125, np.nan], [-2, 3]]), strict=True)


@pytest.mark.parametrize("table", ["x;y\n1;2\n3;4", "Rig 4\nx,y\n1,2\n3,4", "x\n1\n3"])
def test_sensors_without_times_come_at_fps(tmp_path, table):
    times, values = stored(ingest_sensors(tmp_path, table, fps=4), "sensors")
    assert (times.tolist(), [row[0] for row in values]) == ([0, 0.25], [1, 3])


def test_a_long_table_spans_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(sensors_module, "CHUNK_ROWS", 1)
    dataset = ingest_sensors(tmp_path, "time,x\n" + "".join(f"{row},{-row}\n" for row in range(70)))
    times, values = stored(dataset, "sensors")
    assert dataset.index.recordings[0].shards == 3
    assert times.tolist() == [-row[0] for row in values] == list(range(70))


def test_tables_with_the_same_channels_share_their_order(tmp_path):
    (tmp_path / "a.csv").write_text("time,x,y\n0,1,2")
    (tmp_path / "b.csv").write_text("y,time,x\n4,0,3")
    dataset = run(tmp_path, "case,sensors\na,a.csv\nb,b.csv")
    second = dataset.index.recordings[1]
    assert second.details["channels"] == ["x", "y"]
    assert stored(dataset, "sensors", second)[1][0].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("x,y\n1,2", " has no 'time' column. Add one, or give its rate with --frame-rate"),
        ("Timestamp,x\n0,1", ": rename the column 'Timestamp' to 'time'"),
        ("t (ms),x\n0,1", ": rename the column 't (ms)' to 'time'"),
        ("0,1\n1,2", " has no header row"),
        ("time,x\n", " has no readings"),
        ("time,x,X\n0,1,2", " has two columns named 'x'"),
        ("time,x\n0,1\n1,open", ", line 3: the x 'open' is not a number"),
        ("time,x\n0,inf", ", line 2: the x 'inf' is not a number"),
        ("time,x\n0,1e40", " has a value beyond the range"),
        ("time,x\n,1", ", line 2: the time '' is not a number of seconds"),
        ("time,x\n1,1\n\n1,2", ", line 4: the time 1 is not after 1"),
        ("time,x\n0,1,5", ", line 2: 3 cells under a header of 2"),
        ("time,,x\n0,1,5", ", line 2: '1' is in a column without a name"),
        ("time;x\n0;1,500", ", line 2: the x '1,500' could be 1.500 or 1500"),
        ("time;x\n0,5;1.500", ", line 2: the x '1.500' could be 1.500 or 1500"),
    ],
)
def test_a_bad_sensor_table_gets_its_message(tmp_path, table, message):
    with pytest.raises(OrrayError, match=re.escape(f"s.csv{message}")):
        ingest_sensors(tmp_path, table)


def test_cameras_share_one_sensor_table_and_one_label_table_moved_by_time(folder):
    (folder / "l.csv").write_text("start,end,label\n0,0.5,cut\n0.25,1,sew\n")
    rows = [f"a,{camera},10,v.mp4,s.csv,l.csv" for camera in ("top", "side")]
    dataset = run(folder, "\n".join(["case,camera,time,video,sensors,label", *rows]))
    assert [recording.kind for recording in dataset.index.recordings].count("sensors") == 1
    assert stored(dataset, "sensors")[0].tolist() == [10, 10.5]
    assert spans(dataset) == [("a", "", 10, 10.5, "cut"), ("a", "", 10.25, 11, "sew")]
    assert "20 frames, 2 sensor rows" in str(dataset)


def test_a_label_that_names_no_table_covers_its_recording(folder):
    (folder / "knot").mkdir()
    dataset = run(folder, "case,camera,video,sensors,label\na,top,v.mp4,,knot\nb,,,s.csv,step 1.2")
    assert spans(dataset) == [("a", "top", 0, 1, "knot"), ("b", "", 0, 1, "step 1.2")]


def test_rows_that_share_a_label_table_take_their_own_case_from_it(folder):
    (folder / "l.csv").write_text("case,start,end,label\na,0,1,cut\nb,0,1,sew\nc,0,1,tie")
    dataset = run(folder, "case,sensors,label\na,s.csv,l.csv\nb,s.csv,l.csv")
    assert spans(dataset) == [("a", "", 0, 1, "cut"), ("b", "", 0, 1, "sew")]


def test_the_labels_flag_is_on_the_clock_of_the_case(folder):
    (folder / "l.csv").write_text("Label;Case;Camera;Start;End\ncut;a;;0:01:00;60,5\nblur;a;top;60,5;61")
    dataset = run(folder, "case,camera,time,video\na,top,60,v.mp4", labels=folder / "l.csv")
    assert spans(dataset) == [("a", "", 60, 60.5, "cut"), ("a", "top", 60.5, 61, "blur")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", " has no labels"),
        ("op01,0,1,cut", ", line 2: there is no case 'op01'. Did you mean 'op1'?"),
        (",0,1,cut", ", line 2: the case is empty"),
        ("op1,1,1,cut", ", line 2: the end 1 is not after the start 1"),
        ("op1,NaN,1,cut", ", line 2: the start 'NaN' is not a number of seconds"),
        ("op1,0,1:30,cut", ", line 2: the end '1:30' could be minutes and seconds, or hours and minutes"),
        ("op1,0,1,a b\nop1,0,1,A b.", ", line 3: the label 'A b.' is 'a b' on line 2"),
        ("OP1,0,1,cut", ", line 2: the case 'OP1' is 'op1' on line 2 of "),
        ("op1,0,1,", ", line 2: the label is empty"),
        ("op1,0,25,cut", ", line 2: 0 to 25 is far outside case 'op1', which runs from 0 to 1 s"),
        ("op1,0,1,cut,side", ", line 2: case 'op1' has no camera 'side'"),
    ],
)
def test_a_bad_label_table_gets_its_message(folder, rows, message):
    (folder / "l.csv").write_text(f"case,start,end,label,camera\n{rows}")
    with pytest.raises(OrrayError, match=re.escape(f"l.csv{message}")):
        run(folder, "case,sensors\nop1,s.csv", labels=folder / "l.csv")


@pytest.mark.parametrize(
    ("table", "manifest"),
    [
        ("start,end,label\n0,1,cut", "a,s.csv,\nb,s.csv,"),
        ("video,start,end,label\na,0,1,cut\nb,0,1,sew", "a,s.csv,"),
        ("video,start,end,label\na,0,1,cut\nb,0,1,sew", "a,s.csv,l.csv\nb,s.csv,l.csv"),
    ],
)
def test_labels_that_may_be_of_several_cases_need_a_case_column(folder, table, manifest):
    (folder / "l.csv").write_text(table)
    flag = {} if "l.csv" in manifest else {"labels": folder / "l.csv"}
    with pytest.raises(OrrayError, match=r"l\.csv has no 'case' column"):
        run(folder, f"case,sensors,label\n{manifest}", **flag)


def test_one_video_and_its_labels_need_no_manifest(folder):
    (folder / "l.csv").write_text("From\tTo\tPhase\r\n0\t1\tnähen\r\n", encoding="utf-16")
    dataset = ingest(folder / "v.mp4", folder / "out", labels=folder / "l.csv", engine="local")
    assert spans(dataset) == [("v", "", 0, 1, "nähen")]


def test_sensors_do_not_take_the_rate_to_which_videos_are_thinned(folder):
    (folder / "s.csv").write_text("force\n1\n2")
    with pytest.raises(OrrayError, match="give its rate with --frame-rate"):
        run(folder, "case,video,sensors\na,v.mp4,s.csv", fps=5)
    assert stored(run(folder, fps=5, frame_rate=10), "sensors")[0].tolist() == [0, 0.1]


def test_a_repeat_leaves_open_labels_as_they_are_and_mends_a_shard(folder):
    (folder / "l.csv").write_text("case,start,label\na,0,cut")
    first = run(folder, "case,video\na,v.mp4", fps=1.5, labels=folder / "l.csv")
    assert run(folder, labels=folder / "l.csv") == first
    next(folder.glob("out/shards/*/*")).unlink()
    assert len(stored(run(folder, labels=folder / "l.csv"), "video")[0]) == 2


def test_sensors_on_another_clock_than_the_video_are_refused_until_moved(folder):
    (folder / "s.csv").write_text("time,x\n1700000000,1\n1700000000.5,2")
    with pytest.raises(OrrayError, match="line 2: the sensors run from 1700000000 to 1700000001 s"):
        run(folder, "case,video,sensors\na,v.mp4,s.csv")
    dataset = run(folder, "case,time,video,sensors\na,,v.mp4,\na,-1700000000,,s.csv")
    assert stored(dataset, "sensors")[0].tolist() == [0, 0.5]


def test_a_night_in_a_workbook_is_ingested(folder):
    rows = [["Theatre 4"], ["Case", "Camera", "Time", "Video"], ["a", "top", time(23, 59, 59), "v.mp4"]]
    write_workbook(folder / "manifest.xlsx", Sheet=[*rows, ["a", "side", time(0, 0, 1), "v.mp4"]])
    (folder / "l.csv").write_text("Case;Start;End;Phase\na;23:59:59,5;0:00:02;cut")
    dataset = run(folder, labels=folder / "l.csv")
    assert spans(dataset) == [("a", "", 86399.5, 86402, "cut")]
    assert [stored(dataset, "video", each)[0][0] for each in dataset.index.recordings] == [86401, 86399]


def test_label_flags_reach_the_file_of_a_row(folder):
    (folder / "l.json").write_text('{"cut": [1, 5]}')
    label = {"unit": "frames", "fps": 10, "first_frame": 1}
    dataset = run(folder, "case,time (ms),video,label\na,2000,v.mp4,l.json", label=label)
    assert spans(dataset) == [("a", "", 2, 2.5, "cut")]


def test_one_workbook_may_hold_the_manifest_and_the_labels(folder):
    phases = [["case", "start", "end", "label"], ["a", 0, 0.5, "cut"]]
    write_workbook(book := folder / "manifest.xlsx", Phases=phases, Files=[["case", "video"], ["a", "v.mp4"]])
    assert spans(run(folder, labels=book)) == [("a", "", 0, 0.5, "cut")]


def test_a_channel_spelt_in_two_ways_is_refused(folder):
    (folder / "t.csv").write_text("time,Force\n0,1")
    with pytest.raises(OrrayError, match=r"t\.csv, line 1: the channel 'Force' is 'force' on line 1 of"):
        run(folder, "case,sensors\na,s.csv\nb,t.csv")
