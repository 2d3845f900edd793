"""The speeds are at equal loss curves: from our run's first weights and inputs, the peer gives its losses."""

import numpy as np
import torch

from benchmarks import ours, peer
from benchmarks.peak import precision
from benchmarks.pretraining import RESNET18, our_lap, sized
from benchmarks.rows import row
from orray.config import read_recipe
from orray.data.dataset import Dataset
from orray.data.transforms import modality_views, random_boxes
from orray.engine.feed import batches
from orray.methods.base import Setting
from orray.methods.pretext import MODALITIES
from orray.pipelines.pretrain import prepare
from orray.pipelines.pretrain_config import PretrainConfig

STEPS = 12
TOLERANCE = {torch.float32: 0.02, torch.bfloat16: 0.05}  # AdamW magnifies rounding from step to step.


def suite(bench):
    shape = sized(bench, RESNET18)
    mine = np.array([entry["loss"] for entry in our_lap(bench, shape).log[:STEPS]])
    theirs = np.array(replayed(bench.dataset(), bench.fresh(), shape, len(mine)))
    gaps = theirs / mine
    np.testing.assert_allclose(gaps, 1, atol=TOLERANCE[precision("cpu")])
    name = "loss of the timed ResNet-18 run, against tuned lightly from the same weights and inputs"
    yield row(name, mine, theirs, "nats", "steps") | {"spread": [gaps.min(), gaps.max()]}


def replayed(data, out, shape, steps):
    config = PretrainConfig.parse(
        read_recipe("frames-small"), ours.settings(shape), {"data": data, "out": out}
    )
    job, lanes = prepare(config, Dataset.open(data))[0], range(shape.batch)
    torch.manual_seed(job.seed)
    method, model = (
        job.build(Setting(shape.batch, lanes, job.steps, job.source.steps_per_epoch)),
        peer.SwaV(shape, True),
    )
    model.encoder.load_state_dict(method.encoder.state_dict())
    model.head.layers.load_state_dict(method.head.state_dict())
    model.objective.prototypes.heads[0].load_state_dict({"weight": method.prototypes})

    def pairs(batch):
        boxes = random_boxes(batch["size"], batch["draws"], config.views)
        return torch.stack(modality_views(batch, MODALITIES, boxes, shape.size).chunk(2), dim=1)

    inputs = map(pairs, batches(job.source.windows(range(steps), lanes), torch.device("cpu")))
    return [loss.item() for loss in peer.losses(model, inputs)]
