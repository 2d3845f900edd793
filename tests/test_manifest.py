"""Reading manifests as people save them, the message for each fault, and splits."""

import re
from collections import Counter

import pytest

from orray.data.manifest import read_manifest
from orray.data.splits import assign_splits, draw_splits
from orray.errors import OrrayError
from tests.test_ingest import run


@pytest.fixture
def folder(tmp_path):
    """Files that exist but are empty, so that a message can only come from reading the manifest."""
    (tmp_path / "sub").mkdir()
    for name in ("a.png", "sub/b.png", "v.mp4", "s.csv", "t.csv", "l.csv"):
        (tmp_path / name).touch()
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        "case,time,split,depth\n007,0,val,a.png\n007,1.5,val,sub/b.png\n",
        "\ufeffCase;Time;Split;Depth\r\n007;0;Validation;a.png\r\n007;1,5;;sub\\b.png\r\n;;;\r\n",
        'Study 4, case, notes\n\ndepth\tcase\tsplit\ttime\tnote\n./sub/b.png\t007\tval\t0:00:01.5\t"x\ny"\n'
        "a.png\t007\t\t0",
        "Case ID,Frame,split,depth\n007,0,val,a.png\n007,1.5,val,sub/b.png\n",
        'case, time, split, depth,\n"007", 0, val, a.png ,\n 007 , "1,5", VAL, sub/b.png,',
    ],
)
def test_ways_of_saving_a_manifest_read_alike(folder, text):
    (folder / "m.csv").write_text(text, encoding="utf-8", newline="")
    manifest = read_manifest(str(folder / "m.csv"), None)
    assert manifest.splits == {"007": "val"}
    assert [(frame.time, frame.paths["depth"]) for frame in manifest.frames["007", ""]] == [
        (0, str(folder / "a.png")),
        (1.5, str(folder / "sub/b.png")),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", " has no header row with a 'case' column"),
        ("patient,depth\na,a.png", " has no header row with a 'case' column"),
        ("case,depth\n", " lists no frames or recordings"),
        ("case,depth,Depth\na,a.png,a.png", " has two columns named 'depth'"),
        ("case,depth,splits\na,a.png,test", ": rename the column 'splits' to 'split'"),
        ("case,depth,subset\na,a.png,Test", ": the column 'subset' marks test cases"),
        ("case,depth,is_test\na,a.png,1", ": the column 'is_test' marks test cases"),
        ("case,frame,video\na,9,v.mp4", ", line 2: the time is in frames. Give their rate"),
        ("case,depth,timestamp\na,a.png,0", ": rename the column 'timestamp' to 'time'"),
        ("case,video,sensor\na,v.mp4,s.csv", ": rename the column 'sensor' to 'sensors'"),
        ("case,depth\na,a.png,extra", ", line 2: 3 cells under a header of 2"),
        ('case,depth,note\na,a.png,"open\nb,a.png,', ", line 2: a quote is out of place"),
        ("case,depth\n,a.png", ", line 2: the case is empty"),
        ("case,depth\n\na,gone.png", ", line 3: {folder}/gone.png does not exist"),
        ("case,depth\nop1,a.png\nOP1,a.png", ", line 3: the case 'OP1' is 'op1' on line 2"),
        (
            "case,mask\na,a.png",
            ", line 2: no file under 'intensity', 'depth', 'video', 'sensors' or 'joints'",
        ),
        ("case,joints,fps\na,s.csv,0", ", line 2: the fps '0' is not above 0"),
        ("case,joints,person_id\na,s.csv,1", ": rename the column 'person_id' to 'person'"),
        ("case,split,depth\na,dev,a.png", ", line 2: the split 'dev' is not train, val or test"),
        ("case,split,depth\na,train,a.png\na,test,a.png", ", line 3: case 'a' is in both train and test"),
        ("case,group,depth\na,x,a.png\na,y,a.png", ", line 3: case 'a' is in both group 'x' and 'y'"),
        ("case,time,depth\na,,a.png", ", line 2: the time '' is not a number of seconds"),
        ("case;time;depth\na;1,500;a.png", ", line 2: the time '1,500' could be 1.500 or 1500"),
        ("case,time,depth\na,1,a.png\na,1.0,a.png", ", line 3: the same case, camera and time as line 2"),
        ("case,intensity,depth\na,a.png,\na,a.png,a.png", ", line 2: no depth file, though line 3 has one"),
        ("case,depth,label\na,a.png,l.csv", ", line 2: the label of a frame cannot be a table"),
        ("case,depth,video\na,a.png,v.mp4", ", line 2: 'depth' is a frame and 'video' a recording"),
        ("case,video\na,v.mp4\na,v.mp4", ", line 3: the same case and camera as line 2"),
        ("case,depth,video\na,a.png,\na,,v.mp4", ", line 3: the same case and camera as line 2"),
        ("case,sensors\na,s.csv\na,t.csv", ", line 3: the same case and camera as line 2"),
        ("case,video,label\na,v.mp4,gone.csv", ", line 2: {folder}/gone.csv does not exist"),
        (
            "case,camera,time,video,label\na,x,0,v.mp4,l.csv\na,y,2,v.mp4,l.csv",
            ", line 3: line 2 has l.csv at another time",
        ),
    ],
)
def test_a_bad_manifest_gets_its_message(folder, text, message):
    with pytest.raises(OrrayError, match=re.escape(f"manifest.csv{message.format(folder=folder)}")):
        run(folder, text)
    assert not (folder / "out").exists()


