import json
from argparse import Namespace

import pytest

from benchmarks import __main__ as benchmarks
from benchmarks.rows import line, row


def test_a_row_is_of_all_the_work_and_above_one_when_we_are_ahead():
    rate = row("a", [30, 60], [10, 20], "pairs/s", target=4, peak=80)
    cost = row("a", [1 / 30, 1 / 60], [1 / 10, 1 / 20], "s")
    assert rate["ours"] == pytest.approx(2 / (1 / 30 + 1 / 60))
    for each in (rate, cost):
        assert [each["ratio"], *each["spread"]] == pytest.approx([3, 1.5, 6])
    assert line(rate).endswith("| 3.00 | 1.50 to 6.00, 2 runs | 4, missed | 50% against 17% |")


def broken(_):
    yield row("before", [1], [2], "s")
    raise RuntimeError("no peer")


def sound(_):
    yield row("after", [1], [2], "s")


def test_a_suite_that_fails_is_reported_and_loses_no_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(benchmarks, "resolve_name", lambda name: broken if "hsmm" in name else sound)
    monkeypatch.setattr(benchmarks, "machine", str)
    monkeypatch.setattr("orray.engine.allocator.keep_freed_memory", str)
    monkeypatch.setenv("RAY_ADDRESS", "local")
    with pytest.raises(SystemExit, match="failed: hsmm"):
        benchmarks.main(Namespace(suites=["hsmm", "mesh"], json=tmp_path / "rows", data=tmp_path, smoke=True))
    assert [each["name"] for each in json.loads((tmp_path / "rows").read_text())] == ["before", "after"]
    assert "no peer" in capsys.readouterr().err
