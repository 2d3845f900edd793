"""Pretraining on one GPU against the tuned peer: `python -m benchmarks.gpu`. Needs no Ray and no data."""

import argparse
import json
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import torch
from PIL import Image

import orray
from benchmarks import ours, peer, rows
from benchmarks.common import apart
from benchmarks.peak import matmul_peak
from benchmarks.shape import Shape
from orray.data.simulators import tof

RENDERED, CASES, FRAMES = 16, 4, 1024  # So many simulated frames are listed over and over, in each case.
GPU = {"device": "cuda", "hidden": 2048, "loaders": (os.process_cpu_count(),)}
# Prototypes and queues are the ToF paper's, for one of its four GPUs. Warm-ups fill the queues.
RACES = {
    "resnet50": ("ResNet-50, 8 pairs", 3, Shape("resnet50", 224, 8, 60, 200, 1, 50, queue=248, **GPU)),
    "i3d": ("I3D, 6 clips", 3, Shape("i3d", 224, 6, 100, 50, 16, 3000, queue=480, **GPU)),
    "files": ("ResNet-50, 128 pairs", 2, Shape("resnet50", 224, 128, 40, 40, 1, 50, queue=896, **GPU)),
}


def write_files(folder):
    """A manifest of 640x480 JPEG intensity and 16-bit PNG depth, as cameras write them."""

    def render(number):
        frame = tof.Case(0, number, 60).render(0, 30, 480, 640)
        grey = (frame["intensity"] / frame["intensity"].max()) ** 0.5 * 255
        Image.fromarray(grey.astype("uint8")).save(folder / f"{number}.jpg", quality=90)
        Image.fromarray(frame["depth"]).save(folder / f"{number}.png")
        return f"{folder}/{number}.jpg,{folder}/{number}.png"

    with ThreadPoolExecutor() as pool:
        files = list(pool.map(render, range(RENDERED)))
    lines = [f"{case},train,{at},{files[at % RENDERED]}" for case in range(CASES) for at in range(FRAMES)]
    (manifest := folder / "manifest.csv").write_text("\n".join(["case,split,time,intensity,depth", *lines]))
    return manifest


def race(name, manifest, data):
    title, target, shape = RACES[name]
    theirs, peak = apart(peer.pretrain, manifest, shape, True), peer.peak_rate(shape)
    for compiles, words in ((True, "as in a long run"), (False, "not compiled")):
        out = data.with_name(f"{name}-{compiles}")
        # A GPU's rows are stamped a log later, which the last one would not be.
        length = dict.fromkeys(("steps", "checkpoint_every"), shape.steps + 10)
        lap = ours.pretrain(data, out, shape, engine="local", log_every=10, compile=compiles, **length)
        waiting = mean(entry["data_wait"] for entry in lap.log[shape.warmup :] if "data_wait" in entry)
        goal = target if compiles else None
        row = rows.row(f"{title}, {words}", lap.rates, theirs, "pairs/s", "segments", goal, peak)
        yield row | {"data_wait": waiting, "start_up": lap.wait}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("races", nargs="*", choices=RACES, help="By default, all.")
    parser.add_argument("--json", type=Path, help="Write the rows here.")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU here")
    print(f"{torch.cuda.get_device_name()}, {os.process_cpu_count()} cores, torch {torch.__version__}")
    print(f"Matrix-multiply peak: {matmul_peak('cuda') / 1e12:.0f} TFLOP/s\n\n{rows.table([])}")
    found = []
    with tempfile.TemporaryDirectory(prefix="orray-benchmarks-") as work:
        manifest, data = write_files(Path(work)), Path(work, "data")
        orray.ingest(manifest, data, engine="local")
        for name in options.races or RACES:
            for row in race(name, manifest, data):
                notes = "data wait {data_wait:.1%}, {start_up:.0f} s to the first log".format(**row)
                print(rows.line(row), notes, flush=True)
                found.append(row)
                if options.json:
                    options.json.write_text(json.dumps(found, indent=1))


if __name__ == "__main__":
    main()
