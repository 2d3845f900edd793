"""The peer: lightly's SwaV parts and a DataLoader over the image files, with our model, crops and batch."""

import csv
import json
import os
import sys
import time
from itertools import islice

os.environ["LIGHTLY_DID_VERSION_CHECK"] = "True"  # Older releases ask a server on import.

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler
from torchvision.transforms import InterpolationMode, RandomResizedCrop
from torchvision.transforms import functional as F

from benchmarks.settings import HIDDEN, LEARNING_RATE, MIN_AREA, PROJECTION, PROTOTYPES
from orray.engine.hardware import has_bf16


def frames_of(manifest):
    with open(manifest) as file:
        return list(csv.DictReader(file))


class Pairs(Dataset):
    def __init__(self, manifest, size):
        self.frames, self.size = frames_of(manifest), [size, size]

    def __len__(self):
        return len(self.frames)

    def __getitem__(self, index):
        frame = self.frames[index]
        intensity, depth = Image.open(frame["intensity"]).convert("L"), Image.open(frame["depth"])
        box = RandomResizedCrop.get_params(intensity, (MIN_AREA, 1), (3 / 4, 4 / 3))
        intensity = np.asarray(F.resized_crop(intensity, *box, self.size), np.float32) / 255
        depth = np.asarray(F.resized_crop(depth, *box, self.size, InterpolationMode.NEAREST), np.float32)
        pair = torch.from_numpy(np.stack([intensity, np.where(depth == 65535, 0, depth) / 4000]))[:, None]
        return (pair.flip(-1) if torch.rand(()) < 0.5 else pair) * 4 - 2


def pretrain(manifest, encoder, size, batch, warmup, steps, tuned, device):
    """As lightly's SwaV example trains; `tuned` adds our precision, memory format, optimiser and batching."""
    import timm
    from lightly.loss import SwaVLoss
    from lightly.models.modules import SwaVProjectionHead, SwaVPrototypes

    backbone = timm.create_model(encoder, in_chans=1, num_classes=0)
    head = SwaVProjectionHead(backbone.num_features, HIDDEN, PROJECTION)
    prototypes = SwaVPrototypes(PROJECTION, PROTOTYPES)
    model = nn.ModuleList([backbone, head, prototypes]).to(device)
    if tuned:
        torch.backends.cudnn.benchmark = True
        model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, fused=tuned or None)
    criterion = SwaVLoss()
    data, gpu = Pairs(manifest, size), device == "cuda"
    order = RandomSampler(data, num_samples=len(data) + (warmup + steps) * batch)  # No pause between epochs.
    loader = DataLoader(data, batch, sampler=order, num_workers=os.cpu_count(), pin_memory=tuned and gpu)
    bf16 = tuned and has_bf16(torch.device(device))

    def scores(images):
        with torch.autocast(device, torch.bfloat16, enabled=bf16):
            projected = head(backbone(images))
        return prototypes(nn.functional.normalize(projected.float(), dim=1))

    finished = []
    for pairs in islice(loader, warmup + steps):
        prototypes.normalize()
        views = pairs.to(device, non_blocking=tuned).unbind(1)
        outputs = list(scores(torch.cat(views)).chunk(2)) if tuned else [scores(view) for view in views]
        criterion(outputs, []).backward()
        optimizer.step()
        optimizer.zero_grad()
        if gpu and len(finished) + 1 in (1, warmup, warmup + steps):  # The steps whose times are used.
            torch.cuda.synchronize()
        finished.append(time.time())
    return finished


def load(manifest, size, batch, batches):
    """Pairs a second of one core's time from the loader alone."""
    torch.set_num_threads(1)
    loader = iter(DataLoader(Pairs(manifest, size), batch, shuffle=True))
    next(loader)
    started = time.process_time()
    return sum(map(len, islice(loader, batches))) / (time.process_time() - started)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
