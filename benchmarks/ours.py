"""`orray pretrain` on a race's shape, timed by the run's own log."""

import time

from benchmarks.common import flags, run
from benchmarks.shape import LEARNING_RATE, MIN_AREA, PROJECTION, WEIGHT_DECAY, Lap
from orray.engine.run import Run


def settings(shape):
    """The cross-modal method as the peer trains it."""
    return {
        "device": shape.device,
        "workers": 1,  # One training process on all the cores, as the peer has.
        "method": "crossmodal",
        "encoder": shape.encoder,
        "steps": shape.steps,
        "batch_size": shape.batch,
        "log_every": 1,
        "checkpoint_every": shape.steps,
        "views.size": shape.size,
        "views.frames": shape.frames,
        "views.min_area": MIN_AREA,
        "views.flip": True,
        "method.hidden": shape.hidden,
        "method.projection": PROJECTION,
        "method.prototypes": shape.prototypes,
        "method.queue": shape.queue,
        "method.freeze_epochs": 0,
        "optimizer.lr": LEARNING_RATE,
        "optimizer.weight_decay": WEIGHT_DECAY,
        "optimizer.warmup": 0,
        "optimizer.final_lr": 1,
    }


def pretrain(data, out, shape, watch=None, environment=None, **changes):
    """`changes` are further settings. A `log_every` must divide the warm-up and the segment."""
    started, given = time.time(), settings(shape) | {"data": data, "out": out} | changes
    run("orray", "pretrain", *flags(given), watch=watch, **environment or {})
    log = Run(str(out)).metrics()
    finished = {entry["step"]: entry["time"] for entry in log if "time" in entry}
    return Lap(min(finished.values()) - started, shape.rates(finished), log)
