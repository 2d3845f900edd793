"""Machines with addresses of their own on one switch, all made of Linux namespaces. No route leads out."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

SUBNET = "192.0.2"  # Reserved for examples.
SWITCH = ["unshare", "--map-root-user", "--net", "--mount"]


def why_impossible():
    """What keeps this machine from making a network, if anything does."""
    if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        return f"{missing[0]} is not installed"
    script = (
        "ip link add switch type bridge && ip link add type veth && unshare --fork --pid --mount-proc true"
    )
    trial = subprocess.run([*SWITCH, "sh", "-c", script], capture_output=True, text=True)
    return f"namespaces cannot be made: {trial.stderr.strip()}" if trial.returncode else None


def hold(command, setup):
    """A shell that keeps its namespaces until its input closes, as it does even if pytest is killed."""
    script = f"{setup}\necho ready\ncat\nexit"
    shell = psutil.Popen([*command, "sh", "-ec", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert shell.stdout.readline() == b"ready\n"
    return shell


def enter(pid, *more):
    return ["nsenter", f"--target={pid}", "--preserve-credentials", "--user", "--net", "--mount", *more]


class Network(ExitStack):
    """The switch, and a small disk that every machine mounts at `disk`."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.machines, self.disk = folder, [], folder / "disk"
        self.disk.mkdir()
        (folder / "resolv.conf").touch()
        # Each machine finds its own files here. The path is short, as Ray puts Unix sockets under it.
        self.home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="home")))
        setup = f"""
            ip link add switch up type bridge
            mount --bind {folder}/resolv.conf /etc/resolv.conf
            mount --types tmpfs --options size=200m disk {self.disk}"""
        self.switch = self.enter_context(hold(SWITCH, setup))

    def run(self, command):
        subprocess.run([*enter(self.switch.pid), *command.split()], check=True)

    def from_outside(self, path):
        return f"/proc/{self.switch.pid}/root{path}"

    def add(self, kind, environment):
        number = len(self.machines) + 1
        self.machines.append(machine := Machine(self, f"{kind}{number}", f"{SUBNET}.{number}", environment))
        self.callback(machine.power_off)
        return machine


class Machine:
    """Has its own address, name, processes, home and temporary folder."""

    def __init__(self, network, name, address, environment):
        self.network, self.name, self.address, self.started = network, name, address, []
        self.folder = network.folder / name
        self.folder.mkdir()
        self.environment = os.environ | {"HOME": network.home, "TMPDIR": network.home} | environment
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")  # As on Debian.
        setup = f"""
            echo {name} >/proc/sys/kernel/hostname
            mount --bind {self.folder}/hosts /etc/hosts
            mount --bind {self.folder} {network.home}
            ip link set lo up"""
        unshare = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc"]
        self.shell = hold([*enter(network.switch.pid), *unshare], setup)
        (self.init,) = self.shell.children()
        network.run(f"ip link add {name} up master switch type veth peer name eth0 netns {self.init.pid}")
        self.run("sh", "-c", f"ip address add {address}/24 dev eth0 && ip link set eth0 up")

    def start(self, *command, log=None, **options):
        inside = [*enter(self.init.pid, "--uts", "--pid"), "env", f"--chdir={self.network.home}", *command]
        with (log or self.folder / "console.log").open("ab") as output:
            options |= {
                "env": self.environment,
                "stdout": output,
                "stderr": output,
                "start_new_session": True,
            }
            self.started.append(psutil.Popen(list(map(str, inside)), stdin=subprocess.DEVNULL, **options))
        return self.started[-1]

    def run(self, *command, **options):
        assert self.start(*command, **options).wait(60) == 0, self.console()

    def console(self):
        return (self.folder / "console.log").read_text()

    def processes(self, title):
        found = []
        for process in self.started:
            with suppress(psutil.Error):
                for child in process.children(recursive=True):
                    with suppress(psutil.Error):
                        found += [child] if title in " ".join(child.cmdline()) else []
        return found

    def listen(self, port):
        """A socket on this machine's address, for a server that runs in the test's own process."""
        program = f"import socket as s; it = s.create_server(({self.address!r}, {port}), backlog=128)\n"
        ours, theirs = socket.socketpair()
        with ours, theirs:
            program += f"s.send_fds(s.socket(fileno={theirs.fileno()}), [b'.'], [it.fileno()])"
            self.run(sys.executable, "-c", program, pass_fds=[theirs.fileno()])
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def unplug(self):
        """Its packets vanish at the switch, so that neither side is told."""
        self.network.run(f"ip link set {self.name} nomaster")

    def plug_in(self):
        self.network.run(f"ip link set {self.name} master switch")

    @property
    def is_on(self):
        return self.shell.poll() is None

    def power_off(self):
        """The kernel kills every process of a PID namespace along with its first."""
        if self.is_on:
            self.shell.communicate(timeout=60)
        for process in self.started:
            process.wait(60)
