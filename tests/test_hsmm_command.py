"""`orray hsmm` on sensor tables as users ingest them."""

import csv
import json
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import jaccard_score

import orray
from orray.cli import main
from orray.data.dataset import Dataset
from orray.data.readings import Readings
from orray.data.simulators.hysteroscopy import GRAPH
from orray.pipelines import placement
from orray.temporal.hsmm import TaskGraph
from orray.temporal.observables import Observables, Series

NAMES = ["look-around", "cut", "=rinse"]
SPLITS = ["train"] * 4 + ["val", "test", "test", "test"]
ANNOTATED = [0, 1, 2, 4, 5, 6]
TASK = """
activities:
  - {name: look-around, start: 1, next: [cut], seconds: 8}
  - {name: cut, next: {look-around: 1, "=rinse": 2}}
  - {name: "=rinse", next: cut}
"""


def ingest(folder, tables, labels, splits):
    rows = ["case,split,group,sensors,label"]
    for case, table in enumerate(tables):
        (folder / f"{case}.csv").write_text(table)
        if case in labels:
            (folder / f"{case}-labels.csv").write_text(labels[case])
        rows.append(
            f"t{case},{splits[case]},g{case % 2},{case}.csv,{f'{case}-labels.csv' * (case in labels)}"
        )
    (folder / "manifest.csv").write_text("\n".join(rows))
    orray.ingest(folder, folder / "data", engine="local")
    return folder / "data"


def write_trials(folder, annotated=ANNOTATED, altered=()):
    """A pedal marks cutting, and only a noisy flow with gaps tells rinsing from looking around."""
    tables, labels = [], {}
    for case in range(len(SPLITS)):
        random, order = np.random.default_rng([case, case in altered]), [0, 1, 2, 1, 0, 1, 2]
        edges = np.r_[0, random.integers(4, 12, len(order)).cumsum()]
        activity = np.repeat(order, 5 * np.diff(edges))
        flow = np.where(random.random(len(activity)) < 0.1, np.nan, random.normal(2 * (activity == 2) + case))
        rows = (f"{step / 5},{int(k == 1)},{flow[step]}" for step, k in enumerate(activity))
        tables.append("\n".join(["time,pedal,flow", *rows]))
        if case in annotated:
            rows = (f"{edges[place]},{edges[place + 1]},{NAMES[k]}" for place, k in enumerate(order))
            labels[case] = "\n".join(["start,end,label", *rows])
    folder.mkdir(exist_ok=True)
    return ingest(folder, tables, labels, SPLITS)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    return write_trials(tmp_path_factory.mktemp("trials"))


def test_one_labelled_trial_segments_every_case_and_the_report_shows_it(trials, tmp_path):
    (graph := tmp_path / "graph.yaml").write_text(TASK)
    flags = ["hsmm", f"--data={trials}", f"--out={tmp_path / 'run'}", "--labels=0.01", f"--graph={graph}"]
    main(flags)
    summary = json.loads((run := tmp_path / "run").joinpath("summary.json").read_text())
    assert summary["labelled_cases"] == 1
    assert summary["metrics"]["accuracy"] > 0.9
    assert list(summary["by_case"]) == ["t5", "t6"]
    cases = [table for _, table in pq.read_table(run / "predictions.parquet").to_pandas().groupby("case")]
    iou = np.array([jaccard_score(each.truth, each.prediction, labels=NAMES, average=None) for each in cases])
    for name, column in zip(NAMES, iou.T, strict=True):
        assert summary["iou"][name] == pytest.approx({"mean": column.mean(), "std": column.std()})
    assert summary["metrics"]["miou"] == pytest.approx(iou.mean())
    segments = list(csv.DictReader((run / "segments.csv").read_text().splitlines()))
    assert {row["case"] for row in segments} == {f"t{case}" for case in range(8)}
    assert {row["label"] for row in segments} == {"look-around", "cut", "'=rinse"}
    assert orray.HSMM.load(run / "hsmm.json").graph.names == NAMES
    assert "look-around" in Path(orray.report(run)).read_text()

    written = (run / "hsmm.json").stat().st_mtime_ns
    main(flags)
    assert (run / "hsmm.json").stat().st_mtime_ns == written
    graph.write_text(TASK.replace("8", "9"))
    with pytest.raises(SystemExit, match="Choose a new --out"):
        main(flags)


