"""Counts what a step sends and reads, in two Gloo workers that run the real training loop. For Linux."""

import inspect
import json
import tempfile
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest import mock

import psutil
import torch
import torch.distributed as dist
from torch.nn.modules.batchnorm import _BatchNorm

from orray.config import read_recipe
from orray.data.dataset import Dataset
from orray.engine.loop import train
from orray.engine.step import Step
from orray.pipelines.pretrain import prepare
from orray.pipelines.pretrain_config import PretrainConfig

WORKERS, COUNTED_STEP = 2, 1
READ_LANES, READ_STEPS = 4, 32
# None of these changes what is sent: the encoders pool over space, and the update is local.
QUICK = {"views.size": 32, "optimizer.name": "sgd", "optimizer.lr": 1e-4, "precision": "fp32", "steps": 100}
# By the function that asks. What is sent between steps is the monitor's.
KINDS = {"GradientSum.__call__": "gradients", "leading_codes": "sinkhorn", "_Sum.forward": "gather"}
COLLECTIVES = [name for name in dir(dist) if name.startswith(("all_", "broadcast", "reduce_s", "barrier"))]


class _Counted(Exception):
    """Ends the run."""


def count(data, recipe, **settings):
    """The first worker's calls and bytes by kind, and the bytes read for a sample."""
    with tempfile.TemporaryDirectory() as folder:
        config = PretrainConfig.parse(read_recipe(recipe), settings, {"data": data, "out": f"{folder}/run"})
        quick = PretrainConfig.parse(config.model_dump(), QUICK, {"log_every": 1})
        job, *_ = prepare(quick, Dataset.open(data))
        job.run.rewind()
        torch.multiprocessing.spawn(_work, (job, folder), WORKERS)
        counts = json.loads(Path(folder, "0.json").read_text())
    counts["sent"]["monitor"] = [each / config.log_every for each in counts["sent"]["monitor"]]
    return {"batch": config.batch_size, "read": _bytes_read(job.source)} | counts


def _work(rank, job, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=WORKERS)
    sent, norms, now, take_step = defaultdict(lambda: [0, 0]), [], [None], Step.__call__

    def step(self, batch, number, *rest):
        if number > COUNTED_STEP:
            raise _Counted
        now[0] = number
        return take_step(self, batch, number, *rest)

    def counting(collective):
        def call(*arguments, **options):
            if now[0] == COUNTED_STEP:
                tally = sent[_kind()]
                tally[0] += 1
                tally[1] += sum(each.nbytes for each in arguments if torch.is_tensor(each))
            return collective(*arguments, **options)

        return call

    def note_norm(layer, inputs):
        if now[0] == COUNTED_STEP and isinstance(layer, _BatchNorm) and layer.training:
            norms.append(layer.num_features)

    with ExitStack() as stack, suppress(_Counted):
        stack.enter_context(mock.patch.object(Step, "__call__", step))
        stack.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(note_norm))
        for name in COLLECTIVES:
            stack.enter_context(mock.patch.object(dist, name, counting(getattr(dist, name))))
        train(job, torch.device("cpu"))
    Path(folder, f"{rank}.json").write_text(json.dumps({"sent": sent, "norms": [len(norms), sum(norms)]}))
    dist.destroy_process_group()


def _kind():
    callers = [frame.frame.f_code.co_qualname for frame in inspect.stack(0)]
    unnamed = "other" if "Step.__call__" in callers else "monitor"
    return next((KINDS[caller] for caller in callers if caller in KINDS), unnamed)


def _bytes_read(source):
    """As the kernel counts them. Lane by lane, as on many GPUs, where lanes share no reads."""

    def read(lanes):
        before = psutil.Process().io_counters().read_chars
        for lane in lanes:
            for _ in source.windows(range(READ_STEPS), range(lane, lane + 1)):
                pass
        return psutil.Process().io_counters().read_chars - before

    read([0])  # Modules that are imported on first use are read too.
    return round(read(range(READ_LANES)) / (READ_LANES * READ_STEPS))
