"""Seeded properties: any way of saving a table reads back the same, and damage gives only a message."""

import csv
import io
import json
import random
from contextlib import suppress
from itertools import groupby

import numpy as np
import pytest

from orray.data.label_format import LabelFormat
from orray.data.label_times import Extent
from orray.data.labels import read_intervals
from orray.data.sensors import read_sensors
from orray.data.spellings import Spellings
from orray.errors import OrrayError
from tests.test_label_files import write_workbook

NAMES = ["cut", "a, b", 'say "no"', "x;y|z", "Naht ü", "縫合", "007", "start", "<b>", "two\nlines"]
SEEDS = range(40)


def save(folder, rng, header, rows):
    """In a random format, column order and letter case. Floats may get decimal commas."""
    order = rng.sample(range(len(header)), len(header))
    header = [rng.choice([str.lower, str.upper, str.title])(name) for name in header]
    header, *rows = ([row[place] for place in order] for row in (header, *rows))
    path = folder / f"table.{rng.choice(['csv', 'csv', 'tsv', 'xlsx', 'json'])}"
    lines = [*rng.choice([[], [["Study 4"], []]]), header, *rows]
    lines.insert(rng.randint(0, len(lines)), [""] * len(header))
    if path.suffix == ".json":
        path.write_text(json.dumps([dict(zip(header, row, strict=True)) for row in rows]))
    elif path.suffix == ".xlsx":
        write_workbook(path, Sheet=lines)
    else:
        text, mark = io.StringIO(), rng.choice(".,")
        quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n"])
        csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=ending).writerows(
            [f"{cell:.4f}".replace(".", mark) if isinstance(cell, float) else cell for cell in line]
            for line in lines
        )
        path.write_text(text.getvalue(), encoding=rng.choice(["utf-8", "utf-8-sig"]), newline="")
    return path


def labels(path, zero=None, **form):
    extents = {"a": Extent(0, 3600, frozenset(), frozenset(), zero)}
    found = read_intervals(str(path), extents, Spellings(), "a", form=LabelFormat(**form))
    return sorted((round(it.start, 5), round(it.end, 5), it.label) for it in found)


def colons(seconds):
    return f"{seconds // 3600 % 24:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:06.3f}"


def random_labels(folder, rng):
    """The file, its case's time of day, and its intervals, which lie on a grid of 25 frames a second."""
    spans = [(*sorted(rng.sample(range(90_000), 2)), rng.choice(NAMES)) for _ in range(rng.randint(1, 12))]
    zero = rng.choice([8 * 3600, 86_000])
    suffix, write = rng.choice(
        [
            ("", lambda frame, _: frame / 25),
            (" (ms)", lambda frame, _: frame * 40),
            ("_frame", lambda frame, is_end: frame - is_end),
            (" elapsed", lambda frame, _: colons(frame / 25)),
            (" (clock)", lambda frame, _: colons(zero + frame / 25)),
        ]
    )
    rows = [["a", write(start, False), write(end, True), name] for start, end, name in spans]
    path = save(folder, rng, ["case", f"start{suffix}", f"end{suffix}", "label"], rows)
    return path, zero, sorted((start / 25, end / 25, name) for start, end, name in spans)


@pytest.mark.parametrize("seed", SEEDS)
def test_intervals_read_back_however_they_are_saved(tmp_path, seed):
    path, zero, expected = random_labels(tmp_path, random.Random(seed))
    assert labels(path, zero, fps=25) == expected


@pytest.mark.parametrize("seed", SEEDS[:15])
def test_frames_in_any_order_become_their_runs(tmp_path, seed):
    rng = random.Random(seed)
    names = [name for name in rng.choices([*NAMES, ""], k=8) for _ in range(rng.randint(2, 5))]
    rows, expected = [[5 * row, name] for row, name in enumerate(names)], []
    for name, run in groupby(rows, lambda row: row[1]):
        frames = [frame for frame, _ in run]
        expected += [(frames[0] / 5, frames[-1] / 5 + 1, name)] if name else []
    rng.shuffle(rows)
    assert labels(save(tmp_path, rng, ["frame", "phase"], rows), fps=5) == expected


@pytest.mark.parametrize("seed", SEEDS[:15])
def test_sensors_read_back_however_they_are_saved(tmp_path, seed):
    rng, values = random.Random(seed), np.random.default_rng(seed).normal(0, 900, (20, 2)).round(4)
    values[rng.randrange(20), 1] = np.nan
    rows = [[n / 4, *("" if np.isnan(it) else it for it in row)] for n, row in enumerate(values.tolist())]
    sensors = read_sensors(str(save(tmp_path, rng, ["time", "x", "y"], rows)), None)
    assert sensors.times.tolist() == [n / 4 for n in range(20)]
    ordered = sensors.ordered(sorted(sensors.channels, key=str.lower))
    np.testing.assert_array_equal(ordered.values, values.astype(np.float32))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file_gives_sound_labels_or_a_message(tmp_path, seed):
    path, zero, _ = random_labels(tmp_path, rng := random.Random(seed))
    content = path.read_bytes()
    for _ in range(10):
        at = rng.randrange(len(content))
        patch = rng.choice([b"", b'"', b"\n", b",", b":", b"-", b"9e999", b"\0", b"\xff", b"[", b"{}"])
        path.write_bytes(content[:at] + patch + content[at + rng.choice([0, 1, 5, len(content)]) :])
        with suppress(OrrayError):
            assert all(
                name and -np.inf < start < end < np.inf for start, end, name in labels(path, zero, fps=25)
            )
