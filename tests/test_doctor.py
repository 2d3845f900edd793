"""`orray doctor`: its judgements without Ray, and one run on two nodes."""

import os
import re
import threading
from unittest import mock

import pytest

from orray import OrrayError, storage
from orray.cli import main
from orray.pipelines.checkup import access, machines
from orray.pipelines.checkup.attempts import attempt
from orray.pipelines.checkup.findings import Finding, table
from orray.pipelines.checkup.room import Supply, judge_room
from orray.pipelines.doctor import doctor
from tests import servers
from tests.helpers import write_pairs

HEAD, SMALL, LARGE = {"memory": 1}, {"CPU": 8, "GPU": 1}, {"CPU": 48, "GPU": 4}
# At most three workers: two large and one small, so nine GPUs.
AUTOSCALER = {
    "head_node_type": "head",
    "max_workers": 3,
    "available_node_types": {
        "head": {"resources": HEAD, "max_workers": 0},
        "small": {"resources": SMALL, "max_workers": 5},
        "large": {"resources": LARGE, "max_workers": 2},
    },
}


@pytest.mark.parametrize(
    ("supply", "asked", "verdict", "words"),
    [
        (Supply([LARGE], [LARGE], {}), ("auto", None, None), "ok", "4 GPU worker(s) can start now"),
        (Supply([LARGE], [SMALL], {}), ("auto", 4, None), "warning", "must wait"),
        (Supply([LARGE], [LARGE], {}), ("auto", 5, None), "FAILED", "Lower --workers to 4"),
        (Supply([LARGE], [LARGE], {}), ("auto", 5, 4), "warning", "though 4 can"),
        (Supply([LARGE], [LARGE], {}), ("auto", 8, 5), "FAILED", "never"),
        (Supply([{"GPU": 4}], [{"GPU": 4}], {}), ("cuda", None, None), "FAILED", "never"),
        (Supply([{"CPU": 2}], [{"CPU": 2}], {}), ("cuda", None, None), "FAILED", "Change --device"),
        (Supply([{"CPU": 2}], [{"CPU": 2}], {}), ("auto", None, None), "ok", "2 CPU worker(s)"),
        (Supply([SMALL], [SMALL], {}), ("cpu", 9, None), "FAILED", "Lower --workers to 8"),
        (Supply([SMALL], [SMALL], {}, private=True), ("cpu", 9, None), "warning", "less than a CPU each"),
        (Supply([HEAD], [HEAD], {}), ("cpu", None, None), "FAILED", "never"),
        (Supply([HEAD], [HEAD], AUTOSCALER), ("auto", 9, None), "ok", "and 9 by autoscaling"),
        (
            Supply([HEAD, LARGE], [HEAD, LARGE], AUTOSCALER),
            ("cuda", 10, None),
            "FAILED",
            "autoscaler's limits",
        ),
    ],
)
def test_room_counts_what_an_autoscaler_could_add(supply, asked, verdict, words):
    finding = judge_room(supply, *asked)
    assert finding.verdict == verdict
    assert words in finding.text + finding.fix
    assert bool(finding.fix) == (verdict != "ok")


def test_another_version_or_an_unusable_gpu_fails():
    here = machines.versions()
    assert machines.judge_versions(here, here).verdict == "ok"
    other = machines.judge_versions(here | {"torch": "2.1.0"}, here)
    assert (other.verdict, other.text) == ("FAILED", f"torch is 2.1.0, not {here['torch']}")

    def verdicts(gpus, shared_memory):
        return [each.verdict for each in machines.judge_gpus(machines.Machine(here, gpus, shared_memory), 2)]

    assert verdicts([], 0) == ["FAILED"]
    assert verdicts(["L4"] * 2, 64 << 20) == ["ok", "warning"]
    assert verdicts(["L4"] * 2, 8 << 30) == ["ok"]


