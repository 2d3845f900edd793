"""A dataset over time: cases are added, labels corrected and cases withdrawn."""

import json
import os
import shutil
from collections import Counter
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orray
from orray import storage
from orray.cli import main
from orray.data.dataset import Dataset
from orray.data.splits import assign_splits
from orray.engine.run import Run
from orray.errors import OrrayError
from tests.test_ingest import noise, run, save, snapshot, spans, stored


def listed(folder, cases, size=(24, 32)):
    """Two cameras of two frames a case, labelled `cut`."""
    rows = ["case,camera,label,depth"]
    for case in cases:
        if not (folder / f"{case}.png").exists():
            save(folder / f"{case}.png", noise(np.uint16, size, seed=ord(case[0])))
        rows += [f"{case},{camera},cut,{case}.png" for camera in ("north", "south")] * 2
    return "\n".join(rows)


def table(folder, *rows):
    (folder / "new.csv").write_text("\n".join(["case,camera,person,start,end,label,confidence", *rows]))
    return folder / "new.csv"


def pixels(folder):
    return snapshot(folder / "out/shards")


def whole(out):
    dataset = Dataset.open(out)
    frames = [np.stack(stored(dataset, "depth", each)[1]).tobytes() for each in dataset.index.recordings]
    return dataset.index.fingerprint, spans(dataset), frames


def test_a_grown_source_adds_its_cases_and_touches_no_others(tmp_path):
    first, before = run(tmp_path, listed(tmp_path, "abcde"), size=16), pixels(tmp_path)
    grown = run(tmp_path, listed(tmp_path, "fghijabcde"))
    assert before.items() < pixels(tmp_path).items()
    assert first.index.cases.items() < grown.index.cases.items()
    assert Counter(case.split for case in grown.index.cases.values()) == {"train": 7, "val": 1, "test": 2}
    assert stored(grown, "depth", grown.index.recordings[-1])[1][0].shape == (16, 21)


@pytest.mark.parametrize("surgeons", [0, 3, 8])
def test_no_case_ever_moves_and_a_held_out_group_takes_its_new_cases(surgeons):
    random, groups, splits = np.random.default_rng(surgeons), {}, {}
    for _ in range(6):
        groups |= {
            f"c{len(groups) + n}": f"s{random.integers(surgeons)}" if surgeons else "" for n in range(20)
        }
        found = {name: case.split for name, case in assign_splits(groups, {}, groups, splits).items()}
        assert splits.items() < found.items()
        splits = found
    if surgeons == 8:
        assert len({(groups[case], split) for case, split in splits.items()}) == 8
    else:
        assert Counter(splits.values()) == {"train": 84, "val": 12, "test": 24}


@pytest.mark.parametrize(("draw", "held_out"), [("labelled", 0), ("all", 2)])
def test_labels_that_come_later_move_no_case(tmp_path, draw, held_out):
    first = run(tmp_path, listed(tmp_path, "abcde").replace("cut", ""), draw=draw).index.cases
    assert sum(case.split != "train" for case in first.values()) == held_out
    assert run(tmp_path, listed(tmp_path, "abcde")).index.cases == first


def test_a_source_may_not_move_a_case(tmp_path):
    listed(tmp_path, "a")
    run(tmp_path, "case,split,depth\na,train,a.png")
    with pytest.raises(OrrayError, match=r"'a' is in the train split .* cannot move to test"):
        run(tmp_path, "case,split,depth\na,test,a.png")


def test_a_case_that_left_the_source_stays(tmp_path, capsys):
    dataset = run(tmp_path, listed(tmp_path, "ab"))
    assert run(tmp_path, listed(tmp_path, "b")) == dataset
    assert "Keeping what the source lacks of 'a'" in capsys.readouterr().err


