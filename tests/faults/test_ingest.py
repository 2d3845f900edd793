"""Whatever happens to an ingest, it ends with the dataset of one that nothing happened to."""

import numpy as np
import pytest
from PIL import Image

import orray
from orray.data.dataset import Dataset
from orray.data.shards import content_digest, read_shard
from tests.faults import damage
from tests.faults.command import Command

pytestmark = pytest.mark.long
SETTINGS = {"pattern": "{case}/{stream}/{frame}.png", "frame_rate": 1}
CASES = 96  # A shard each.


class Ingest(Command):
    name, worker, work = "ingest", "ray::Read", r"shards/.*\.parquet$"

    @staticmethod
    def result(out):
        """The fingerprint, and a digest of the pixels as they are read back."""
        index = Dataset.open(out).index
        shards = (read_shard(each.shard_uri(out, 0), each.streams) for each in index.recordings)
        return index.fingerprint, [*map(content_digest, shards)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("source"), np.random.default_rng(0)
    for case in range(CASES):
        (images := folder / f"case{case}/depth").mkdir(parents=True)
        for frame in range(16):
            Image.fromarray(random.integers(500, 4000, (48, 64), np.uint16)).save(images / f"{frame}.png")
    return folder


@pytest.fixture(scope="module")
def unbroken(source, tmp_path_factory):
    return Ingest.result(
        orray.ingest(source, tmp_path_factory.mktemp("data"), **SETTINGS, engine="local").uri
    )


@pytest.fixture
def ingest(unbroken, start, source, cluster):
    """Under way, and with slow uploads, so that it lasts."""
    with cluster.s3.dawdling("PUT", Ingest.work, 0.3):
        yield start(Ingest, source, **SETTINGS)


def test_an_ingest_outlives_a_worker_s3_and_its_driver(ingest, cluster, unbroken):
    with ingest.mid_upload("a worker killed") as node:
        ingest.kill_worker(node)
    with ingest.mid_upload("S3 answers 503 for 20 s"):
        cluster.s3.fail("503", 20)
    with ingest.mid_upload("S3 down for 60 s"):
        cluster.s3.fail("down", 60)
    with ingest.mid_upload("the driver killed, a shard truncated, started again"):
        ingest.kill()
        damage.truncate(ingest.stored()[0])
        ingest.start()
    assert ingest.finish() == unbroken


def test_an_ingest_uses_a_new_node_and_outlives_an_old_one(ingest, cluster, unbroken):
    ingest.wait_for(ingest.stored)
    ingest.welcome_a_node()
    with ingest.mid_upload("a node lost") as node:
        cluster.lose(node)
    assert ingest.finish() == unbroken


def test_an_ingest_outlives_a_partition(ingest, cluster, unbroken):
    with ingest.mid_upload("a node cut off until replaced") as node:
        cluster.cut_off(node)
    node.plug_in()
    assert ingest.finish() == unbroken


def test_a_full_disk_stops_an_ingest_until_there_is_room(unbroken, start, source, disk):
    ingest = start(Ingest, source, **SETTINGS, out=disk.out)
    with ingest.failing("a full disk", "No space left on device"):
        ballast = disk.fill()
    ballast.unlink()
    ingest.start()
    assert ingest.finish() == unbroken
