"""The README's and the tutorial's commands as printed, on less data and with two steps of training."""

import csv
import re
import shlex
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image

import orray
from orray.cli import COMMANDS, main
from orray.data.dataset import Dataset
from orray.engine.job import Job
from orray.pipelines import simulate
from tests.helpers import ramps

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ON_RAY = {"simulate", "ingest", "pretrain", "finetune", "sweep", "changepoints", "hsmm", "chain"}


def commands(page):
    """The arguments of each `orray` command, and of the command that each submitted job stands for."""
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        for line in block.replace("\\\n", "").splitlines():
            if found := re.match(r"orray (.*)|ray job submit .* jobs/(\w+)\.py(.*)", line):
                yield shlex.split("".join(found.groups("")), comments=True)


def run(arguments):
    main([*arguments, *["--engine", "local"] * (arguments[0] in ON_RAY)])


@pytest.fixture(autouse=True)
def brief(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(Job, "steps", 2)
    monkeypatch.setattr("orray.pipelines.pretrain.DEMO_CASES", 3)
    monkeypatch.setattr("orray.pipelines.pretrain.DEMO_SECONDS", 20)
    for name, defaults in simulate.DEFAULTS.items():
        small = {"cases": 5, "seconds": 20, "size": 18}
        monkeypatch.setitem(
            simulate.DEFAULTS, name, {key: small.get(key, value) for key, value in defaults.items()}
        )


def dump(folder, cases, seconds=12):
    for number in cases:
        frames = ramps(number, range(seconds)).streams
        for stream, name in (("ir", "intensity"), ("depth", "depth")):
            (place := Path(folder, f"op{number}", "north", stream)).mkdir(parents=True)
            for second, image in enumerate(frames[name]):
                image[0, :2] = image[1, :2]
                Image.fromarray(image).save(place / f"{30 * second:06d}.png")


def test_the_readmes_commands(tmp_path):
    """Here its bucket is a folder. test_cluster.py submits jobs that read from S3."""
    dump("bucket/raw", range(2))
    rows = [
        f"op{n},op{n}/north/ir/{30 * s:06d}.png,op{n}/north/depth/{30 * s:06d}.png"
        for n in (0, 1)
        for s in range(12)
    ]
    Path("bucket/raw/manifest.csv").write_text("\n".join(["case,intensity,depth", *rows]))
    for arguments in commands("README.md"):
        run([argument.removeprefix("s3://") for argument in arguments])
    for made in (
        "timelines/timeline.html",
        "bundle/bundle.json",
        "bucket/run/summary.json",
        "orray-runs/demo/summary.json",
    ):
        assert (tmp_path / made).exists()


def test_the_tutorial():
    dump("dumps", range(8))
    dump("monday", [9])
    book = openpyxl.Workbook()
    book.active.append(["case", "start", "end", "label"])
    for number in range(5):
        book.active.append([f"op{number}", "0:00:00", "0:00:05", "preparation"])
        book.active.append([f"op{number}", "0:00:05", "0:00:12", "docking"])
    book.save("activities.xlsx")
    for arguments in commands("docs/tutorial.md"):
        if arguments[0] == "relabel":
            header, *lines = Path("timelines/intervals.csv").read_text().splitlines()
            Path("corrected.csv").write_text("\n".join([header, *(x for x in lines if "op7" in x)]))
        run(arguments)
    assert {label.case for label in Dataset.open("theatre").labels()} == {
        f"op{n}" for n in (0, 1, 2, 3, 4, 7)
    }
    with open("monday-timelines/intervals.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert np.sum([float(row["end"]) - float(row["start"]) for row in rows]) == pytest.approx(12)
    assert {row["label"] for row in rows} <= set(orray.load("bundle").classes)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    assert {arguments[0] for arguments in commands(page)} <= COMMANDS.keys()
