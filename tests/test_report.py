"""The tables and pages that `orray report` makes of runs and sweeps."""

import base64
import csv
import io
import json
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from orray.errors import OrrayError
from orray.evaluation.activity import Timeline, score_timelines, write_timelines
from orray.evaluation.masks import IGNORE, Overlay, confusion, score_masks, write_overlays
from orray.evaluation.pictures import colour, draw_overlay, draw_timeline
from orray.evaluation.table import build_table
from orray.pipelines.report import report

FILES = ["report.html", "table.csv", "table.md", "table.tex"]
AWKWARD = '_$\\x^$ <script>"&|手術'


class Page(HTMLParser):
    def __init__(self, uri):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(uri).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def images(self, alt):
        return [found["src"] for tag, found in self.tags if tag == "img" and alt in found["alt"]]


def decoded(uri):
    return io.BytesIO(base64.b64decode(uri.partition(",")[2]))


def pixels(uri):
    return np.array(Image.open(decoded(uri)))


def finish(folder, simulated=True, **summary):
    dataset = {"uri": "s3://theatre/tof", "fingerprint": "f00d", "simulated": simulated}
    folder.mkdir(parents=True, exist_ok=True)
    about = {"format_version": 1, "versions": {"orray": "0.1.0"}, "dataset": dataset}
    (folder / "summary.json").write_text(json.dumps(about | summary))
    return folder


def activity_run(folder, cases=("one", "two"), classes=("dock", "cut"), frames=40, simulated=True):
    random, truth = np.random.default_rng(0), np.arange(frames) * len(classes) // frames
    timelines = [
        Timeline(case, np.arange(frames), truth, random.random((frames, len(classes)))) for case in cases
    ]
    write_timelines(str(folder / "predictions.parquet"), timelines, classes)
    scores = score_timelines(timelines, classes)
    return finish(folder, simulated, task="activity", init="scratch", labels=0.1, validation=0.5, **scores)


def segmentation_run(folder, simulated=True):
    mask = np.eye(8, dtype=np.uint8)
    write_overlays(str(folder / "overlays.npz"), [Overlay("one", 200 * mask, mask, mask[::-1])])
    scores = score_masks({"one": confusion(mask, mask[::-1], 3)}, ["floor", "staff", "robot"])
    return finish(folder, simulated, task="segmentation", init="scratch", labels=1, validation=None, **scores)


def pretraining_run(folder, simulated=True):
    finish(folder, simulated, steps=600, metrics={"loss": 1.5})
    rows = [{"step": step, "lr": 0.1, "loss": 1 / step} for step in range(1, 601)]
    rows[-1] |= {"effective_rank": 30, "time": 1e9}
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"step": 6')
    return folder


def trial(test=None, row="scratch", labels=0.1, seed=0, **fields):
    about = {"run": "trials/gone", "row": row, "labels": labels, "seed": seed, "settings": {}, "error": None}
    return about | {"status": "done", "validation": 0.5, "metrics": test and {"map": test}} | fields


def sweep(*trials, simulated=False):
    return {"format_version": 1, "title": "Few", "metric": "map", "simulated": simulated, "trials": [*trials]}


def sweep_run(folder, trials=None, simulated=True):
    folder.mkdir(exist_ok=True)
    (folder / "sweep.json").write_text(json.dumps(sweep(*trials or [trial(0.5)], simulated=simulated)))
    return folder


def test_each_seed_is_chosen_by_validation_and_never_by_test():
    table = build_table(
        sweep(
            trial(0.99, validation=None),
            trial(0.90, validation=0.6),
            trial(0.40, validation=0.7),
            trial(0.95, validation=0.7),
            trial(0.98, validation=0.9, status="stopped"),
            trial(0.97, seed=1, validation=float("nan")),
            trial(0.60, seed=1, validation=0.0),
        )
    )
    assert table.rows == [["scratch", "50.0 ± 14.1"]]
    (record,) = csv.DictReader(io.StringIO(table.csv()))
    assert (float(record["mean"]), float(record["std"])) == pytest.approx((0.5, 0.02**0.5))
    assert (record["seeds"], record["status"], record["data"]) == ("2", "done", "real")


