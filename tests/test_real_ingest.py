"""Ingest of public data, which is not part of the project. .ci/run unpacks it and runs these."""

import json
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

import orray
from orray.data.layouts.cholec80 import PHASES
from tests.test_ingest import spans, stored
from tests.test_ingest_folders import write_4d_or
from tests.test_ingest_video import write_video

pytestmark = pytest.mark.real


@pytest.fixture
def real():
    return Path(os.environ["ORRAY_REAL_DATA"])


@pytest.mark.parametrize("settings", [{}, {"pattern": "{stream}/{case}.png"}])
def test_orchard_is_stored_bit_for_bit(real, tmp_path, settings):
    dataset = orray.ingest(real / "orchard", tmp_path, size=720, engine="local", **settings)
    assert len(dataset.index.recordings) == 4
    for recording in dataset.index.recordings:
        for stream, folder in (("intensity", "infrared"), ("depth", "depth")):
            with av.open(real / f"orchard/{folder}/{recording.case}.png") as file:  # Not our decoder of PNG.
                expected = next(file.decode()).to_ndarray()
            np.testing.assert_array_equal(stored(dataset, stream, recording)[1], [expected], strict=True)


def test_the_phases_of_4d_or_load_beside_stand_in_images(real, tmp_path):
    expected = []
    for file in sorted(shutil.copytree(real / "phases/4d-or", tmp_path / "raw").iterdir()):
        take, phases = file.stem.rpartition("_")[2], json.loads(file.read_text())
        expected += [(f"take{take}", "", first, last + 1, name) for name, (first, last) in phases.items()]
        write_4d_or(file.parent, take, end := expected[-1][3], shown=[0, end - 1])
    assert spans(orray.ingest(tmp_path / "raw", tmp_path / "out", layout="4d-or", engine="local")) == expected
    assert len(expected) == 32


def test_the_annotations_of_cholec80_load_beside_stand_in_videos(real, tmp_path):
    raw = shutil.copytree(real / "phases/cholec80", tmp_path / "raw")
    tables = {file.name[:7]: np.loadtxt(file, int) for file in raw.glob("gt-phase/*")}
    for case, rows in tables.items():
        write_video(raw / f"{case}.mp4", [0, int(rows[-1, 0])], "mpeg4", rate=25)
    dataset = orray.ingest(raw, tmp_path / "out", layout="cholec80", engine="local")
    found = {case: [] for case in tables}
    for case, _, start, end, label in spans(dataset):
        found[case] += [[25 * second, PHASES.index(label)] for second in range(round(start), round(end))]
    assert len(found) == 40
    assert found == {case: rows.tolist() for case, rows in tables.items()}
    times, tools = stored(dataset, "sensors")
    expected = np.loadtxt(raw / "video80-tool.txt", skiprows=1)
    np.testing.assert_array_equal(np.column_stack([25 * times, tools]), expected)


def test_the_skeleton_layouts_find_every_track(real, tmp_path):
    utd = orray.ingest(real / "skeletons", tmp_path / "utd", layout="utd-mhad", engine="local")
    assert (len(utd.index.recordings), len(utd.select(("joints",), "train"))) == (861, 431)
    kinect = orray.ingest(real / "skeletons", tmp_path / "utk", layout="utkinect", engine="local")
    assert (len(kinect.index.recordings), len(kinect.labels())) == (20, 199)
