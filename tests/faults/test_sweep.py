"""Whatever happens to a sweep, it ends with the table of one that nothing happened to."""

import pytest

import orray
from orray import storage
from orray.evaluation.documents import SWEEP, read_document
from tests.faults import damage
from tests.faults.command import Command
from tests.helpers import losses, write_recipe

pytestmark = pytest.mark.long
TRAIN = {"steps": 12, "checkpoint_every": 2, "batch_size": 2, "precision": "fp32"}
THIRD = r"step-0+6\.pt$"  # Of a trial's checkpoints.
RECIPE = {
    "finetune": "segmentation-small",
    "settings": {"views.size": 16, "encoder.norm": "group", "train": TRAIN},
    "seeds": [*range(8)],  # Enough to outlast four faults, on nodes that are left to work.
    "device": "cpu",
}


class Sweep(Command):
    name, worker, work = "sweep", "ray::ImplicitFunc", r"step-\d+\.pt$"

    @staticmethod
    def result(out):
        """Each trial's line of the table, with its losses."""
        trials = read_document(storage.join(out, SWEEP))["trials"]
        return [trial | {"losses": losses(storage.join(out, trial["run"]))} for trial in trials]


@pytest.fixture(scope="module")
def settings(cluster, tmp_path_factory):
    data = orray.simulate("tof", "s3://orray/rooms", cases=3, seconds=20, size=18, engine="local")
    return {"data": data.uri, "recipe": write_recipe(tmp_path_factory.mktemp("recipe"), RECIPE)}


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    orray.sweep(out=(out := tmp_path_factory.mktemp("sweep")), **settings, engine="local")
    return Sweep.result(str(out))


@pytest.fixture
def sweep(unbroken, start, settings, cluster):
    """Under way, and with slow uploads, so that it lasts."""
    with cluster.s3.dawdling("PUT", Sweep.work, 1):
        yield start(Sweep, **settings)


def test_a_sweep_outlives_a_trial_s3_and_its_driver(sweep, cluster, unbroken):
    with sweep.mid_upload("a trial killed") as node:
        sweep.kill_worker(node)
    with sweep.mid_upload("S3 answers 503 for 20 s"):
        cluster.s3.fail("503", 20)
    with sweep.mid_upload("S3 down for 60 s"):
        cluster.s3.fail("down", 60)
    with sweep.mid_upload("the driver killed, a checkpoint truncated, started again", THIRD) as node:
        sweep.kill()
        damage.truncate([upload.uri for upload in sweep.uploads() if upload.sender == node.address][-1])
        sweep.start()
    assert sweep.finish() == unbroken
    assert any(uri.endswith(".damaged") for uri in storage.walk(sweep.out))


def test_a_sweep_uses_a_new_node_and_outlives_an_old_one(sweep, cluster, unbroken):
    sweep.wait_for(sweep.stored)
    sweep.welcome_a_node(upload_seconds=5)
    with sweep.mid_upload("a node lost") as node:
        cluster.lose(node)
    assert sweep.finish() == unbroken


def test_a_sweep_outlives_a_partition(sweep, cluster, unbroken):
    with sweep.mid_upload("a node cut off until replaced") as node:
        cluster.cut_off(node)
    node.plug_in()
    assert sweep.finish() == unbroken


def test_a_corrupt_shard_fails_trials_until_it_is_restored(sweep, settings, unbroken):
    shards = {uri: storage.read(uri) for uri in storage.walk(f"{settings['data']}/shards")}
    sweep.wait_for(sweep.stored)
    try:
        with sweep.timing("corrupt shards", "stops"):
            for shard in shards:
                damage.corrupt(shard)
            sweep.wait_for(sweep.has_ended)
    finally:
        for shard, content in shards.items():
            storage.write(shard, content)
    assert "is damaged" in sweep.said() and "Traceback" not in sweep.said()
    sweep.start()
    assert sweep.finish() == unbroken


def test_a_full_disk_stops_a_sweep_until_there_is_room(unbroken, start, settings, disk):
    sweep = start(Sweep, **settings, out=disk.out)
    with sweep.failing("a full disk", "No space left on device"):
        ballast = disk.fill()
    ballast.unlink()
    sweep.start()
    assert sweep.finish() == unbroken
