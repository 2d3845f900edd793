"""Several workers on Gloo compute what one does."""

import multiprocessing
import os
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

import orray
from orray.data.dataset import Dataset
from orray.data.plan import lanes_of
from orray.engine.loop import train
from orray.engine.run import Run
from orray.pipelines.pretrain import prepare
from orray.pipelines.pretrain_config import PretrainConfig
from tests.helpers import TINY, TINY_METHODS, losses, write_recipe

CPU = torch.device("cpu")
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["torch._dynamo", "orray.pipelines.pretrain"])


def join_and_call(store, rank, workers, function, arguments, backend):
    torch.set_num_threads(1)
    # NCCL lets workers share a GPU only if it takes them for different hosts.
    os.environ.update(NCCL_HOSTID=f"worker{rank}", NCCL_SOCKET_IFNAME="lo", NCCL_NET="Socket")
    dist.init_process_group(backend, init_method=f"file://{store}", rank=rank, world_size=workers)
    function(*arguments)
    dist.destroy_process_group()


def on_workers(tmp_path, workers, function, *arguments, backend="gloo"):
    store = tmp_path / "store"
    group = [
        PROCESSES.Process(target=join_and_call, args=(store, rank, workers, function, arguments, backend))
        for rank in range(workers)
    ]
    for process in group:
        process.start()
    for process in group:
        process.join(120)
        process.kill()
    assert [process.exitcode for process in group] == [0] * workers


def train_on(tmp_path, workers, data, out, settings=TINY, device=CPU, backend="gloo"):
    job, *_ = prepare(
        PretrainConfig.parse({"encoder": "small"}, settings, {"data": data, "out": out}), Dataset.open(data)
    )
    job.run.rewind()
    on_workers(tmp_path, workers, train, job, device, backend=backend)


def assert_same_run(out, expected):
    np.testing.assert_allclose(losses(out), losses(expected), atol=1e-4)
    states = [Run(str(run)).load(20)["method"] for run in (out, expected)]
    torch.testing.assert_close(*states, atol=1e-4, rtol=0)


@pytest.fixture(scope="module")
def alone(pairs, tmp_path_factory):
    out = tmp_path_factory.mktemp("alone")
    train_on(tmp_path_factory.mktemp("group"), 1, pairs, out)
    assert len(set(losses(out))) == 20
    return out


@pytest.mark.parametrize("workers", [2, 3])
def test_workers_agree_with_one(pairs, alone, tmp_path, workers):
    train_on(tmp_path, workers, pairs, tmp_path / "run")
    assert_same_run(tmp_path / "run", alone)


@pytest.mark.parametrize(("before", "after"), [(3, 2), (2, 1)])
def test_a_run_resumes_with_another_number_of_workers(pairs, alone, tmp_path, before, after):
    out = tmp_path / "run"
    train_on(tmp_path, before, pairs, out)
    (out / "checkpoints/step-00000020.pt").unlink()
    train_on(tmp_path / "run", after, pairs, out)
    assert_same_run(out, alone)


@pytest.mark.parametrize("method", TINY_METHODS)
def test_each_method_trains_on_three_workers_and_resumes_on_two_as_it_does_alone(pairs, tmp_path, method):
    settings, out = TINY_METHODS[method], tmp_path / "run"
    orray.pretrain(
        pairs, tmp_path / "alone", write_recipe(tmp_path, {"encoder": "small"}), engine="local", **settings
    )
    train_on(tmp_path, 3, pairs, out, settings)
    (out / "checkpoints/step-00000020.pt").unlink()
    train_on(out, 2, pairs, out, settings)
    assert_same_run(out, tmp_path / "alone")


def check_distributed_sinkhorn():
    scores = torch.rand(2, 11, 7, generator=torch.Generator().manual_seed(0)) * 2 - 1
    lanes = list(lanes_of(dist.get_rank(), dist.get_world_size(), 11))
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as all_reduce:
        codes = orray.sinkhorn(scores[:, lanes], global_samples=11)
    assert all_reduce.call_count == 3
    torch.testing.assert_close(codes, torch.stack([orray.sinkhorn(view) for view in scores])[:, lanes])


def test_sinkhorn_makes_three_all_reduces_for_both_views(tmp_path):
    on_workers(tmp_path, 3, check_distributed_sinkhorn)
