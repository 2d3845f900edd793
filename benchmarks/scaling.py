"""Projects a training step from 1 to 64 GPUs, from its counted traffic and assumed links.

The counts are kept in scaling.json, so the tables take no time. --count renews them.
"""

import argparse
import json
import math
from pathlib import Path
from typing import NamedTuple

COUNTS = Path(__file__).with_suffix(".json")
CASES = {
    "frames": ("tof-frames", "crossmodal"),
    "frames-contrast": ("tof-frames", "contrast"),
    "video": ("tof-video", "crossmodal"),
}
KINDS = {
    "gradients": "Gradients",
    "norm": "Shared batch norm",
    "sinkhorn": "Sinkhorn",
    "gather": "Contrast's gather",
    "monitor": "Monitor",
}
GPUS = (1, 2, 4, 8, 16, 32, 64)
FLOAT = 4


class Link(NamedTuple):
    microseconds: float  # Of a small all-reduce between two workers.
    gigabytes: float  # A second, through each link of a ring.


def traffic(counts, gpus, batch):
    """Calls and bytes a step, by kind, with `batch` samples over all GPUs."""
    sent = dict(counts["sent"])
    if "gather" in sent:
        sent["gather"] = sent["gather"][0], sent["gather"][1] * batch / counts["batch"]
    # Forward, each worker's means, precisions and count. Backward, two sums a channel.
    layers, channels = counts["norms"]
    sent["norm"] = 2 * layers, FLOAT * (gpus * (2 * channels + layers) + 2 * channels)
    return sent


def milliseconds(calls, size, gpus, per_node, inside, between):
    """Each call climbs a tree within the nodes and one between them. Its bytes go round a ring."""
    nodes = math.ceil(gpus / per_node)
    latency = inside.microseconds * math.log2(min(gpus, per_node)) + between.microseconds * math.log2(nodes)
    rate = inside.gigabytes if nodes == 1 else min(inside.gigabytes, between.gigabytes)
    return calls * latency / 1e3 + 2 * (gpus - 1) / gpus * size / (rate * 1e6)


def counts_table(cases):
    columns = [traffic(counts, 2, counts["batch"]) for counts in cases.values()]
    rows = [["A step", *(f"`{name}`" for name in cases)], ["Batch", *(c["batch"] for c in cases.values())]]
    for kind in KINDS | {kind: 0 for sent in columns for kind in sent}:
        cells = (f"{sent[kind][0]:g}, {_size(sent[kind][1])}" if kind in sent else "0" for sent in columns)
        rows.append([KINDS.get(kind, kind), *cells])
    return _markdown([*rows, ["Read", *(_size(c["read"] * c["batch"]) for c in cases.values())]])


def projection_table(counts, step_ms, batch, *links):
    rows = [["GPUs", "Gradients, ms", "Norm, ms", "Rest, ms", "Samples/s", "Efficiency", "Reads, GB/s"]]
    for gpus in GPUS:
        sent = traffic(counts, gpus, gpus * batch)
        spent = {kind: milliseconds(*each, gpus, *links) for kind, each in sent.items()}
        whole = step_ms + sum(spent.values())
        parts = spent.pop("gradients"), spent.pop("norm"), sum(spent.values())
        rate = 1e3 * gpus * batch / whole
        figures = f"{rate:,.0f}", f"{step_ms / whole:.0%}", f"{rate * counts['read'] / 1e9:.1f}"
        rows.append([gpus, *(f"{part:.1f}" for part in parts), *figures])
    return _markdown(rows)


def _size(size):
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def _markdown(rows):
    header, *body = (f"| {' | '.join(map(str, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _positive(text):
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    link = {"type": _positive, "nargs": 2, "metavar": ("MICROSECONDS", "GB/S")}
    parser.add_argument("--count", metavar="DATASET", help="count again, on these intensity and depth frames")
    parser.add_argument("--case", choices=CASES, default="frames", help="the recipe to project")
    parser.add_argument("--step-ms", type=_positive, default=48, help="its step on one GPU")
    parser.add_argument(
        "--batch", type=_positive, default=64, help="the samples in that step, and on each GPU"
    )
    parser.add_argument("--gpus-per-node", type=_positive, default=8, help="GPUs that share a machine")
    parser.add_argument("--inside", **link, default=(10, 200), help="the link within a node")
    parser.add_argument("--between", **link, default=(25, 40), help="the link between nodes")
    options = parser.parse_args(arguments)
    if options.count:
        from benchmarks.traffic import count

        cases = {
            name: count(options.count, recipe, method=method) for name, (recipe, method) in CASES.items()
        }
        COUNTS.write_text(json.dumps({"format_version": 1, "cases": cases}, indent=1) + "\n")
    cases = json.loads(COUNTS.read_text())["cases"]
    links = options.gpus_per_node, Link(*options.inside), Link(*options.between)
    print(f"Counted, as calls and their bytes:\n\n{counts_table(cases)}\n\nProjected for {options.case}:\n")
    print(projection_table(cases[options.case], options.step_ms, options.batch, *links))


if __name__ == "__main__":
    main()
