"""Label files as people save them: their formats, shapes, units and clocks, and the limits."""

import json
import re
import zipfile
from datetime import datetime, time, timedelta

import openpyxl
import pytest

from orray.data import sheets
from orray.data.clocks import CaseClocks
from orray.data.label_format import LabelFormat
from orray.data.label_times import Extent
from orray.data.labels import read_intervals
from orray.data.sensors import read_sensors
from orray.data.spellings import Spellings
from orray.data.table import Table
from orray.errors import OrrayError

HOUR = 3600
CASE = Extent(0, 180, frozenset({"top"}), frozenset())
CLEAN = [(0, 60, "cut"), (60, 150, "sew")]


def write_workbook(path, **named):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in named.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.fixture
def read(tmp_path):
    """Text that starts with a bracket is JSON, and a list is the rows of a workbook."""

    def read(content, extent=CASE, offset=0, **form):
        path = content
        if isinstance(content, list):
            write_workbook(path := tmp_path / "l.xlsx", Labels=content)
        elif isinstance(content, str):
            path = tmp_path / ("l.json" if content[0] in "[{" else "l.csv")
            path.write_text(content, encoding="utf-8")
        found = read_intervals(str(path), {"a": extent}, Spellings(), "a", offset, form=LabelFormat(**form))
        return sorted((round(it.start, 6), round(it.end, 6), it.label) for it in found)

    return read


@pytest.mark.parametrize(
    ("content", "form"),
    [
        ("Phases of op 1\n\nPhase;Begin;Stop\ncut;0;60,0\n;;\nsew;60;150", {}),
        ("Start (ms),End (ms),Activity\n0,60000,cut\n60000,150000,sew", {}),
        ("start_ms;end_ms;label\n0;60\xa0000;cut\n60.000,0;150,000.0;sew", {}),
        ("startTime [min],endTime [min],label\n0,1,cut\n1,2.5,sew", {}),
        ("start (mm:ss),end (mm:ss),label\n0:00,1:00,cut\n1:00,2:30,sew", {}),
        ("start,end,label\n0,60,cut\nstart,end,label\n60,150,sew", {}),
        ("start_frame\tend_frame\tlabel\n1\t120\tcut\n121\t300\tsew", {"fps": 2, "first_frame": 1}),
        ("start_frame,start,end_frame,end,label\n7,0,8,60,cut\n9,60,10,150,sew", {}),
        ("start,end,phase,step\n0,60,x,cut\n60,150,x,sew", {"column": "Step"}),
        ("start,label\n0:02:30,\n0:00:00,cut\n0:01:00,sew", {}),
        ("time,label\n0,cut\n30,cut\n60,sew\n90,sew\n120,sew", {}),
        ("0\tcut\n3\tcut\n6\tsew\n9\tsew\n12\tsew", {"fps": 0.1, "header": "frame,label"}),
        ("Frame,cut,sew\n0,1,0\n1,1,0\n2,0,1\n3,0,1\n4,0,1\n5,0,0", {"fps": 1 / 30}),
        ("start,end,label,confidence\n0,60,cut,0.9\n60,150,sew,0.5\n150,180,,", {}),
        ('[{"start": 0, "end": 60, "label": ["cut"]}, {"label": "sew", "end": "0:02:30", "start": 60}]', {}),
        (
            '{"label": "cut", "rows": [{"start": 0, "end": 60}, {"start": 60, "end": 150, "label": "sew"}]}',
            {},
        ),
        ('{"cut": [0, 59], "sew": [[60, 149]], "tie": []}', {"unit": "frames", "fps": 1}),
        ([["Op 1"], [], ["Start", "End", "Label"], [time(0), time(0, 1), "cut"], [60, 150.0, " sew"]], {}),
        ([["start", "end", "label"], [0, timedelta(minutes=1), "cut"], ["60,0", time(0, 2, 30), "sew"]], {}),
    ],
)
def test_each_way_of_saving_gives_the_clean_labels(read, content, form):
    assert read(content, **form) == CLEAN


def test_overlaps_and_gaps_are_kept(read):
    assert read("start,end,label\n20,30,b\n0,40,a\n90,95,a") == [(0, 40, "a"), (20, 30, "b"), (90, 95, "a")]
    assert read("time,label\n0,a\n1,a\n2,a\n50,a") == [(0, 3, "a"), (50, 51, "a")]
    assert read("start,label\n10,a") == [(10, 180, "a")]


def test_differences_that_nobody_sees_make_no_second_class(read):
    found = read("start,end,phase\n0,1,a \xe9\n1,2,a\xa0e\N{COMBINING ACUTE ACCENT}")
    assert found == [(0, 1, "a \xe9"), (1, 2, "a \xe9")]