def test_nodes_that_agree_share_a_row_and_a_failure_has_its_fix():
    findings = [Finding("ok", "GPUs", "none", node=node) for node in "ab"]
    assert table([*findings, Finding("FAILED", "--data", "two\nlines", "Mount it.", "b")]).splitlines() == [
        "        Check   Node  Found",
        "ok      GPUs    all   none",
        "FAILED  --data  b     two lines",
        "                      Fix: Mount it.",
    ]


@pytest.mark.parametrize("out", [".", "new/run"])
def test_it_passes_and_leaves_nothing_behind(pairs, tmp_path, capsys, out):
    (tmp_path / "kept").touch()
    main(["doctor", "--engine=local", f"--data={pairs}", f"--out={tmp_path / out}"])
    assert re.search(r"ok +--data .* MB/s\nok +--out .* MB/s", capsys.readouterr().out)
    assert os.listdir(tmp_path) == ["kept"]


def test_each_failure_is_shown_with_its_fix_and_ends_in_an_error(tmp_path, capsys):
    dataset = write_pairs(tmp_path / "data", lengths=(3,))
    os.remove(dataset.index.recordings[0].shard_uri(dataset.uri, 0))
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="Failed: --data, --out"):
        main(["doctor", "--engine=local", f"--data={dataset.uri}", f"--out={tmp_path / 'file/run'}"])
    assert len(re.findall("FAILED.*\n +Fix: ", capsys.readouterr().out)) == 2


def test_storage_that_changes_a_file_or_fails_midway_is_left_clean(tmp_path):
    for fault in ({"return_value": b"other"}, {"side_effect": OSError("gone")}):
        with mock.patch.object(storage, "read", **fault), pytest.raises(OrrayError, match="Failed: --out"):
            doctor(engine="local", out=tmp_path)
        assert not os.listdir(tmp_path)


def test_a_node_with_a_disk_of_its_own_writes_nothing(tmp_path):
    with pytest.raises(OrrayError, match="does not see"):
        access.write_speed(str(tmp_path / "elsewhere/marker"))
    assert not os.listdir(tmp_path)


def test_a_stuck_check_fails(pairs, capsys):
    release = threading.Event()
    with mock.patch.object(access, "read_speed", lambda data: release.wait()), pytest.raises(OrrayError):
        doctor(engine="local", data=pairs, timeout=0.1)
    release.set()
    assert re.search("FAILED +--data .*No answer in 0.1 s", capsys.readouterr().out)


def test_an_error_that_quotes_credentials_loses_them(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hush+token\r")

    def check():
        raise ValueError("header b'hush+token\\r', Credential=hush/2027, at http://me:hush@store:9000/bucket")

    message = str(attempt(check, 60))
    assert message.startswith("ValueError: header") and "store:9000" in message
    assert "hush" not in message


@pytest.mark.slow
def test_on_two_nodes_it_names_the_one_without_keys_and_reduces_across_both(tmp_path, capsys):
    import ray

    keyless = dict(os.environ)
    with (
        servers.moto() as s3,
        mock.patch.dict(os.environ, s3),
        ray.init("local", num_cpus=1, num_gpus=0, include_dashboard=False) as head,
        servers.running(
            servers.second_node(head.address_info["gcs_address"]), lambda: len(ray.nodes()) == 2, env=keyless
        ),
    ):
        storage.filesystem("s3://").mkdir("orray")
        with pytest.raises(OrrayError, match=r"Failed: --data, room\."):
            doctor(data=write_pairs("s3://orray/data").uri, out=tmp_path, device="cuda")
    printed = capsys.readouterr().out
    assert re.search(r"ok +versions +all ", printed)
    assert sorted(re.findall(r"(\w+) +--data", printed)) == ["FAILED", "ok"]
    assert re.search(r"ok +all-reduce .*gloo, 2 workers: [\d,]+ µs, [\d.]+ GB/s", printed)
    assert not any(secret in printed for secret in servers.KEYS.values())
    assert not os.listdir(tmp_path)
