"""Whatever happens to a run, it ends with the losses of one that nothing happened to."""

import re
import time
from contextlib import contextmanager

import numpy as np
import pytest

import orray
from orray import storage
from orray.engine.run import Run
from tests.faults import damage
from tests.faults.command import Command
from tests.helpers import TINY, losses, write_pairs

# Crossmodal with a Sinkhorn queue, and a norm that does not depend on how the workers share a batch.
# The learning rate is low, so that rounding, which does depend on that, does not grow.
SETTINGS = TINY | {"workers": 2, "steps": 200, "checkpoint_every": 5, "optimizer.lr": 0.002}
CASES = [16] * 101  # A shard each. The run is one epoch, so it reads some shards only near its end.
ROUNDING = 1e-4


class Pretraining(Command):
    name, worker, work = "pretrain", "ray::RayTrainWorker", r"step-(\d+)\.pt$"
    result = staticmethod(losses)

    def step(self):
        """Of the latest checkpoint to be written."""
        return int(re.search(self.work, stored[-1])[1]) if (stored := self.stored()) else 0

    def worker_counts(self):
        return [int(count) for count in re.findall(r"with (\d+) CPU worker", self.said())]

    @contextmanager
    def mid_training(self, fault):
        """The block strikes between checkpoints, and gets a node that does not write them, if there is one.

        Ends at a checkpoint that the workers cannot have reached by then, as they wait for each one's upload
        before they begin the next.
        """
        before = self.step()
        self.wait_for(lambda: self.step() > before)
        beyond = self.step() + 3 * self.settings["checkpoint_every"]
        working = [node for node in self.cluster.nodes if node.processes(self.worker)]
        with self.timing(fault):
            yield min(working, key=lambda node: node.address == self.uploads()[-1].sender)
            self.wait_for(lambda: self.step() >= beyond)

    def wait_for_work_by(self, node):
        before = self.step()
        self.wait_for(lambda: self.step() > before)


@pytest.fixture(scope="module")
def data(cluster):
    return write_pairs("s3://orray/pairs", CASES, chunk_rows=16).uri


@pytest.fixture
def pretrain(start, data):
    return lambda **settings: start(Pretraining, **SETTINGS | {"data": data} | settings)


@pytest.fixture(scope="module")
def unbroken(cluster, data, tmp_path_factory):
    """The losses of two workers on the cluster."""
    cluster.restore()
    log = tmp_path_factory.mktemp("unbroken") / "log"
    return Pretraining(cluster, log, data=data, out="s3://orray/unbroken", **SETTINGS).finish()


def assert_ends_as_one_process_does(run):
    """Where the number of workers changes, so does the rounding."""
    found, out = run.finish(), run.log.with_name("alone")
    orray.pretrain(**run.settings | {"out": out, "engine": "local"})
    assert np.median(np.abs(np.diff(losses(out)))) > 100 * ROUNDING  # So another batch would show.
    np.testing.assert_allclose(found, losses(out), rtol=0, atol=ROUNDING)


@pytest.mark.slow
def test_a_run_outlives_a_worker_503s_and_a_node(pretrain, cluster):
    run = pretrain(steps=90)
    with run.mid_training("a worker killed") as node:
        run.kill_worker(node)
    with run.mid_training("S3 answers 503 for 3 s"):
        cluster.s3.fail("503", 3)
    with run.mid_training("a node lost") as node:
        cluster.lose(node)
    assert_ends_as_one_process_does(run)
    assert run.worker_counts() == [2, 2, 1]


@pytest.mark.long
def test_a_run_waits_out_s3_and_a_short_partition_without_a_restart(unbroken, pretrain, cluster):
    run = pretrain()
    with run.mid_training("S3 answers 503 for 20 s"):
        cluster.s3.fail("503", 20)
    with run.mid_training("S3 down for 60 s"):
        cluster.s3.fail("down", 60)
    with run.mid_training("a node cut off for 5 s") as node:
        cluster.cut_off(node)
        time.sleep(5)
        node.plug_in()
    assert run.finish() == unbroken
    assert run.worker_counts() == [2]


@pytest.mark.long
def test_a_run_outlives_half_written_checkpoints_and_its_driver(unbroken, pretrain):
    run = pretrain()
    run.wait_for(run.step)
    with run.mid_upload("a worker killed in the middle of a checkpoint") as node:
        run.kill_worker(node)
    with run.mid_training("the driver killed, and started again"):
        run.kill()
        run.start()
    with run.mid_upload("the same, with the last checkpoint truncated"):
        run.kill()
        *_, whole, last = Run(run.out).checkpoints()
        damage.truncate(Run(run.out).checkpoint_uri(last))
        run.start()
    assert run.finish() == unbroken
    assert re.findall(r"Resuming from step (\d+)", run.said())[-1] == str(whole)


@pytest.mark.long
def test_a_run_grows_with_the_cluster_and_leaves_a_partitioned_node_behind(pretrain, cluster):
    run = pretrain(workers=3)
    run.wait_for(run.step)
    run.welcome_a_node()
    with run.mid_upload("the checkpoints' writer cut off until replaced") as node:
        cluster.cut_off(node)
    node.plug_in()
    assert_ends_as_one_process_does(run)
    assert run.worker_counts() == [2, 3, 2]


@pytest.mark.long
def test_a_notice_of_preemption_costs_no_step(pretrain, cluster):
    run, node = pretrain(checkpoint_every=1000), cluster.nodes[0]
    with cluster.s3.dawdling("GET", ".parquet", 1):
        run.wait_for(lambda: "step " in run.said())
        with run.timing("a notice of preemption"):
            cluster.give_notice(node, seconds=120)
            run.wait_for(lambda: run.step() and not node.processes(run.worker))
            saved = run.step()
            cluster.lose(node)
            cluster.s3.reset()
            run.wait_for(lambda: len(losses(run.out)) > saved)
    assert_ends_as_one_process_does(run)
    assert f"Resuming from step {saved}:" in run.said()


@pytest.mark.long
def test_a_corrupt_shard_stops_a_run_until_it_is_made_again(unbroken, pretrain, cluster):
    data = write_pairs("s3://orray/fragile", CASES, chunk_rows=16)
    shards = [recording.shard_uri(data.uri, 0) for recording in data.index.recordings]
    with cluster.s3.dawdling("PUT", Pretraining.work, 0.5):
        run = pretrain(data=data.uri)
        with run.failing("corrupt shards", "is damaged"):
            for shard in (unread := [uri for uri in shards if not cluster.s3.requests("GET", uri)]):
                damage.corrupt(shard)
    for shard in unread:
        storage.remove(shard)
    write_pairs(data.uri, CASES, chunk_rows=16)
    run.start()
    assert run.finish() == unbroken


@pytest.mark.long
def test_a_full_disk_stops_a_run_until_there_is_room(unbroken, pretrain, disk):
    run = pretrain(out=disk.out)
    with run.failing("a full disk", "No space left on device"):
        ballast = disk.fill()
        run.wait_for(lambda: disk.fill() and run.has_ended())  # Each old checkpoint that goes makes room.
    ballast.unlink()
    run.start()
    assert run.finish() == unbroken
    assert "Resuming from step" in run.said()