def test_one_of_several_sheets_or_lists_is_chosen_by_name(read, tmp_path):
    header = ["start", "end", "label"]
    write_workbook(
        book := tmp_path / "l.xlsx",
        Notes=[["None"]],
        Phases=[header, *CLEAN],
        Steps=[header],
        Sums=[["label", "n"]],
    )
    rows = [dict(zip(header, row, strict=True)) for row in CLEAN]
    for content in (book, json.dumps({"Phases": rows, "Steps": rows[:1]})):
        assert read(content, part="phases") == CLEAN
        with pytest.raises(OrrayError, match="holds several tables: 'Phases', 'Steps'"):
            read(content)


def test_merged_cells_hold_for_all_their_rows(tmp_path):
    rows = [["case", "camera"], ["a", "top"], [None, "side"], [None, None, None], ["b", None]]
    book = write_workbook(path := tmp_path / "m.xlsx", Sheet=rows)
    book.active.merge_cells("A2:A3")
    book.save(path)
    cells = list(Table.read(str(path), "case").cells())
    assert cells == [(2, ["a", "top"]), (3, ["a", "side"]), (5, ["b", ""])]


@pytest.mark.parametrize("guard", ["'", ""])
def test_names_come_back_from_a_spreadsheet_with_or_without_their_guard(tmp_path, guard):
    (path := tmp_path / "l.csv").write_text(
        f"case,camera,person,start,end,label\n{guard}=a,{guard}+1,{guard}@b,0,1,{guard}-x\n=a,,,1,2,'tis"
    )
    extents = {"=a": Extent(0, 2, frozenset({"+1"}), frozenset({"@b"}))}
    assert read_intervals(str(path), extents, Spellings()) == [
        ("=a", "+1", "@b", 0, 1, "-x"),
        ("=a", "", "", 1, 2, "'tis"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "start,end,label\n23:59:30,00:00:30,cut\n00:00:30,00:02:00,sew",
        "start,end,label\n23:59:30,24:00:30,cut\n24:00:30,24:02:00,sew",
        "start,end,label\n04.01.2027 23:59:30,05.01.2027 0:00:30,cut\n2027/01/05 00:00:30,0:02:00,sew",
        "start,end,label\n11:59:30 PM,12:00:30 AM,cut\n12:00:30 am,12:02 a.m.,sew",
        "start (elapsed),end_elapsed,label\n0:00:00,0:01:00,cut\n0:01:00,0:02:30,sew",
        [
            ["start", "end", "label"],
            [datetime(2027, 1, 4, 23, 59, 30), datetime(2027, 1, 5, 0, 0, 30), "cut"],
            [datetime(2027, 1, 5, 0, 0, 30), time(0, 2), "sew"],
        ],
    ],
)
def test_times_of_day_pass_midnight(read, content):
    assert read(content, CASE._replace(zero=24 * HOUR - 30)) == CLEAN


def test_hours_minutes_and_seconds_mean_what_alone_meets_the_case(read):
    morning = CASE._replace(start=8 * HOUR, end=8 * HOUR + 180, zero=0)
    for hour in (0, 8):
        found = read(f"start,end,label\n{hour}:00:00,{hour}:01:00,cut", morning, offset=8 * HOUR)
        assert found == [(8 * HOUR, 8 * HOUR + 60, "cut")]
    long, text = CASE._replace(end=4 * HOUR, zero=HOUR), "start,end,label\n2:00:00,3:00:00,cut"
    with pytest.raises(
        OrrayError, match="line 2: 2:00:00 to 3:00:00 could be the time of day or the time since"
    ):
        read(text, long)
    assert read(text, long, unit="clock") == [(HOUR, 2 * HOUR, "cut")]
    assert read(text, long, unit="elapsed") == [(2 * HOUR, 3 * HOUR, "cut")]
    with pytest.raises(OrrayError, match="lasts over a day"):
        read(text, long._replace(end=30 * HOUR))
    with pytest.raises(OrrayError, match="outside case 'a'"):
        read("start,end,label\n9:00:00,10:00:00,cut", long._replace(zero=None))


