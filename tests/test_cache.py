"""A node's cache of shards from S3."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from orray import OrrayError, storage
from orray.data import cache
from orray.data.cache import Cache
from orray.data.shards import Rows, read_shard, write_shard
from tests.helpers import ramps

STREAMS = ["depth", "joints"]
TABLE = pa.table({"noise": np.random.default_rng(0).random(1250)})  # 10 kB


def rows_of(number):
    rows = ramps(number, range(11))
    return Rows(rows.time, rows.streams | {"joints": np.arange(66.0).reshape(11, 2, 3) + number})


def assert_reads(uri, number, chunks=(0, 2)):
    found, stored = read_shard(uri, STREAMS, chunks), rows_of(number)
    wanted = [row for row in range(11) if row // 4 in chunks]
    for name in STREAMS:
        np.testing.assert_array_equal(found.streams[name], np.array(stored.streams[name])[wanted])


def entries(folder):
    return sorted(folder.glob("orray-*/*/*"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ORRAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "SPARE", 0)
    return tmp_path


@pytest.fixture
def shard(flaky):
    write_shard(uri := f"{flaky.uri}/shards/a/000000.parquet", rows_of(0), 4, "")
    return uri


def test_a_chunk_is_fetched_once_and_kept_private(folder, flaky, shard):
    assert_reads(shard, 0, [2])
    assert_reads(shard, 0, [0, 1, 2])
    flaky.requests.clear()
    assert_reads(shard, 0)
    assert [request.method for request in flaky.requests] == ["HEAD"]
    assert len(entries(folder)) == 3
    assert not any(
        stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (*folder.iterdir(), *entries(folder))
    )


def test_a_shard_that_is_changed_or_withdrawn_is_not_served(folder, shard):
    assert_reads(shard, 0)
    write_shard(shard, rows_of(1), 4, "")
    assert_reads(shard, 1)
    storage.remove(shard)
    with pytest.raises(storage.Missing, match="withdrawn"):
        assert_reads(shard, 1)


def test_a_damaged_entry_is_fetched_again(folder, shard):
    assert_reads(shard, 0)
    cut, flipped = entries(folder)
    whole = cut.read_bytes(), flipped.read_bytes()
    cut.write_bytes(b"")
    flipped.write_bytes(whole[1][:-99] + bytes([whole[1][-99] ^ 1]) + whole[1][-98:])
    assert_reads(shard, 0)
    assert (cut.read_bytes(), flipped.read_bytes()) == whole


def test_a_cache_that_cannot_be_written_fails_nothing(folder, shard, monkeypatch):
    monkeypatch.setattr(cache, "SPARE", 1)  # As on a disk that is nearly full.
    assert_reads(shard, 0)
    monkeypatch.setattr(cache, "SPARE", 0)
    (next(folder.iterdir()) / "partial").symlink_to("/dev/full")
    assert_reads(shard, 0, [1])
    assert not entries(folder)
    monkeypatch.setenv("ORRAY_CACHE_DIR", f"{__file__}/cache")
    assert_reads(shard, 0)


def epoch(store, dataset, order, threads=1):
    """Returns how many chunks the cache had."""

    def hit(chunk):
        entry = store.entry(f"s3://bucket/{dataset}/shards/a/0.parquet", "etag", STREAMS, chunk)
        return store.get(entry) is not None or store.put(entry, TABLE) is not None

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(hit, order))


def test_a_dataset_above_the_cap_gets_its_share_of_every_epoch(folder, monkeypatch):
    monkeypatch.setenv("ORRAY_CACHE_GB", "0.00011")
    orders = [np.random.default_rng(seed).permutation(40) for seed in range(3)]
    assert [epoch(Cache.of_node(), "large", order, 4) for order in orders] == [0, 10, 10]
    assert sum(path.stat().st_size for path in entries(folder)) <= 110_000


def test_unused_copies_give_way_and_expire(folder, monkeypatch):
    def age(seconds):
        for path in folder.rglob("*"):
            os.utime(path, (0, path.stat().st_mtime - seconds))

    monkeypatch.setenv("ORRAY_CACHE_GB", "0.000105")
    (folder / "the user's").write_text("own")
    store = Cache.of_node()
    assert [epoch(store, name, range(10)) for name in ("old", "new", "new")] == [0, 0, 0]
    age(cache.IDLE_SECONDS + 1)
    assert [epoch(store, "new", [chunk]) for chunk in (0, 1, 0, 1)] == [0, 0, 1, 1]
    age(cache.LIFE_SECONDS + 1)
    epoch(store, "new", [5])
    assert len(entries(folder)) == 1
    assert (folder / "the user's").exists()


def test_it_is_off_unless_named_and_refuses_what_is_unsafe(tmp_path, monkeypatch):
    assert Cache.of_node() is None
    (tmp_path / f"orray-{os.getuid()}").mkdir()
    (tmp_path / f"orray-{os.getuid()}").chmod(0o755)
    for place, size, message in (
        (tmp_path, 1, "open to other"),
        ("here", 1, "full path"),
        (tmp_path, "5G", "5G"),
    ):
        monkeypatch.setenv("ORRAY_CACHE_DIR", str(place))
        monkeypatch.setenv("ORRAY_CACHE_GB", str(size))
        with pytest.raises(OrrayError, match=message):
            Cache.of_node()
