"""Runs the suites and prints their rows."""

import argparse
import json
import os
import platform
import tempfile
from pathlib import Path

import torch

from benchmarks import changepoints, hsmm, loading, mesh, predicting, pretraining, sweeping
from benchmarks.common import Kitchen
from benchmarks.settings import SHAPES
from orray.engine.hardware import has_bf16

SUITES = {
    "ingest": loading.ingest,
    "reading": loading.reading,
    "resnet18": pretraining.resnet18,
    "resnet50": pretraining.resnet50,
    "memory": pretraining.memory,
    "sweep": sweeping.frozen,
    "predict": predicting.predictions,
    "changepoints": changepoints.detection,
    "four-hours": changepoints.four_hours,
    "hsmm": hsmm.inference,
    "decoding": hsmm.decoding,
    "hsmm-length": hsmm.scaling,
    "mesh": mesh.timelines,
}


def processor():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return names[0].split(":")[1].strip() if names else platform.processor()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"Some of {', '.join(SUITES)} (default: all)."
    )
    parser.add_argument("--json", type=Path, help="Write the rows here: name, ours, peer, ratio, unit.")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("ORRAY_REAL_DATA", "../shared/data"),
        help="A folder that holds kitchen/ or kitchen.tar.xz (default: %(default)s).",
    )
    parser.add_argument("--frames", type=int, default=20_000, help="Replicate the data to this many frames.")
    parser.add_argument("--device", choices=SHAPES, default="cpu", help="Where the ResNets train.")
    parser.add_argument(
        "--engine", choices=["ray", "local"], default="ray", help="For ingest and the ResNets."
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")

    bf16 = "with" if has_bf16(torch.device("cpu")) else "without"
    print(f"{processor()}, {torch.get_num_threads()} cores, {bf16} bf16; torch {torch.__version__}")
    if options.device == "cuda":
        print(torch.cuda.get_device_name())
    print(f"{'':58}{'ours':>10}{'peer':>10}{'ratio':>8}")
    rows = []
    with tempfile.TemporaryDirectory(prefix="orray-benchmarks-") as work:
        kitchen = Kitchen(options.data, Path(work), options.frames, options.device, options.engine)
        for name in options.suites or SUITES:
            for row in SUITES[name](kitchen):
                print("{name:58}{ours:10.1f}{peer:10.1f}{ratio:8.2f}  {unit}".format(**row), flush=True)
                rows.append(row)
                if options.json:
                    options.json.write_text(json.dumps(rows, indent=1))


main()
