"""What it costs to plan a run at the paper's scale and at 100 times that: `python -m benchmarks.planning`"""

import pickle
import tempfile
import time

import numpy as np

from benchmarks.common import apart, peak_memory
from orray.data.dataset import Case, Dataset, Recording, digest
from orray.data.ledger import Entry, Ledger
from orray.data.reader import TIMED_RECORDINGS
from orray.data.shards import Rows, write_shard
from orray.data.writer import commit

FRAMES = 2 * 3600 * 30


def outline(out, videos, frames=FRAMES):
    """A whole index, with only those shards that planning reads."""
    names = [f"operation {number}" for number in range(videos)]
    shape = {"streams": ("intensity", "depth"), "rows": frames, "chunk_rows": 2}
    recordings = [Recording(case=name, source=digest(name), content=digest(name), **shape) for name in names]
    images = [np.ones((16, 16), np.uint16)] * 2
    for recording in recordings[:: -(-videos // TIMED_RECORDINGS)]:
        rows = Rows(np.arange(2) / 30, dict.fromkeys(recording.streams, images))
        write_shard(recording.shard_uri(out, 0), rows, 2, "")
    cases, ledger = dict.fromkeys(names, Case(split="train")), Ledger(entries=dict.fromkeys(names, Entry()))
    return commit(Dataset.empty(out), [], cases=cases, recordings=recordings, ledger=ledger).uri


def plan(data):
    """What `orray pretrain` and a worker do before the first read. Returns each stage's time, and the job."""
    from orray.config import read_recipe
    from orray.pipelines.pretrain import prepare
    from orray.pipelines.pretrain_config import PretrainConfig

    config = PretrainConfig.parse(read_recipe("frames-small"), {"data": data, "out": f"{data}-run"})
    times = [time.process_time()]

    def lap(result):
        times.append(time.process_time())
        return result

    dataset = lap(Dataset.open(data))
    lap(dataset.index.unlabelled_fingerprint)
    job, *_ = lap(prepare(config, dataset))
    source = lap(pickle.loads(sent := pickle.dumps(job))).source
    lap(source.plan.picks(range(10**9, 10**9 + 32), range(config.batch_size)))
    return dict(zip(("open", "fingerprint", "plan", "send", "32 batches"), np.diff(times), strict=True)), sent


def measure(small, data):
    plan(small)  # So that imports are not counted.
    before = peak_memory()
    seconds, sent = plan(data)
    return {f"{name}, s": value for name, value in seconds.items()} | {
        "job, MB": len(sent) / 1e6,
        "memory, MB": peak_memory() - before,
    }


def main():
    from benchmarks.planning import measure  # By a name that another process can import.

    with tempfile.TemporaryDirectory() as folder:
        small = outline(f"{folder}/1", 1)
        for videos in (400, 40_000):
            figures = apart(measure, small, outline(f"{folder}/{videos}", videos))
            print(f"{videos:,} videos:", "; ".join(f"{name} {value:.2f}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