def test_unlabelled_training_cases_shape_the_model_and_held_out_ones_do_not(trials, tmp_path):
    def fitted(name, altered, folder="", **settings):
        data = write_trials(tmp_path / name, altered=altered) if altered else trials
        orray.hsmm(data, out := tmp_path / f"{name}-run", sensors={"per_case": False}, **settings)
        return [(out / folder / file).read_text() for file in ("hsmm.json", "observer.json")]

    assert fitted("plain", ()) == fitted("held", [4, 5, 6, 7]) != fitted("unlabelled", [3])
    by_group = {"folder": "folds/1", "cross_validate": "group"}
    assert fitted("folds", (), **by_group) == fitted("group", [1, 3, 5, 7], **by_group)


def test_cases_are_standardised_apart_only_where_that_sharpens_the_activities(trials, tmp_path):
    """In `trials` each case has its own offset. Here each shows one activity, which only its level tells."""
    random = np.random.default_rng(0)
    tables = [
        "\n".join(["time,flow", *(f"{t},{random.normal(3 * (case % 2))}" for t in range(30))])
        for case in range(8)
    ]
    labels = {case: f"start,end,label\n0,30,{NAMES[case % 2]}" for case in range(8)}
    for name, data in (("offsets", trials), ("levels", ingest(tmp_path, tables, labels, SPLITS))):
        assert orray.hsmm(data, tmp_path / name)["metrics"]["accuracy"] > 0.9


def test_a_lone_annotated_trial_is_enough_to_segment(tmp_path):
    summary = orray.hsmm(write_trials(tmp_path, annotated=[0]), tmp_path / "run")
    assert summary["metrics"] == {}
    segments = (tmp_path / "run/segments.csv").read_text()
    assert segments.count("t4,") == segments.count("t7,") == 7


def test_a_case_without_the_sensors_is_named(tmp_path, capsys):
    tables = [f"time,{name}\n0,0\n5,1\n9,1" for name in ("pedal", "valve")]
    data = ingest(tmp_path, tables, {0: "start,end,label\n0,5,a\n5,9,b"}, SPLITS)
    orray.hsmm(data, tmp_path / "run", sensors={"channels": "pedal"})
    assert "1 case(s) without the sensors, such as 't1'" in capsys.readouterr().err


def test_em_is_spread_only_over_enough_steps(trials, tmp_path, monkeypatch):
    @contextmanager
    def mapper(*_):
        yield lambda function, items: calls.append(len(items)) or map(function, items)

    calls = []
    monkeypatch.setattr(placement, "mapper", mapper)
    here = orray.hsmm(trials, tmp_path / "here")
    assert not calls
    assert orray.hsmm(trials, tmp_path / "spread", ray_steps=100) == here
    assert set(calls) == {4}


def test_learned_observables_help_and_may_not_have_seen_the_test_cases(trials, tmp_path, capsys):
    dataset, series = Dataset.open(trials), {}
    for case in ANNOTATED:
        own = sorted(each for each in dataset.labels() if each.case == f"t{case}")
        rinsing = np.array([[each.label == "=rinse"] for each in own])
        series[f"t{case}"] = Series(np.array([each.start for each in own]), rinsing)

    def run(name, cases=("t0",), fingerprint=dataset.index.unlabelled_fingerprint):
        Observables(("rinsing",), (2,), series, cases, fingerprint).write(tmp_path / name)
        return orray.hsmm(
            trials, tmp_path / f"{name}-run", observables=tmp_path / name, sensors={"channels": "pedal"}
        )

    alone = orray.hsmm(trials, tmp_path / "alone", sensors={"channels": "pedal"})
    assert alone["metrics"]["accuracy"] < 0.95 < run("fair")["metrics"]["accuracy"]
    assert "2 case(s) without video, such as 't3'" in capsys.readouterr().err
    with pytest.raises(orray.OrrayError, match="seen the test case 't7'"):
        run("leaky", cases=("t0", "t7"))
    with pytest.raises(orray.OrrayError, match="another dataset"):
        run("foreign", fingerprint="other")