def test_files_that_were_only_touched_are_not_written_again(tmp_path):
    first, before = run(tmp_path, listed(tmp_path, "ab")), pixels(tmp_path)
    os.utime(tmp_path / "a.png", (0, 0))
    assert run(tmp_path).index.fingerprint == first.index.fingerprint
    assert pixels(tmp_path) == before


def test_other_pixels_overwrite_a_case_only_when_it_is_named(tmp_path):
    run(tmp_path, listed(tmp_path, "ab"))
    before = snapshot(tmp_path / "out")
    save(tmp_path / "a.png", changed := noise(np.uint16, seed=5))
    with pytest.raises(OrrayError, match=r"holds case 'a'.*--replace"):
        run(tmp_path)
    assert snapshot(tmp_path / "out") == before
    np.testing.assert_array_equal(stored(run(tmp_path, replace="a"), "depth")[1][0], changed)
    assert len(pixels(tmp_path)) == 4


def test_an_unrelated_source_is_added_only_on_request(tmp_path):
    run(tmp_path, listed(tmp_path, "a"))
    (tmp_path / "more.csv").write_text(listed(tmp_path, "b"))
    with pytest.raises(OrrayError, match="--add true"):
        orray.ingest(tmp_path / "more.csv", tmp_path / "out", engine="local")
    assert [*orray.ingest(tmp_path / "more.csv", tmp_path / "out", engine="local", add=True).index.cases] == [
        *"ab"
    ]


def test_corrections_replace_only_what_they_name_and_outlast_the_next_ingest(tmp_path):
    first, before = run(tmp_path, listed(tmp_path, "ab")), pixels(tmp_path)
    rows = "a,north,,0,1,sew,0.9", "a,north,,1,2,,"
    expected = [("a", "north", 0, 1, "sew"), *spans(first)[1:]]
    assert spans(run(tmp_path, labels=table(tmp_path, *rows))) == spans(run(tmp_path)) == expected
    main(["relabel", first.uri, "--labels", str(table(tmp_path, "a,,,0,2,rinse,1"))])
    last = run(tmp_path, labels=table(tmp_path, *rows))
    assert spans(last) == [("a", "", 0, 2, "rinse"), *expected[2:]]
    assert pq.read_table(tmp_path / "out/labels.parquet")["label"].to_pylist() == ["rinse", "cut", "cut"]
    assert spans(orray.relabel(first.uri, table(tmp_path, *rows)))[:2] == [
        expected[0],
        ("a", "south", 0, 2, "rinse"),
    ]
    assert spans(first)[0] == ("a", "north", 0, 2, "cut")
    assert pixels(tmp_path) == before
    assert last.index.unlabelled_fingerprint == first.index.unlabelled_fingerprint
    assert last.index.fingerprint != first.index.fingerprint


def test_a_later_change_may_not_bring_a_second_spelling(tmp_path):
    dataset = run(tmp_path, listed(tmp_path, "ab"))
    with pytest.raises(OrrayError, match="both the label 'Cut' and 'cut'"):
        orray.relabel(dataset.uri, table(tmp_path, "a,,,0,1,Cut,"))
    with pytest.raises(OrrayError, match="both the case 'A' and 'a'"):
        run(tmp_path, "case,depth\nA,a.png")


def test_labels_corrected_in_the_source_are_taken(tmp_path):
    run(tmp_path, listed(tmp_path, "a"))
    assert {span[-1] for span in spans(run(tmp_path, listed(tmp_path, "a").replace("cut", "sew")))} == {"sew"}


def test_a_camera_that_joins_or_leaves_the_source_takes_no_other_labels_along(tmp_path):
    listed(tmp_path, "a")
    head, north, south = "case,camera,label,depth\n", "a,north,cut,a.png\n", "a,south,cut,a.png\n"
    orray.relabel(run(tmp_path, head + north).uri, table(tmp_path, "a,north,,0,1,sew,"))
    assert [span[-1] for span in spans(run(tmp_path, head + north + south))] == ["sew", "cut"]
    assert [span[-1] for span in spans(run(tmp_path, head + south.replace("cut", "tie")))] == ["sew", "tie"]
    assert spans(run(tmp_path, head + north.replace("cut", "") + south)) == [("a", "south", 0, 1, "cut")]


