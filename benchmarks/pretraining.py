"""`orray pretrain` through Ray against lightly and against stock Ray Train: steady speed."""

from dataclasses import replace
from functools import partial

from benchmarks import ours, peer, stock
from benchmarks.common import apart
from benchmarks.rows import row
from benchmarks.shape import Shape

RESNET18 = Shape("resnet18", size=64, batch=32, warmup=12, segment=12, loaders=(0, 1, 2))
RESNET50 = Shape("resnet50", size=224, batch=8, warmup=2, segment=2)
I3D = Shape("i3d", size=112, frames=16, batch=4, warmup=2, segment=2)


def sized(bench, shape):
    return replace(shape, size=32, batch=4, warmup=1, segment=1) if bench.smoke else shape


def our_lap(bench, shape, engine="ray"):
    """One run serves every suite that asks for it."""
    return bench.once(
        (shape, engine), lambda: ours.pretrain(bench.dataset(), bench.fresh(), shape, engine=engine)
    )


def stock_lap(bench, shape):
    return bench.once((shape, "stock"), lambda: stock.pretrain(bench.manifest(), bench.fresh(), shape))


def resnet18(bench):
    title, shape = "ResNet-18 at 64 px", sized(bench, RESNET18)
    yield from _against_lightly(bench, title, shape, documented=None, tuned=2)
    against = _rows(bench, title, shape)
    yield against("stock Ray Train and Ray Data, eight batches ahead", stock_lap(bench, shape).rates)
    free = stock.pretrain(bench.manifest(), bench.fresh(), shape, held_back=False)
    yield against("stock Ray Train and Ray Data, reading ahead freely", free.rates)
    yield against("our own `--engine local`", our_lap(bench, shape, "local").rates, target=0.9)


def resnet50(bench):
    return _against_lightly(bench, "ResNet-50 at 224 px", sized(bench, RESNET50), documented=3, tuned=1.2)


def i3d(bench):
    return _against_lightly(bench, "I3D on 16 frames at 112 px", sized(bench, I3D), documented=3, tuned=1.2)


def _against_lightly(bench, title, shape, **targets):
    against = _rows(bench, title, shape)
    for name, target in reversed(targets.items()):
        rates = apart(peer.pretrain, bench.manifest(), shape, name == "tuned")
        yield against(f"{name} lightly", rates, target=target)


def _rows(bench, title, shape):
    """A function that makes a row of our run and another's rates."""
    compared = partial(row, unit="pairs/s", over="segments", peak=peer.peak_rate(shape))
    rates = our_lap(bench, shape).rates
    return lambda name, theirs, **notes: compared(
        f"pretrain, {title}, against {name}", rates, theirs, **notes
    )
