"""Results on public data, which is not part of the project. .ci/run unpacks it and runs these."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import pytest

import orray
from benchmarks import hsmm_accuracy
from orray import storage
from tests import servers

pytestmark = pytest.mark.real
ROOT = Path(__file__).parent.parent


@pytest.fixture
def real():
    return Path(os.environ["ORRAY_REAL_DATA"])


def few_label_scores(real, run, data, tmp_path):
    orray.embed(run, data, embeddings := tmp_path / "hands.parquet", engine="local")
    scorer = [sys.executable, os.environ["ORRAY_SCORER"], real / "hands/manifest.csv", embeddings]
    return json.loads(subprocess.check_output(scorer))


def test_the_default_halves_the_error_on_hands_in_300_steps(real, tmp_path):
    orray.ingest(real / "hands", tmp_path / "data", engine="local")
    orray.pretrain(tmp_path / "data", tmp_path / "run", steps=300, engine="local")
    scores = few_label_scores(real, tmp_path / "run", tmp_path / "data", tmp_path)
    print(f"\nhands, default: {scores}")
    assert scores["3_per_class"] >= 90.6


def test_a_job_pretrains_on_hands_from_s3_and_few_labels_then_go_far(real, tmp_path):
    with (
        tempfile.TemporaryDirectory(prefix="ray") as folder,
        servers.seaweed(tmp_path) as s3,
        mock.patch.dict(os.environ, s3),
        servers.ray_head(folder, ROOT) as (_, jobs),
    ):
        storage.filesystem("s3://").mkdir("orray")

        def job(name, arguments):
            command = ["--working-dir", ".", "--", "python", f"jobs/{name}.py", *arguments.split()]
            done = servers.submit(jobs, *command, cwd=ROOT)
            assert done.returncode == 0, done.stdout
            return done.stdout

        job("ingest", f"{real}/hands/manifest.csv --out s3://orray/hands")
        started = time.monotonic()
        log = job("pretrain", "--data s3://orray/hands --out s3://orray/run --method crossmodal --steps 1500")
        seconds = time.monotonic() - started
        assert "with 2 CPU worker(s)" in log
        scores = few_label_scores(real, "s3://orray/run", "s3://orray/hands", tmp_path)
    print(f"\nhands: {scores} after {seconds:.0f} s")
    assert scores["1_per_class"] >= 67
    assert scores["3_per_class"] >= 79
    assert scores["10_per_class"] >= 90


def test_sensors_tell_the_gestures_of_a_surgeon_never_seen(real, tmp_path):
    data = orray.ingest(
        real / "suturing", tmp_path / "data", layout="jigsaws", fps=5, size=32, engine="local"
    ).uri
    summary = orray.finetune(data, tmp_path / "run", "sensor-activity", cross_validate="group")
    assert summary["metrics"]["accuracy"] >= 0.85

    ours, markov = hsmm_accuracy.hsmm(data), hsmm_accuracy.hmm(data)
    assert ours["accuracy"] >= 0.76
    assert ours["edit"] > markov["edit"]
    assert hsmm_accuracy.hsmm(data, labels=1e-6)["accuracy"] >= 0.65


def test_the_small_deeplab_finds_objects_on_a_table(real, tmp_path):
    orray.ingest(real / "tabletop", tmp_path / "data", engine="local")
    summary = orray.finetune(tmp_path / "data", tmp_path / "run", "segmentation-small")
    assert summary["metrics"]["miou"] >= 0.9