def test_cells_say_what_they_lack():
    table = build_table(
        sweep(
            trial(0.5, "tuned", 1),
            trial(None, "tuned", 1, seed=1, status="failed"),
            trial(None, "tuned", 0.05, status="failed"),
            trial(None, "tuned", 0.05, status="stopped"),
            trial(None, "frozen", 0.05, status="failed"),
            trial(None, "frozen", 0.05, status="pending"),
            trial(0.7, "frozen", 1),
            trial(None, "frozen", 1, status="pending"),
            trial(0.25, "手術", 0.05),
        )
    )
    assert table.markdown().splitlines()[2:] == [
        "| Method |      5% |                100% |",
        "| :----- | ------: | ------------------: |",
        "| tuned  |  failed | 50.0 (1 of 2 seeds) |",
        "| frozen | pending |       70.0 (so far) |",
        "| 手術   |    25.0 |                   \N{EN DASH} |",
    ]
    assert [record["status"] for record in table.records] == ["failed", "partial", *["pending"] * 2, "done"]
    assert r"frozen & pending & \textbf{70.0 (so far)} \\" in table.latex()


def test_names_stay_text_in_tables():
    table = build_table(sweep(trial(0.5, "[a](b)|*c* _d_ e_f\n<i>"), trial(0.5, "\t=1+1\x1b\\x{5%}&--", 1)))
    assert r"| \[a\](b)\|\*c\* \_d\_ e_f \<i\> |" in table.markdown()
    assert r"{[}a{]}(b)\textbar{}{*}c{*} \_d\_ e\_f \textless{}i\textgreater{} &" in table.latex()
    assert r"=1+1 \textbackslash{}x\{5\%\}\&-{}- &" in table.latex()
    assert list(csv.reader(io.StringIO(table.csv())))[2][0] == r"'=1+1 \x{5%}&--"


def test_names_stay_text_in_pages_and_plots(tmp_path):
    run = activity_run(tmp_path / "trials/a", cases=[f"case {AWKWARD}"], classes=[f"class {AWKWARD}", "b"])
    trials = [trial(0.5, AWKWARD, run="trials/a"), trial(status="failed", error=f"error {AWKWARD}")]
    pages = [Page(report(run)), Page(report(sweep_run(tmp_path, trials)))]
    for page in pages:
        assert {f"case {AWKWARD}", f"class {AWKWARD}"} <= set(page.texts)
        assert "script" not in dict(page.tags)
    assert {AWKWARD, f"error {AWKWARD}"} <= set(pages[1].texts)
    (plot,) = pages[1].images("share of labels")
    assert {AWKWARD, "Simulated data"} <= set(ElementTree.parse(decoded(plot)).getroot().itertext())


@pytest.mark.parametrize("simulated", [True, False])
@pytest.mark.parametrize("make", [activity_run, segmentation_run, pretraining_run, sweep_run])
def test_outputs_stand_alone_and_mark_simulated_data(tmp_path, make, simulated):
    page = Page(report(make(tmp_path, simulated=simulated)))
    assert sorted(path.name for path in (tmp_path / "report").iterdir()) == FILES
    for name in FILES:
        text = (tmp_path / "report" / name).read_text()
        assert ("simulated data" in text or '"simulated"' in text) == simulated
        assert "http" not in text.replace("http-equiv", "")
    links = [found[key] for _, found in page.tags for key in ("src", "href") if key in found]
    assert len(links) > 1 and all(link.startswith("data:") for link in links)


def test_a_run_shows_its_figures_by_class_and_case(tmp_path):
    page = Page(report(segmentation_run(tmp_path / "run"), tmp_path / "out"))
    assert {"37.5", "75.0", "floor", "one"} <= set(page.texts)  # IoUs of 48/64 and 0.
    assert len(page.images("prediction")) == 1
    records = csv.DictReader(io.StringIO((tmp_path / "out/table.csv").read_text()))
    values = {(row["scope"], row["name"], row["metric"]): row["value"] for row in records}
    assert values["all", "", "miou"] == values["case", "one", "miou"] == "0.375"
    assert (values["class", "floor", "iou"], values["class", "robot", "iou"]) == ("0.75", "")


def test_pretraining_shows_a_curve_for_each_logged_quantity(tmp_path):
    curves = [found["alt"] for tag, found in Page(report(pretraining_run(tmp_path))).tags if tag == "img"]
    assert curves == ["Loss by step", "Learning rate by step", "Effective rank by step"]


def test_a_sweep_shows_the_first_seed_at_the_fewest_and_the_most_labels(tmp_path):
    trials = []
    for labels, seed in [(0.5, 0), (1, 1), (1, 0), (0.1, 0)]:
        activity_run(tmp_path / f"{labels}-{seed}", cases=[f"case {labels}-{seed}"])
        trials.append(trial(0.5 + seed / 4, "a", labels, seed, run=f"{labels}-{seed}", settings={"lr": 3e-4}))
    page = Page(report(sweep_run(tmp_path, [*trials, trial(None, "a", 0.05, status="failed")])))
    assert [text for text in page.texts if text.startswith("case ")] == ["case 0.1-0", "case 1-0"]
    assert page.texts.count("0.0003") == 4


