"""`orray inspect` on datasets whose figures are known."""

import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import orray
from orray.cli import main
from tests.test_ingest import run, snapshot

NAME = "<script>op</script>"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Ten seconds of two cameras with a gap of four, and ten each of sensors and of a person."""
    folder = tmp_path_factory.mktemp("inspected")
    depth = np.full((16, 16), 2000, np.uint16)
    depth[:4] = 0
    Image.fromarray(depth).save(folder / "d.png")
    Image.fromarray(np.zeros((16, 16), np.uint8)).save(folder / "black.png")
    Image.fromarray((depth > 0).astype(np.uint8)).save(folder / "m.png")
    (folder / "s.csv").write_text("time,x,dead\n" + "".join(f"{second},1,\n" for second in range(10)))
    joints = np.random.default_rng(0).normal(size=(10, 17, 3))
    joints[3, 2] = np.nan
    np.save(folder / "j.npy", joints)
    rows = [f"{NAME},train,{side},{t},black.png,d.png,m.png,," for side in "ab" for t in (0, 1, 2, 7, 8, 9)]
    rows += ["logged,test,,,,,,s.csv,", "tracked,test,,,,,,,j.npy"]
    (folder / "l.csv").write_text(
        f"case,camera,start,end,label\n{NAME},a,0,3,<i>cut\n{NAME},b,0,3,<i>cut\n"
        "logged,,0,6,<i>cut\nlogged,,5,8,sew"
    )
    manifest = "\n".join(["case,split,camera,time,intensity,depth,mask,sensors,joints", *rows])
    run(folder, manifest, labels=folder / "l.csv", fps=1, skeleton="coco")
    return folder


def test_the_figures_are_those_of_the_files(source, tmp_path):
    found = orray.inspect(source / "out", out=tmp_path)
    train, test = found["splits"].values()
    assert (train["cases"], train["hours"] * 3600, train["labelled"]) == pytest.approx((1, 6, 0.5))
    assert (test["cases"], test["hours"] * 3600, test["labelled"]) == pytest.approx((2, 20, 0.4))
    assert found["classes"] == {
        "<i>cut": {"seconds": {"train": 3, "val": 0, "test": 6}, "cases": 2, "share": 0.75},
        "sew": {"seconds": {"train": 0, "val": 0, "test": 3}, "cases": 1, "share": 0.25},
    }
    assert found["mask_classes"] == {"0": 0.25, "1": 0.75}
    sources = [(each["gaps"], each["missing"], each["invalid"]) for each in found["sources"]]
    assert sources == [(1, 0.4, 0.25), (1, 0.4, 0.25), (0, 0, pytest.approx(1 / 180)), (0, 0, 0.5)]
    assert found["findings"] == [
        "Classes that no train case has: sew.",
        "Labels that overlap, of which the later counts: logged.",
        f"Gaps, longest first: {NAME} · a (4.0 s at 0:00:03), {NAME} · b (4.0 s at 0:00:03).",
        f"Blank frames: {NAME} · a (6 of 6 read), {NAME} · b (6 of 6 read).",
        "Channels without a reading: dead of logged.",
    ]


def test_the_page_lies_outside_the_dataset_and_keeps_names_as_text(source, tmp_path, monkeypatch, capsys):
    before = snapshot(source)
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        main(["inspect", str(source / "out")])
    printed, page = capsys.readouterr().out, (tmp_path / "out-inspection.html").read_text()
    assert re.search(r"sew +1 +\W +0:00:03 +25\.0", printed) and "Sampled" not in printed
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;op" in page
    assert page.count("data:image/jpeg") == 6 * (2 * 3 + 1 + 1)
    assert snapshot(source) == before
    (tmp_path / "mine.html").write_text("Mine")
    for out, message in ((source / "out/page.html", "inside the dataset"), ("mine.html", "so it is kept")):
        with pytest.raises(orray.OrrayError, match=message):
            orray.inspect(source / "out", out=out)


def test_a_large_dataset_is_sampled_and_says_so(tmp_path, capsys):
    (tmp_path / "s.csv").write_text("time,x\n0,1\n18,2")
    data = run(tmp_path, "case,split,sensors\n" + "".join(f"{n},train,s.csv\n" for n in range(50))).uri
    found = orray.inspect(data, out=tmp_path, sample=1)
    assert found["sampled"] == {"cases": (10, 50), "rows": (2, 100)}
    assert re.search(r"train +50 .* ~0\.50 .*Sampled: .* 10 of 50 cases", capsys.readouterr().out, re.DOTALL)
    assert orray.inspect(data, out=tmp_path, sample=0)["sampled"] == {"cases": (50, 50), "rows": (100, 100)}


def test_it_needs_neither_torch_nor_ray():
    code = "import sys, orray; orray.inspect; assert not {'torch', 'ray'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