def test_a_file_is_found_however_its_accents_are_encoded(folder):
    (file := folder / "e\N{COMBINING ACUTE ACCENT}.mp4").touch()
    (folder / "m.csv").write_text("case,video\na,\xe9.mp4", encoding="utf-8")
    assert file.samefile(read_manifest(str(folder / "m.csv"), None).takes[0].uri)


def test_a_manifest_that_is_missing_or_not_utf8_is_named(folder):
    with pytest.raises(OrrayError, match=r"has no manifest\.csv"):
        run(folder)
    (folder / "manifest.csv").write_text("case,depth\né,a.png", encoding="cp1252")
    with pytest.raises(OrrayError, match=r"manifest\.csv is not UTF-8"):
        run(folder)


def test_drawn_splits_have_their_shares_whatever_the_order():
    names = [f"case {number}" for number in range(20)]
    assert Counter(draw_splits(names).values()) == {"train": 14, "val": 2, "test": 4}
    assert draw_splits(names) == draw_splits(reversed(names))


def test_five_groups_are_kept_whole_unlabelled_cases_included():
    groups = {f"{surgeon}{trial}": surgeon for surgeon in "ABCDE" for trial in range(4)}
    cases = assign_splits(groups, {}, [case for case in groups if case[1] != "0"])
    by_group = {(case.group, case.split) for case in cases.values()}
    assert Counter(split for _, split in by_group) == {"train": 3, "val": 1, "test": 1}


def test_fewer_groups_are_split_by_case():
    groups = {f"{surgeon}{trial}": surgeon for surgeon in "ABCD" for trial in range(5)}
    assert {name: case.split for name, case in assign_splits(groups, {}, groups).items()} == draw_splits(
        groups
    )


def test_given_splits_stand_and_a_blank_one_follows_its_group():
    groups = {"a": "x", "b": "x", "c": "y", "d": ""}
    cases = assign_splits(groups, {"a": "test"}, groups)
    assert [case.split for case in cases.values()] == ["test", "test", "train", "train"]


def test_only_labelled_cases_are_held_out(tmp_path):
    (tmp_path / "s.csv").write_text("time,x\n0,1")
    rows = [f"{number},s.csv,{'cut' if number < 10 else ''}" for number in range(20)]
    cases = run(tmp_path, "\n".join(["case,sensors,label", *rows])).index.cases
    assert Counter(cases[str(number)].split for number in range(10)) == {"train": 7, "val": 1, "test": 2}
    assert {cases[str(number)].split for number in range(10, 20)} == {"train"}
