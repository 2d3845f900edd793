"""A Ray cluster on the network: a head without CPUs, which runs the drivers, and nodes of one CPU each."""

import secrets
from pathlib import Path

import orray
from tests.faults.s3 import S3
from tests.helpers import wait_for
from tests.servers import BIN

NODES = 2
# On top of tests/conftest.py, which turns off all that Ray and AWS clients would contact.
ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_AUTH_MODE": "token",
    "RAY_worker_niceness": "0",  # Else they starve beside any other work on these cores.
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": str(Path(orray.__file__).parent.parent),
}


class Cluster:
    """Ray's health checks and timeouts are at their defaults, so that recovery takes as long as a user's."""

    def __init__(self, network):
        self.network, self.s3, self.nodes, self.harmed = network, S3(network), [], set()
        self.environment = ENVIRONMENT | self.s3.environment | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.head = self._start("head", "--head", "--include-dashboard=false", "--num-cpus=0")
        self.address = self.head.environment["RAY_ADDRESS"] = f"{self.head.address}:6379"
        _wait_until_up(self.head)
        self.restore()
        self.s3.wait_until_up()

    def restore(self):
        """Undo a scenario: storage works, and there are two sound nodes."""
        self.s3.reset()
        sound = [node for node in self.nodes if node not in self.harmed][:NODES]
        for node in {*self.nodes} - {*sound}:
            self.lose(node)
        while len(self.nodes) < NODES:
            self.add_node()
        for node in self.nodes:
            _wait_until_up(node)

    def add_node(self):
        self.nodes.append(self._start("node", f"--address={self.address}", "--num-cpus=1"))
        return self.nodes[-1]

    def lose(self, node):
        self.nodes.remove(node)
        node.power_off()

    def cut_off(self, node):
        self.harmed.add(node)
        node.unplug()

    def give_notice(self, node, seconds):
        """What a cloud's notice of preemption turns into."""
        self.harmed.add(node)
        reason = ["--reason=DRAIN_NODE_REASON_PREEMPTION", "--reason-message=spot"]
        (raylet,) = node.processes("raylet/raylet")
        (name,) = (word.partition("=")[2] for word in raylet.cmdline() if word.startswith("--node_id="))
        drain = [f"--address={self.address}", f"--node-id={name}", f"--deadline-remaining-seconds={seconds}"]
        self.head.run(BIN / "ray", "drain-node", *reason, *drain)

    def node_at(self, address):
        (node,) = (node for node in self.nodes if node.address == address)
        return node

    def _start(self, kind, *options):
        machine = self.network.add(kind, self.environment)
        del machine.environment["GLOO_SOCKET_IFNAME"]
        (machine.folder / "ray_bootstrap_config.yaml").write_text("{}")  # Else a head asks who hosts it.
        own = [f"--node-ip-address={machine.address}", "--num-gpus=0", f"--object-store-memory={10**8}"]
        machine.start(BIN / "ray", "start", "--block", *own, *options)
        return machine


def _wait_until_up(machine):
    ray = machine.started[-1]
    wait_for(lambda: "Ray runtime started" in machine.console() or ray.poll() is not None)
    assert ray.poll() is None, machine.console()
