"""The peer: lightly's SwaV parts and a DataLoader over the image files, with our model, crops and batch.

The documented peer follows lightly's example. The tuned one adds our precision, memory format, fused
optimiser, allocator setting and single pass for both views, and decodes less of each JPEG.
"""

import os
import time
from dataclasses import replace
from itertools import islice

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # Older releases ask a server on import.

import timm
import torch
from lightly.loss import SwaVLoss
from lightly.models.modules import SwaVProjectionHead, SwaVPrototypes
from lightly.models.modules.memory_bank import MemoryBankModule
from torch import nn
from torch.utils.data import DataLoader, RandomSampler

from benchmarks.files import Pairs
from benchmarks.peak import flops, matmul_peak, precision
from benchmarks.shape import LEARNING_RATE, PROJECTION, WEIGHT_DECAY
from orray.engine.allocator import keep_freed_memory
from orray.models.i3d import I3D  # Neither timm nor torchvision has one.


class Objective(nn.Module):
    """Scores, Sinkhorn and the loss of two views' unit embeddings, as in lightly's example with a queue."""

    def __init__(self, shape):
        super().__init__()
        self.prototypes, self.criterion = SwaVPrototypes(PROJECTION, shape.prototypes), SwaVLoss()
        self.prototypes.heads[0].bias = None  # The papers' prototypes have none.
        self.queues = nn.ModuleList(MemoryBankModule((shape.queue, PROJECTION)) for _ in "ab" if shape.queue)
        self.filled = shape.queue // shape.batch

    def forward(self, views, step):
        self.prototypes.normalize()
        with torch.no_grad():
            earlier = [queue(view, update=True)[1].T for queue, view in zip(self.queues, views, strict=False)]
            queued = [self.prototypes(each) for each in earlier] if earlier and step >= self.filled else None
        # Lightly takes the mean over views, and the ToF paper's equation 1 the sum.
        return 2 * self.criterion([self.prototypes(view) for view in views], [], queued)


class SwaV(nn.Module):
    def __init__(self, shape, tuned):
        super().__init__()
        clips = shape.encoder == "i3d"
        self.encoder = I3D() if clips else timm.create_model(shape.encoder, in_chans=1, num_classes=0)
        self.head = SwaVProjectionHead(self.encoder.num_features, shape.hidden, PROJECTION)
        self.objective = Objective(shape)
        self.tuned, self.device = tuned, shape.device
        self.mixed = tuned and precision(shape.device) != torch.float32
        if tuned:
            torch.backends.cudnn.benchmark = True
            self.encoder.to(memory_format=torch.channels_last_3d if clips else torch.channels_last)

    def forward(self, pairs, step):
        """The loss of (N, 2, 1, [T,] H, W)."""
        views = pairs.unbind(1)
        with torch.autocast(self.device, torch.bfloat16, enabled=self.mixed):
            features = self.encoder(torch.cat(views)).chunk(2) if self.tuned else map(self.encoder, views)
            projected = [self.head(each) for each in features]
        return self.objective([nn.functional.normalize(each.float(), dim=1) for each in projected], step)


def losses(model, batches, tuned=True):
    """Train, and yield each step's loss."""
    weights = list(model.parameters())
    optimizer = torch.optim.AdamW(weights, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=tuned or None)
    for step, pairs in enumerate(batches):
        loss = model(pairs.to(weights[0].device, non_blocking=tuned), step)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.detach()


def finishing_times(steps, shape):
    """When the first step and those that bound the segments were over, by step."""
    finished = {}
    for step, loss in enumerate(islice(steps, shape.steps), 1):
        if step == 1 or step in shape.marks:
            loss.item()  # Waits for a GPU.
            finished[step] = time.time()
    return finished


def pretrain(manifest, shape, tuned):
    """Samples a second in each segment."""
    model = SwaV(shape, tuned).to(shape.device)
    data = Pairs(manifest, shape.size, shape.frames, tuned)

    def rates(shape, workers):
        # More samples than are used, so that there is no pause between epochs and no early rest.
        order = RandomSampler(data, num_samples=len(data) + 2 * shape.steps * shape.batch)
        options = {"num_workers": workers, "pin_memory": tuned and shape.device == "cuda"}
        loader = DataLoader(data, shape.batch, sampler=order, **options)
        return shape.rates(finishing_times(losses(model, loader, tuned), shape))

    torch.multiprocessing.set_start_method("fork", force=True)  # Spares each loader the import of torch.
    if not tuned:
        return rates(shape, os.process_cpu_count())
    keep_freed_memory()
    if len(shape.loaders) == 1:
        return rates(shape, *shape.loaders)
    trial = replace(shape, warmup=4, segment=max(1, shape.segment // 4))
    return rates(shape, max(shape.loaders, key=lambda workers: sum(rates(trial, workers))))


def peak_rate(shape):
    """Samples a second if the plain model's arithmetic ran at the machine's matrix-multiply peak."""
    sides = (shape.frames,) * (shape.frames > 1) + (shape.size, shape.size)
    with torch.device("meta"):
        model, pairs = SwaV(replace(shape, queue=0), tuned=False), torch.empty(shape.batch, 2, 1, *sides)
    return shape.batch * matmul_peak(shape.device) / flops(lambda: model(pairs, 0))