def test_labels_of_people_do_not_cost_the_scene_its_own(tmp_path):
    listed(tmp_path, "a")
    np.save(tmp_path / "ana.npy", np.ones((30, 4, 3)))
    run(tmp_path, scene := "case,person,label,depth,joints\na,,cut,a.png,\n")
    dataset = run(tmp_path, scene + "a,Ana,walk,,ana.npy")
    assert [(it.person, it.label) for it in dataset.labels()] == [("", "cut"), ("Ana", "walk")]
    with pytest.raises(OrrayError, match="'cut' of case 'a' is of the scene"):
        orray.relabel(dataset.uri, table(tmp_path, "a,,Ana,0,1,look,"))
    fixed = orray.relabel(dataset.uri, table(tmp_path, "a,,Ana,0,1,look,", "a,,,0,1,cut,"))
    assert [it.label for it in fixed.labels()] == ["cut", "look"]


def test_a_renamed_case_is_refused_and_a_copy_in_another_split_is_named(tmp_path, capsys):
    listed(tmp_path, "a")
    first = run(tmp_path, "case,split,depth\nop1,test,a.png")
    with pytest.raises(OrrayError, match=r"'op01' has the frames that .* holds as 'op1'"):
        run(tmp_path, "case,depth\nop01,a.png")
    assert Dataset.open(first.uri) == first
    run(tmp_path, "case,split,depth\nop1,test,a.png\ncopy,train,a.png")
    assert "very same frames, which flatters scores: 'copy', 'op1'" in capsys.readouterr().err


def test_later_cases_get_the_scales_that_were_corrected_or_added(tmp_path):
    def scales(case, cameras, **settings):
        save(tmp_path / f"{case}.png", np.full((4, 4), 4 * (1000 + ord(case)), np.uint16))
        rows = "".join(f"\n{case},{camera},{case}.png" for camera in cameras)
        dataset = run(tmp_path, f"case,camera,depth{rows}", **settings)
        own = [each for each in dataset.index.recordings if each.case == case]
        return [stored(dataset, "depth", each)[1][0].max() / (4 * (1000 + ord(case))) for each in own]

    assert scales("a", "n") == [1]
    assert scales("a", "n", depth_scale="n=0.25", replace="a") == [0.25]
    assert scales("b", "ns", depth_scale="s=0.5") == scales("c", "ns") == [0.25, 0.5]
    assert scales("d", "ns", depth_scale=1) == [1, 1]


def test_corrections_in_times_of_day_need_only_the_dataset(tmp_path):
    listed(tmp_path, "a")
    dataset = run(tmp_path, "case,time,clock,depth\na,0,23:59:50,a.png\na,30,,a.png")
    corrected = orray.relabel(dataset.uri, table(tmp_path, "a,,,23:59:55,00:00:10,cut,"))
    assert spans(corrected) == [("a", "", 5, 20, "cut")]


def test_a_withdrawn_case_leaves_no_trace_and_does_not_come_back(tmp_path):
    run(
        tmp_path,
        listed(tmp_path, ["Miller, A", "b"])
        .replace("Miller, A.png", '"Miller, A.png"')
        .replace("\nMiller, A,", '\n"Miller, A",'),
        offset={"Miller, A/north": 0.5},
    )
    labels = table(tmp_path, '"Miller, A",,,0,1,secret,', "b,,,0,1,sew,")
    run(tmp_path, labels=labels)
    main(["withdraw", str(tmp_path / "out"), "--case", "Miller, A"])
    (tmp_path / "Miller, A.png").unlink()
    assert spans(run(tmp_path, labels=labels)) == [("b", "", 0, 1, "sew")]
    assert len(pixels(tmp_path)) == 2
    assert "Miller" not in (tmp_path / "out/index.json").read_text()
    for file in (*tmp_path.glob("out/labels/*"), tmp_path / "out/labels.parquet"):
        assert set(pq.read_table(file)["case"].to_pylist()) == {"b"}
    with pytest.raises(OrrayError, match="has no case 'bb'"):
        orray.withdraw(tmp_path / "out", "bb")


