"""From the command to the end of its first step, against stock Ray Train and Ray Data."""

from dataclasses import replace

from benchmarks import ours, plain_ray, stock
from benchmarks.pretraining import RESNET18, our_lap, sized, stock_lap
from benchmarks.rows import row


def suite(bench):
    shape = sized(bench, RESNET18)
    brief = replace(shape, warmup=1, segment=1)

    def both(cluster=None):
        return (
            ours.pretrain(bench.dataset(), bench.fresh(), brief, environment=cluster),
            stock.pretrain(bench.manifest(), bench.fresh(), brief, cluster),
        )

    def compared(where, pairs):
        waits = ([lap.wait for lap in side] for side in zip(*pairs, strict=True))
        return row(
            f"command to first step, {where}, against stock Ray Train and Ray Data", *waits, "s", target=2
        )

    more = range(0 if bench.smoke else 1)
    yield compared(
        "embedded Ray", [(our_lap(bench, shape), stock_lap(bench, shape)), *(both() for _ in more)]
    )
    with plain_ray.running() as cluster:
        pairs = [both(cluster), *(both(cluster) for _ in more)]
    yield compared("a running cluster", pairs)
