"""Does a long run hold memory and disk flat? `python -m benchmarks.endurance`

Pretrains through Ray on a dataset ten times the size of the object store, and samples what it uses.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import orray
from orray.data.dataset import Case, Recording
from orray.data.shards import Rows, rows_per_chunk
from orray.data.writer import Draft, ShardJob, write_dataset
from orray.engine.periodic import every
from orray.engine.run import Run

FRAME, CASES, STORE_BYTES, BATCH = (96, 128), 20, 200_000_000, 128
ROW_BYTES = 4 * FRAME[0] * FRAME[1]
# The default batch on a cheap model, so that the run passes over the data many times.
SETTINGS = {"method": "crossmodal", "views.size": 16, "batch_size": BATCH, "steps": 10**7, "device": "cpu"}
SETTINGS |= {"method.collapse_patience": 10**7, "workers": 2, "checkpoint_every": 100}
SAMPLE_SECONDS = 10
# The most that the last third may exceed the middle third by, in MB. The first third is for warming up.
ALLOWED = {"memory": 50, "object store": 50, "Ray's folder": 5, "checkpoints": 1}


def noise(seed, rows):
    """Which does not compress."""
    frames = np.random.default_rng([seed, rows.start]).integers(1, 2**16, (2, len(rows), *FRAME), np.uint16)
    return Rows(np.array(rows, float), {"intensity": list(frames[0]), "depth": list(frames[1])})


def make_data(out, size):
    cases, jobs = {f"case {number}": Case(split="train") for number in range(CASES)}, []
    shape = {"rows": int(size / CASES / ROW_BYTES), "chunk_rows": rows_per_chunk(ROW_BYTES)}
    for number, case in enumerate(cases):
        video = Recording(case=case, streams=("intensity", "depth"), **shape)
        jobs += [
            ShardJob(video, n, "", partial(noise, number, video.shard_span(n))) for n in range(video.shards)
        ]
    return write_dataset(Draft(cases, [], jobs), str(out))


def megabytes(folder):
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total / 1e6


def private_memory():
    """Of this process and all that it has started, without what they share: libraries and object store."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += (memory := process.memory_info()).rss - memory.shared
    return total / 1e6


def sample(work):
    import ray
    from ray._private.internal_api import get_memory_info_reply, get_state_from_address

    store = get_memory_info_reply(get_state_from_address(ray.get_runtime_context().gcs_address)).store_stats
    assert store.object_store_bytes_avail == STORE_BYTES
    saved = megabytes(work / "run/checkpoints")
    return {
        "memory": private_memory(),
        "object store": store.object_store_bytes_used / 1e6,
        "spilled": (store.spilled_bytes_total + store.object_store_bytes_fallback) / 1e6,
        "Ray's folder": megabytes(work / "ray"),
        "checkpoints": saved,
        "metrics and curves": megabytes(work / "run") - saved,
    }


def endure(work, data, minutes):
    """Samples, from a run that Ctrl-C ends."""
    os.environ |= {"RAY_TMPDIR": str(work), "RAY_DEFAULT_OBJECT_STORE_MAX_MEMORY_BYTES": str(STORE_BYTES)}
    from orray.cluster.session import connect  # Only now, as Ray reads those when it loads.

    samples, ends = [], []

    def watch():
        if not ends and Run(str(work / "run")).step():
            ends.append(time.monotonic() + 60 * minutes)
        if len(ends) == 1:
            samples.append(sample(work))
            print("  ".join(f"{name} {value:.1f}" for name, value in samples[-1].items()), file=sys.stderr)
            if time.monotonic() > ends[0]:
                ends.append(None)
                os.kill(os.getpid(), signal.SIGINT)

    with suppress(KeyboardInterrupt), connect(), every(SAMPLE_SECONDS, watch):
        orray.pretrain(data, work / "run", **SETTINGS)
    return samples


def verdict(samples):
    """Prints a table in MB, and returns what failed."""
    failed = ["spilled"] if any(each["spilled"] for each in samples) else []
    print("| MB | first third | middle third | last third | peak |\n|---|---|---|---|---|")
    for name in samples[0]:
        values = [each[name] for each in samples]
        thirds = [median(part) for part in np.array_split(values, 3)]
        print(f"| {name} | {' | '.join(f'{value:,.1f}' for value in (*thirds, max(values)))} |")
        if thirds[2] - thirds[1] > ALLOWED.get(name, np.inf):
            failed.append(f"{name} grew")
    return failed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--gigabytes", type=float, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="orray-") as folder:
        work = Path(folder)
        dataset = make_data(work / "data", options.gigabytes * 1e9)
        samples = endure(work, dataset.uri, options.minutes)
        steps, frames = Run(str(work / "run")).step(), sum(each.rows for each in dataset.index.recordings)
        print(
            f"{steps:,} steps: {steps * BATCH / frames:.1f} passes over {megabytes(work / 'data'):,.0f} MB.\n"
        )
    if failed := verdict(samples):
        sys.exit(f"Not flat: {', '.join(failed)}.")
    print("\nFlat, and nothing was spilled.")


if __name__ == "__main__":
    main()
