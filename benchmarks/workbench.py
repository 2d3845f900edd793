"""The data and the models that the suites share. Each is made on first use."""

import csv
import tarfile
from functools import cached_property
from importlib import import_module
from itertools import count, cycle, islice

import orray

CASE_FRAMES = 500
FRAMES = (400, 4000)


class Workbench:
    def __init__(self, source, work, smoke=False):
        self.source, self.work, self.smoke = source.resolve(), work, smoke
        self._numbers, self._made = count(), {}

    def sizes(self, *rising):
        """The inputs to time: in a smoke run, only the smallest."""
        return rising[:1] if self.smoke else rising

    def fresh(self):
        """A path that holds nothing, as a command would resume in a used one."""
        return str(self.work / f"out-{next(self._numbers)}")

    def call(self, command, *inputs, **settings):
        """Run one of orray's commands in this process, on the CPU. Returns its output's path."""
        config = getattr(import_module(command.__module__), f"{command.__name__.title()}Config")
        here = {"engine": "local", "device": "cpu"}
        here = {name: value for name, value in here.items() if name in config.model_fields}
        command(*inputs, out := self.fresh(), **here | settings)
        return out

    def make(self, command, *inputs, **settings):
        """As `call`, but only once for the same arguments."""
        return self.once(
            (command.__name__, inputs, settings), lambda: self.call(command, *inputs, **settings)
        )

    def once(self, key, make):
        if repr(key) not in self._made:
            self._made[repr(key)] = make()
        return self._made[repr(key)]

    @cached_property
    def kitchen(self):
        """The folder of 128 recorded frames of 7-Scenes."""
        if (self.source / "kitchen").is_dir():
            return self.source / "kitchen"
        if not (self.source / "kitchen.tar.xz").exists():
            raise FileNotFoundError(f"{self.source} holds neither kitchen/ nor kitchen.tar.xz. Give --data.")
        with tarfile.open(self.source / "kitchen.tar.xz") as archive:
            archive.extractall(self.work, filter="data")
        return self.work / "kitchen"

    def manifest(self, frames=None):
        """The kitchen's frames over and over, as training cases at 30 fps. By default, the large input."""
        frames = frames or self.sizes(*FRAMES)[-1]
        path = self.work / f"manifest-{frames}.csv"
        with (self.kitchen / "manifest.csv").open() as original, path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["case", "split", "time", "intensity", "depth"])
            for number, frame in enumerate(islice(cycle(csv.DictReader(original)), frames)):
                case, index = divmod(number, CASE_FRAMES)
                paths = (self.kitchen / frame[stream] for stream in ("intensity", "depth"))
                writer.writerow([case, "train", index / 30, *paths])
        return str(path)

    def dataset(self, frames=None):
        """The manifest, ingested with the default settings."""
        return self.make(orray.ingest, self.manifest(frames))

    @property
    def rooms(self):
        return self.make(orray.simulate, "tof", cases=8, seconds=60, size=48)

    @property
    def trials(self):
        return self.make(orray.simulate, "hysteroscopy", cases=6, seconds=120)

    @property
    def tracks(self):
        return self.make(orray.simulate, "mesh", cases=6, seconds=30)

    def pretrained(self, recipe="frames-small"):
        return self.make(orray.pretrain, self.rooms, recipe=recipe, steps=4, batch_size=16)
