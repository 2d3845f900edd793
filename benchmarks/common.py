"""The benchmark data, and how contestants are run and compared."""

import csv
import json
import os
import subprocess
import sys
import tarfile
import time
from itertools import cycle, islice

CASE_FRAMES = 1000


def row(name, ours, peer, unit):
    """The ratio is above 1 when we are ahead, whether the unit is a rate or a cost."""
    ratio = ours / peer if "/s" in unit else peer / ours
    return {"name": name, "ours": ours, "peer": peer, "ratio": ratio, "unit": unit}


def command(*arguments):
    return [sys.executable, "-m", *map(str, arguments)]


def run(*arguments, **environment):
    """Run a module in a process of its own, so that contestants share no allocator or thread settings."""
    done = subprocess.run(command(*arguments), capture_output=True, text=True, env=os.environ | environment)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, arguments))} failed:\n{done.stderr}")
    return done.stdout


def timed(*arguments):
    started = time.time()
    run(*arguments)
    return time.time() - started


def peer(function, **options):
    """The result of a function in benchmarks.peer."""
    return json.loads(run("benchmarks.peer", function, json.dumps(options)).splitlines()[-1])


class Kitchen:
    """128 recorded frames of 7-Scenes, listed over and over as cases of a thousand."""

    def __init__(self, source, work, frames, device, engine):
        self.device, self.engine = device, engine
        self.work, self.frames = work, frames
        self.folder = source.resolve() / "kitchen"
        if not self.folder.is_dir():
            if not (source / "kitchen.tar.xz").exists():
                sys.exit(f"{source} holds neither kitchen/ nor kitchen.tar.xz. Name the folder with --data.")
            with tarfile.open(source / "kitchen.tar.xz") as archive:
                archive.extractall(work, filter="data")
            self.folder = work / "kitchen"

    def manifest(self, frames=None):
        frames = frames or self.frames
        path = self.work / f"manifest-{frames}.csv"
        with (self.folder / "manifest.csv").open() as original, path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["case", "time", "intensity", "depth"])
            for number, frame in enumerate(islice(cycle(csv.DictReader(original)), frames)):
                case, index = divmod(number, CASE_FRAMES)
                writer.writerow(
                    [case, index / 30, self.folder / frame["intensity"], self.folder / frame["depth"]]
                )
        return str(path)

    def dataset(self, frames=None):
        """Ingested with the default settings, on first use."""
        frames = frames or self.frames
        path = self.work / f"dataset-{frames}"
        if not (path / "index.json").exists():
            run("orray", "ingest", self.manifest(frames), "--out", path, "--engine", self.engine)
        return path