def test_missing_results_leave_a_note(tmp_path):
    (activity_run(tmp_path / "run") / "predictions.parquet").unlink()
    assert "predictions.parquet is missing" in "".join(Page(report(tmp_path / "run")).texts)
    assert "trials/gone has no summary" in "".join(Page(report(sweep_run(tmp_path))).texts)
    assert "pending" in Page(report(sweep_run(tmp_path, [trial(status="pending")]))).texts


def test_timelines_are_drawn_by_time_and_hide_no_error():
    drawn = draw_timeline(Timeline("a", np.array([0, 1, 2, 9]), np.array([0, -1, 1, 1]), np.eye(2)[[0] * 4]))
    truth = pixels(drawn["truth"])[0]
    assert [f"#{bytes(truth[column, :3]).hex()}" for column in (50, 250)] == [colour(0), colour(1)]
    assert truth[150, 3] == 0
    assert pixels(drawn["errors"])[0, [50, 150, 250], 3].tolist() == [0, 0, 255]
    prediction = (np.arange(20_000) == 10_007).astype(int)
    drawn = draw_timeline(Timeline("a", np.arange(20_000), 0 * prediction, np.eye(2)[prediction]))
    assert pixels(drawn["errors"])[0, :, 3].nonzero()[0].tolist() == [500]


def test_overlays_are_small_and_leave_ignored_pixels_bare():
    truth = np.repeat(np.array([[IGNORE, 0, 1]], np.uint8), 300, 1).repeat(400, 0)
    drawn = draw_overlay(Overlay("a", truth, truth, np.ones_like(truth)))
    assert pixels(drawn["image"]).shape == (100, 225, 3)
    assert (pixels(drawn["truth"])[0, ::75, 3] > 0).tolist() == [False, True, True]
    assert (pixels(drawn["errors"])[0, ::75, 3] > 0).tolist() == [False, True, False]


def test_long_cases_and_many_classes_keep_the_page_small(tmp_path):
    uri = report(activity_run(tmp_path, list("abcde"), [f"class {n}" for n in range(60)], frames=10_000))
    assert len(Page(uri).images("Confusion")) == 1
    assert Path(uri).stat().st_size < 100_000


def test_a_report_replaces_only_a_report(tmp_path):
    page = Path(report(sweep_run(tmp_path)))
    first = page.read_bytes()
    assert Path(report(tmp_path)).read_bytes() == first
    (tmp_path / "table.tex").write_text("mine")
    with pytest.raises(OrrayError, match="not part of a report"):
        report(tmp_path, tmp_path)
    assert (tmp_path / "table.tex").read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "", "not a run or a sweep"),
        ("config.yaml", "", "has not finished"),
        ("summary.json", "{", "not valid JSON"),
        ("summary.json", "[]", "not a JSON object"),
        ("summary.json", '{"format_version": 2}', "Upgrade"),
        ("summary.json", '{"format_version": 1}', "has no 'versions'"),
        ("sweep.json", json.dumps(sweep()), "no trials"),
        ("sweep.json", json.dumps(sweep(trial(status="lost"))), "Trial 1 .* 'status' cannot be 'lost'"),
        ("sweep.json", json.dumps(sweep(trial(labels=0))), "above 0"),
        ("sweep.json", json.dumps(sweep(trial(run="../other"))), "inside the sweep"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(OrrayError, match=message):
        report(tmp_path)
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("name", ["predictions.parquet", "metrics.jsonl"])
def test_a_damaged_file_is_named(tmp_path, name):
    (activity_run(tmp_path) / name).write_text("damaged\n")
    with pytest.raises(OrrayError, match=name):
        report(tmp_path)


def test_tables_need_no_matplotlib_and_reports_no_torch():
    code = (
        "import sys, orray.evaluation.table; assert 'matplotlib' not in sys.modules;"
        "import orray.pipelines.report; assert not {'torch', 'ray', 'sklearn'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(("row", "start"), [("Großhadern", "\ufeff"), ("plain", '"')])
def test_a_csv_beyond_ascii_has_the_mark_that_excel_needs(row, start):
    assert build_table(sweep(trial(0.5, row))).csv().startswith(start)
