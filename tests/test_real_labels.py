"""The label files of Cholec80, MultiBypass140 and 4D-OR, against a plain reading of each."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from orray.data.label_format import LabelFormat
from orray.data.label_times import Extent
from orray.data.labels import read_intervals
from orray.data.spellings import Spellings

pytestmark = pytest.mark.real


def files(pattern, count):
    found = sorted(Path(os.environ["ORRAY_REAL_DATA"], "phases").glob(pattern))
    assert len(found) == count
    return found


def read(path, seconds, **form):
    extents = {"a": Extent(0, seconds, frozenset(), frozenset())}
    return [it[3:] for it in read_intervals(str(path), extents, Spellings(), "a", form=LabelFormat(**form))]


def seconds_of(intervals, label):
    return [second for start, end, name in intervals if name == label for second in np.arange(start, end)]


def test_every_frame_of_cholec80_has_its_phase():
    for path in files("cholec80/gt-phase/*.txt", 40):
        frames, phases = np.loadtxt(path, int).T
        found = read(path, len(frames), fps=25, header="frame,label")
        for phase in range(7):
            assert seconds_of(found, str(phase)) == (frames[phases == phase] / 25).tolist()


def test_every_frame_of_cholec80_has_its_tools():
    (path,) = files("cholec80/*-tool.txt", 1)
    table = np.genfromtxt(path, int, names=True)
    found = read(path, len(table), fps=25)
    for tool in table.dtype.names[1:]:
        assert seconds_of(found, tool) == (table["Frame"][table[tool] == 1] / 25).tolist()


@pytest.mark.parametrize("part", ["phases", "steps"])
def test_multibypass140_keeps_its_overlapping_milliseconds(part):
    for path in files("multibypass140/*.json", 70):
        rows = json.loads(path.read_text())[part]
        expected = [(row["start"] / 1000, row["end"] / 1000, row["label_name"]) for row in rows]
        assert read(path, expected[-1][1], unit="ms", part=part) == expected


def test_the_phases_of_4d_or_include_their_last_frame():
    for path in files("4d-or/*.json", 4):
        expected = [(first, last + 1, name) for name, (first, last) in json.loads(path.read_text()).items()]
        assert read(path, expected[-1][1], unit="frames", fps=1) == expected
