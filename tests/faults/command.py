"""An orray command on the cluster: start it, strike while it works, and time its recovery."""

import re
import sys
import time
from contextlib import contextmanager

import pytest

from orray import storage
from tests.helpers import flags

DEADLINE_SECONDS = 300


class Command:
    """`name` is the command's, `worker` the title of its processes, and `work` a pattern for their files."""

    name = worker = work = ""

    def __init__(self, cluster, log, *arguments, record=None, **settings):
        self.cluster, self.log, self.record = cluster, log, record
        self.arguments, self.settings = arguments, settings
        out = settings["out"]
        self.out = out if storage.is_remote(out) else cluster.network.from_outside(out)
        self.start()

    def start(self):
        command = [sys.executable, "-m", "orray", self.name, *self.arguments, *flags(self.settings)]
        self.process = self.cluster.head.start(*command, log=self.log)

    def kill(self):
        (driver,) = self.process.children()
        driver.kill()
        self.process.wait()

    def kill_worker(self, node):
        (worker,) = node.processes(self.worker)
        worker.kill()

    def has_ended(self):
        return self.process.poll() is not None

    def said(self):
        return self.log.read_text()

    def uploads(self):
        return self.cluster.s3.requests("PUT", f"{self.out}/.*{self.work}")

    def stored(self):
        """The work that has been written, oldest first. S3 is not asked, as that would keep it busy."""
        if storage.is_remote(self.out):
            return [upload.uri for upload in self.uploads()]
        return sorted(uri for uri in storage.walk(self.out) if re.search(self.work, uri))

    def wait_for(self, condition):
        """Fails if the command ends first, or hangs."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        while True:
            ended = self.has_ended()
            if condition():
                return
            if ended or time.monotonic() > deadline:
                pytest.fail(f"orray {self.name} {'ended early' if ended else 'hangs'}:\n{self.said()}")
            time.sleep(0.05)

    def finish(self):
        """Wait for a good end, and return what the command made."""
        self.wait_for(self.has_ended)
        assert self.process.returncode == 0 and "Traceback" not in self.said(), self.said()
        return self.result(self.out)

    @contextmanager
    def timing(self, fault, outcome="goes on"):
        assert not self.has_ended(), self.said()
        struck = time.monotonic()
        yield
        self.record("recovery", (self.name, fault, outcome, time.monotonic() - struck))

    @contextmanager
    def failing(self, fault, message):
        """The block strikes once some work is stored. The command must end on one line with `message`."""
        self.wait_for(self.stored)
        with self.timing(fault, "stops"):
            yield
            self.wait_for(self.has_ended)
        last = self.said().splitlines()[-1]
        assert self.process.returncode == 1 and "Traceback" not in self.said(), self.said()
        assert last.startswith("orray: ") and message in last, self.said()

    @contextmanager
    def mid_upload(self, fault, work=None):
        """The block strikes when half of a file is on S3, and gets its sender. Ends when all of it is."""
        with self.cluster.s3.catching(f"{self.out}/.*{work or self.work}") as upload:
            self.wait_for(lambda: upload.uri)
            with self.timing(fault):
                before = len(self.stored())
                yield self.cluster.node_at(upload.sender)
                upload.cut.set()
                self.wait_for(lambda: upload.uri in self.stored()[before:])

    def welcome_a_node(self, upload_seconds=1):
        """Add a node, and wait for its first work. Slow uploads make the command last until then."""
        with self.timing("a node joins"), self.cluster.s3.dawdling("PUT", self.work, upload_seconds):
            node = self.cluster.add_node()
            self.wait_for(lambda: node.processes(self.worker))
            self.wait_for_work_by(node)

    def wait_for_work_by(self, node):
        self.wait_for(lambda: any(upload.sender == node.address for upload in self.uploads()))
