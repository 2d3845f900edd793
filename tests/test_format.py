"""The stored format: what shards give back, who else can read them, and how damage is reported."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import orray
from orray.data.dataset import Case, Dataset, Interval, Recording
from orray.data.shards import Rows, read_shard, write_shard
from orray.data.writer import Draft, ShardJob, write_dataset
from orray.errors import OrrayError


def noise(shape, dtype, seed=0):
    return np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def small_dataset(out, seed=0):
    recording = Recording(case="../a", streams=("depth",), rows=4, chunk_rows=2)
    load = partial(Rows, np.arange(4.0), {"depth": list(noise((4, 32, 32), np.uint16, seed))})
    labels = [Interval("../a", "", "", 0.5, 2.0, "docking")]
    draft = Draft({"../a": Case(split="val", group="room")}, labels, [ShardJob(recording, 0, "source", load)])
    return write_dataset(draft, str(out))


def first_shard(dataset):
    return dataset.index.recordings[0].shard_uri(dataset.uri, 0)


def test_images_of_changing_size_and_absent_masks_round_trip(tmp_path):
    shapes = [(4, 6), (5, 3), (4, 6)]
    streams = {
        "depth": [noise(shape, np.uint16) for shape in shapes],
        "video": [noise((*shape, 3), np.uint8) for shape in shapes],
        "mask": [None, noise(shapes[1], np.uint8), None],
    }
    write_shard(uri := str(tmp_path / "shard"), Rows(np.array([0, 0.1, 7]), streams), 2, "")
    found = read_shard(uri, list(streams))
    assert found.time.tolist() == [0, 0.1, 7]
    for name, images in streams.items():
        for stored, image in zip(found.streams[name], images, strict=True):
            np.testing.assert_array_equal(stored, image, strict=True)


@pytest.mark.parametrize("shape", [(10, 76), (10, 1), (1, 5), (1, 1), (10, 25, 3), (10, 1, 3), (1, 25, 3)])
def test_sensor_and_joint_arrays_round_trip(tmp_path, shape):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32, order="F")
    values.flat[0] = np.nan
    write_shard(uri := str(tmp_path / "shard"), Rows(np.arange(shape[0]) / 30, {"values": values}), 4, "")
    np.testing.assert_array_equal(read_shard(uri, ["values"]).streams["values"], values, strict=True)


def test_chosen_chunks_come_end_to_end(tmp_path):
    joints = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
    write_shard(uri := str(tmp_path / "shard"), Rows(np.arange(10.0), {"joints": joints}), 4, "")
    found = read_shard(uri, ["joints"], [0, 2])
    assert found.time.tolist() == [0, 1, 2, 3, 8, 9]
    np.testing.assert_array_equal(found.streams["joints"], joints[[0, 1, 2, 3, 8, 9]])


def test_plain_pyarrow_reads_a_dataset(tmp_path):
    small_dataset(tmp_path)
    (path,) = tmp_path.glob("shards/*/000000.parquet")
    table = pq.read_table(path)
    row = table.to_pylist()[3]
    depth = np.frombuffer(row["depth"], table.schema.field("depth").metadata[b"dtype"].decode())
    np.testing.assert_array_equal(
        depth.reshape(row["height"], row["width"]), noise((4, 32, 32), np.uint16)[3]
    )
    assert pq.ParquetFile(path).num_row_groups == 2
    assert pq.read_table(tmp_path / "labels.parquet").to_pylist() == [
        {"case": "../a", "camera": "", "person": "", "start": 0.5, "end": 2.0, "label": "docking"}
    ]


def test_the_index_round_trips_and_its_fingerprint_follows_the_content(tmp_path):
    dataset = small_dataset(tmp_path / "a")
    assert Dataset.open(tmp_path / "a") == dataset
    assert small_dataset(tmp_path / "b").index.fingerprint == dataset.index.fingerprint
    assert small_dataset(tmp_path / "c", seed=1).index.fingerprint != dataset.index.fingerprint


def test_select_names_what_is_lacking(tmp_path):
    dataset = small_dataset(tmp_path)
    assert dataset.select(("depth",), "val") == dataset.index.recordings
    with pytest.raises(OrrayError, match="no recording with depth in its train split"):
        dataset.select(("depth",), "train")


@pytest.mark.parametrize("damage", ["flipped bit", "cut", "missing"])
def test_a_corrupt_shard_is_named(tmp_path, damage):
    shard = Path(first_shard(small_dataset(tmp_path)))
    content = bytearray(shard.read_bytes())
    content[2000] ^= 1
    shard.write_bytes(content[:3000] if damage == "cut" else content)
    if damage == "missing":
        shard.unlink()
    with pytest.raises(OrrayError, match=re.escape(f"Cannot read {shard}") + ".*repeat the `orray ingest`"):
        read_shard(str(shard), ["depth"])


def test_a_flipped_bit_in_the_footer_gives_the_right_rows_or_the_same_message(tmp_path):
    shard = Path(first_shard(small_dataset(tmp_path)))
    whole, depth = shard.read_bytes(), noise((4, 32, 32), np.uint16)
    for place in range(len(whole) - 8 - int.from_bytes(whole[-8:-4], "little"), len(whole)):
        shard.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        try:
            assert np.array_equal(read_shard(str(shard), ["depth"], [1]).streams["depth"], depth[2:])
        except OrrayError as error:
            assert "it is damaged. Delete it" in str(error)


@pytest.mark.parametrize("withdrawn", [False, True])
def test_simulating_again_mends_a_deleted_shard_and_undoes_nothing(tmp_path, withdrawn):
    simulate = partial(orray.simulate, "mesh", tmp_path, cases=3, seconds=20, fps=2, engine="local")
    cases = list(simulate().index.cases)
    if withdrawn:
        orray.withdraw(tmp_path, cases[0])
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    Path(first_shard(Dataset.open(tmp_path))).unlink()
    simulate()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_newer_format_version_is_named(tmp_path):
    (tmp_path / "index.json").write_text(json.dumps({"format_version": 2, "anything": "else"}))
    with pytest.raises(OrrayError, match=r"has format version 2\. Upgrade orray"):
        Dataset.open(tmp_path)


@pytest.mark.parametrize("index", ["", "[]", "{}", '{"format_version": 1}'])
def test_a_damaged_index_is_named(tmp_path, index):
    (tmp_path / "index.json").write_text(index)
    with pytest.raises(OrrayError, match=r"index\.json is damaged"):
        Dataset.open(tmp_path)


def test_what_is_no_dataset_is_told_apart(tmp_path):
    with pytest.raises(OrrayError, match="does not exist"):
        Dataset.open(tmp_path / "absent")
    with pytest.raises(OrrayError, match="is not a dataset"):
        Dataset.open(tmp_path)
    small_dataset(tmp_path)
    (tmp_path / "index.json").unlink()
    with pytest.raises(OrrayError, match="is unfinished"):
        Dataset.open(tmp_path)