def test_withdrawing_lists_what_was_made_from_the_case(tmp_path):
    def ran(name, dataset, cases):
        with Run(str(tmp_path / "runs" / name)).claim({}, dataset.index.fingerprint, cases):
            pass

    ran("earlier", run(tmp_path, listed(tmp_path, "a")), ["a"])
    dataset = run(tmp_path, listed(tmp_path, "ab"))
    ran("sweep", dataset, [])
    ran("sweep/trials/0", dataset, ["a", "b"])
    ran("tested", dataset, ["a"])
    pq.write_table(pa.table({"case": ["b"]}), tmp_path / "runs/tested/timelines.parquet")
    for name, trained_on in (("bundle", dataset.index.fingerprint), ("stranger", "other")):
        card = {"provenance": {"dataset": trained_on}}
        storage.write(str(tmp_path / "runs" / name / "bundle.json"), json.dumps(card).encode())
    for case in "ab":
        storage.write(str(tmp_path / "runs" / case / "masks.csv"), f"\ufeffcase,mask\n{case},0.png".encode())
    orray.withdraw(dataset.uri, "b")
    ran("later", Dataset.open(dataset.uri), ["a"])
    found = orray.withdraw(dataset.uri, "b", runs=tmp_path / "runs")
    said = {os.path.relpath(place, tmp_path / "runs"): " ".join(what) for place, what in found.items()}
    assert said.keys() == {"sweep", "sweep/trials/0", "tested", "bundle", "stranger", "b"}
    assert "may have learnt" in said["bundle"] and "check the run" in said["stranger"]
    assert said["b"] == "masks.csv has rows of the case"
    assert "learnt from the case" in said["sweep/trials/0"]
    assert "timelines.parquet has rows" in said["tested"]
    assert "learnt" not in said["tested"]


@pytest.mark.parametrize("command", ["ingest", "relabel", "withdraw"])
def test_a_crash_at_any_write_leaves_the_old_dataset_or_the_new(tmp_path, monkeypatch, command):
    out = run(tmp_path, listed(tmp_path, "ab")).uri
    shutil.copytree(out, tmp_path / "backup")
    save(tmp_path / "a.png", noise(np.uint16, seed=5))
    labels = table(tmp_path, "b,,,0,1,sew,")
    change = {
        "ingest": lambda: run(tmp_path, listed(tmp_path, "abc"), replace="a", labels=labels),
        "relabel": lambda: orray.relabel(out, labels),
        "withdraw": lambda: orray.withdraw(out, "b"),
    }[command]
    old, _, new, files = whole(out), change(), whole(out), storage.walk(out)

    def failing(function, calls, fatal):
        def call(uri, *content):
            if not uri.endswith(".lease") and next(calls) == fatal:
                raise KeyboardInterrupt
            return function(uri, *content)

        return call

    for fatal in count():
        shutil.rmtree(out)
        shutil.copytree(tmp_path / "backup", out)
        with monkeypatch.context() as patch:
            calls = count()
            for name in ("write", "writing", "remove"):
                patch.setattr(storage, name, failing(getattr(storage, name), calls, fatal))
            try:
                change()
                break
            except KeyboardInterrupt:
                assert whole(out) in (old, new)
        change()
        assert (whole(out), storage.walk(out)) == (new, files)
        assert pq.read_table(f"{out}/labels.parquet").to_pylist() == [
            it._asdict() for it in Dataset.open(out).labels()
        ]
    assert fatal >= 3
    assert len(json.loads(storage.read(f"{out}/index.json"))["history"]) == 2