def test_a_networks_predictions_are_smoothed(trials, tmp_path):
    temporal = {
        "steps": 12,
        "hidden": 8,
        "members": 1,
        "batch_size": 8,
        "window": 16,
        "stride": 1,
        "convolutions": 0,
    }
    network = orray.finetune(trials, tmp_path / "gru", "sensor-activity", temporal=temporal, engine="local")
    smoothed = orray.hsmm(trials, tmp_path / "run", smooth=tmp_path / "gru", model={"temper": 1})
    assert smoothed["by_case"].keys() == network["by_case"].keys()
    assert smoothed["metrics"]["edit"] > network["metrics"]["edit"]


def test_a_log_of_changes_holds_through_pauses_and_past_its_last_row(tmp_path, capsys):
    log = "time,pedal,valve\n0,0,0\n30,1,\n30.5,,1\n70,0,\n"
    data = ingest(
        tmp_path,
        [log] * 2,
        dict.fromkeys([0, 1], "start,end,label\n0,30,a\n30,70,b\n70,100,c"),
        SPLITS[3:][::2],
    )
    dataset = Dataset.open(data)
    readings = Readings.read(dataset.uri, dataset.index.recordings[0], None, max_gap=2)
    np.testing.assert_array_equal(
        readings.at(np.array([-1, 29, 30, 99])), [[np.nan] * 2, [0, 0], [1, 0], [0, 1]]
    )
    np.testing.assert_allclose(readings.around(np.array([20, 30]), 10), [[0, 0], [0.5, 0.45]])
    summary = orray.hsmm(data, tmp_path / "run")
    assert summary["confusion"] == np.diag([150, 200, 150]).tolist()
    assert capsys.readouterr().err.count("--sensors.on-change false") == 1


def test_an_outage_in_a_regular_table_is_missing(tmp_path):
    table = "time,force\n" + "".join(f"{time},{time % 7}\n" for time in (*range(20), *range(300, 320)))
    dataset = Dataset.open(ingest(tmp_path, [table], {0: "start,end,label\n0,30,a"}, ["train"]))
    readings = Readings.read(dataset.uri, dataset.index.recordings[0], None, max_gap=2)
    np.testing.assert_array_equal(readings.at(np.array([19.5, 150, 300])), [[5], [np.nan], [6]])


def test_the_papers_recipe_segments_simulated_trials_by_the_simulators_graph(tmp_path):
    assert {each.name: tuple(each.next) for each in TaskGraph.read("hysteroscopy").activities} == GRAPH
    orray.simulate("hysteroscopy", tmp_path / "data", cases=8, seconds=60, fps=0.2, size=16, engine="local")
    summary = orray.hsmm(tmp_path / "data", tmp_path / "run", "hsmm-hysteroscopy")
    assert summary["labelled_cases"] == 1
    assert orray.HSMM.load(tmp_path / "run/hsmm.json").means_ is None
    assert summary["metrics"]["accuracy"] > 0.55


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("next: [cut]", "next: [cutt]", "Did you mean 'cut'"),
        ("next: cut", "next: [look-around]", "'cut' follows '=rinse' at"),
        ("next: cut", 'next: ["=rinse"]', "follows itself"),
        ("next: cut", "next: ", "write \\[] for nothing"),
        ("start: 1", "start: 0", "no activity may come first"),
        ("look-around", "looking-around", "'look-around' is no activity"),
        ("seconds", "secs", "graph.yaml is not a task graph"),
    ],
)
def test_a_faulty_graph_is_explained(trials, tmp_path, old, new, fault):
    (tmp_path / "graph.yaml").write_text(TASK.replace(old, new))
    with pytest.raises(orray.OrrayError, match=fault):
        orray.hsmm(trials, tmp_path / "run", graph=tmp_path / "graph.yaml")