@pytest.mark.parametrize(
    ("content", "form", "message"),
    [
        ("Frame,Phase\n0,a\n1,a", {}, "csv: 'Frame' is in frames. Give their rate with --label.fps"),
        ("start_ms,end_ms,label\n0,1,a", {"unit": "s"}, "csv: 'start_ms' is in ms, but --label.unit is s"),
        ("start (ms),end,label\n0,1,a", {}, "csv: name the same unit"),
        ("start,end,label\n0,60000,a", {}, "csv, line 2: 0 to 60000 is far outside case 'a'"),
        ("start,end,label\n8:00 AM,9:00 AM,a", {}, "csv, line 2: nothing says when case 'a' began"),
        ("start,end,label\n1/2/27 8:00,9,a", {}, "csv, line 2: the start '1/2/27 8:00' is not a number of"),
        ("start,end,phase,step\n0,1,a,b", {}, "csv has 'phase' and 'step'. Choose one with --label.column"),
        ("start,end,what\n0,1,a", {}, "csv has no 'label' column"),
        ("start,duration,label\n0,1,a", {}, "csv has 'duration' but no 'end' column"),
        ("time,label\n0,a\n7,b\n90,c", {}, "csv has one time a row, but not a row for each frame"),
        ("time,label\n0,a\n0,b", {}, "csv, line 3: the same time as line 2"),
        ("time,what\n0,a", {}, "csv, line 2: 'what' is not 0 or 1"),
        ("0\t1\n25\t1", {}, "csv has no header row"),
        ([["start", "end", "label"], [], [5, 1, "a"]], {}, "xlsx, row 3: the end 1 is not after the start 5"),
        ([["start", "end", "label"], [0, "#REF!", "a"]], {}, "xlsx, row 2: the end '#REF!' is not a number"),
        (
            '[{"start": 0, "end": 1, "label": "a"}, {"start": 1, "label": "b"}]',
            {},
            "json, entry 2: the end ''",
        ),
        ('{"a": [0, 1], "a": [5, 6]}', {}, "json has 'a' twice"),
        ('{"a": [0, 1, 2]}', {}, "json must hold a list of objects"),
        ('{"a": [0, 1],\n}', {}, "json, line 1: this is not valid JSON"),
        pytest.param("[" * 33 + "]" * 33, {}, "json is nested more than 32 levels", id="deep"),
        pytest.param("[" * 1_000_000, {}, "json is nested more than 32 levels", id="endless"),
        pytest.param("a" + "\n" * 5_000_001, {}, "csv is over the limit of 5,000,000 rows", id="long"),
        pytest.param(
            "start" + "," * 999 + "\n" * 200_000, {}, "csv is over the limit of 100,000,000", id="area"
        ),
        pytest.param("a," * 5000, {}, "csv is over the limit of 4,096 columns", id="wide"),
    ],
)
def test_an_ambiguous_or_oversized_file_gets_its_message(read, content, form, message):
    with pytest.raises(OrrayError, match=re.escape(f"l.{message}")):
        read(content, **form)


def test_a_huge_file_is_refused_unread(read, tmp_path):
    with (path := tmp_path / "l.csv").open("wb") as file:
        file.truncate(sheets.MAX_BYTES + 1)
    with pytest.raises(OrrayError, match="limit of 512 MiB"):
        read(path)


def test_a_workbook_that_inflates_or_is_none_is_refused(read, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "l.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(129 << 20))
    with pytest.raises(OrrayError, match="limit of 128 MiB when unpacked"):
        read(path)
    path.write_text("start,end,label")
    with pytest.raises(OrrayError, match="is not a readable workbook"):
        read(path)


@pytest.mark.parametrize(
    ("rows", "times", "zero"),
    [
        (["00:00:05,", "23:59:55,"], [24 * HOUR + 5, 24 * HOUR - 5], 0),
        (["1970-01-03 00:00:05,", "1970-01-02T23:59:55,"], [24 * HOUR + 5, 24 * HOUR - 5], 24 * HOUR),
        (["0:00:00,", "11:00:00,", "22:00:00,"], [0, 11 * HOUR, 22 * HOUR], 0),
        (["-0:00:02,8:15", "3,"], [-2, 3], 8.25 * HOUR),
        (["5,"], [5], None),
    ],
)
def test_a_manifest_sets_the_clock_of_its_case(tmp_path, rows, times, zero):
    (path := tmp_path / "m.csv").write_text("\n".join(["case,time,clock", *(f"a,{row}" for row in rows)]))
    table = Table.read(str(path), "case")
    clocks = CaseClocks(table)
    assert [clocks.seconds(*row) for row in table.rows()] == times
    assert clocks.zeros.get("a") == zero


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("Time (ms),x\n0,1\n500,2", [0, 0.5]),
        ("time,x\n23:59:59.5,1\n00:00:00,2\n00:00:01,3", [86399.5, 86400, 86401]),
        ("time,x\n2027-01-04 23:59:59.5,1\n2027-01-05 00:00:00,2", [86399.5, 86400]),
    ],
)
def test_sensor_times_take_units_and_pass_midnight(tmp_path, text, times):
    (path := tmp_path / "s.csv").write_text(text)
    sensors = read_sensors(str(path), None)
    assert (sensors.times.tolist(), sensors.channels) == (times, ["x"])
