"""Every command, traced under default settings: what it contacts, and where credentials end up.

Run with `pytest -m long tests/test_contacts.py`. This file runs itself again, in a namespace that has only
loopback, with an S3 server and a name server of its own. Without that one, a look-up would fail unseen.
"""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest

from orray import storage
from orray.cli import COMMANDS
from tests import servers
from tests.helpers import ORRAY, SWEEP, TINY, TINY_PROGRESS, VIDEO_LENGTHS, flags, write_recipe, write_videos
from tests.test_embedded import SEALED, can_seal, is_loopback
from tests.test_manual import dump

ROOT = Path(__file__).parent.parent
KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
TRACE = [
    "strace",
    "-f",
    "--seccomp-bpf",
    "-qq",
    "-s0",
    "-e",
    "trace=connect,sendto,sendmsg,sendmmsg",
    "-A",
    "-o",
]
# The commands share one Ray, which orray starts as it would for any one of them: after a look at the storage.
IN_TURN = """
import json, sys
from orray import cli, storage
from orray.pipelines import placement
storage.exists("s3://orray/videos")
with placement.cluster("ray"):
    for arguments in json.loads(sys.argv[1]):
        print("$ orray", *arguments, flush=True)
        cli.main(arguments)
"""
pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(not can_seal, reason="needs strace and network namespaces"),
]


def script():
    tiny, activity = " ".join(flags(TINY | {"steps": 2})), SWEEP["settings"]
    tuning = (
        f"--views.size=16 --views.frames=2 --temporal.steps={activity['temporal']['steps']} --frozen=true"
    )
    lines = f"""
        simulate tof --out @rooms --cases 6 --seconds 20 --size 18
        ingest dumps --pattern {{case}}/{{camera}}/{{stream}}/{{frame}}.png --frame-rate 30 --out @dumped
        inspect @rooms
        doctor --data @rooms --out @run
        pretrain --data @rooms --out @run {tiny}
        embed --model @run --data @rooms --out @embeddings.parquet --engine ray
        suggest --model @run --data @dumped --engine ray
        finetune --recipe activity-small --data @rooms --out @model {tuning} --workers 1
        predict --model @model --data @dumped --out @timelines --engine ray
        export --model @model --out bundle
        predict --model bundle --data @dumped --out timelines
        sweep --recipe sweep/recipe.yaml --data @rooms --out @sweep
        report @sweep
        chain --data @videos --out @chain --progress progress/recipe.yaml --steps 2
        changepoints --model @chain/seed-0/progress --data @videos --out @marks --engine ray
        hsmm --data @videos --out @hsmm --observables @marks --ray-steps 0 --model.n-iter 2
        relabel @dumped --labels labels.csv
        withdraw @dumped --case op1
    """
    return [line.split() for line in lines.replace("@", "s3://orray/").strip().splitlines()]


def write_inputs():
    dump("dumps", range(2))
    Path("labels.csv").write_text("case,start,end,label\nop0,0,5,docking\n")
    write_videos("s3://orray/videos", VIDEO_LENGTHS, sensors=True)
    sweep = SWEEP | {
        "rows": [{"name": "scratch"}],
        "pretrain": [],
        "labels": [1],
        "search": [],
        "asha": False,
    }
    for name, recipe in {"sweep": sweep, "progress": TINY_PROGRESS}.items():
        os.mkdir(name)
        write_recipe(Path(name), recipe)


def serve_names(server, asked):
    """Notes each question, and answers that there is no such name."""
    while True:
        question, client = server.recvfrom(512)
        labels, at = [], 12
        while size := question[at]:
            labels.append(question[at + 1 : at + 1 + size].decode())
            at += 1 + size
        asked.add(".".join(labels))
        server.sendto(question[:2] + b"\x81\x83\0\1" + bytes(6) + question[12 : at + 5], client)


def scenario(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    for name, line in {"resolv.conf": "nameserver 127.0.0.1", "nsswitch.conf": "hosts: files dns"}.items():
        (folder / name).write_text(f"{line}\n")
        subprocess.run(["mount", "--bind", folder / name, f"/etc/{name}"], check=True)
    names, asked = socket.socket(type=socket.SOCK_DGRAM), set()
    names.bind(("127.0.0.1", 53))
    threading.Thread(target=serve_names, args=(names, asked), daemon=True).start()
    for name in ("home", "t", "work", "bucket", "output"):
        (folder / name).mkdir()
    os.chdir(folder / "work")
    keys, ends = {name: secrets.token_hex(16) for name in KEYS}, {}
    plain = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    plain |= {"HOME": str(folder / "home"), "TMPDIR": str(folder / "t")}

    def traced(name, command, environment):
        with (folder / "output" / name).open("w") as log:
            ran = subprocess.run(
                [*TRACE, folder / "trace", *command], env=environment, stdout=log, stderr=log
            )
        ends[name] = ran.returncode

    with (
        servers.moto() as s3,
        mock.patch.dict(os.environ, s3 | keys),
        socket.create_server(("127.0.0.1", 0)) as metadata,
    ):
        storage.filesystem("s3://").mkdir("orray")
        write_inputs()
        plain["AWS_ENDPOINT_URL"] = s3["AWS_ENDPOINT_URL"]
        traced("commands", [sys.executable, "-c", IN_TURN, json.dumps(script())], plain | keys)
        look = [*ORRAY, "inspect", "s3://orray/videos"]
        stand_in = f"http://127.0.0.1:{metadata.getsockname()[1]}"
        traced("keyless", look, plain | {"AWS_EC2_METADATA_SERVICE_ENDPOINT": stand_in})
        # As from a file of variables that was saved on Windows. A client may quote a header that it refuses.
        for name in (KEYS[0], KEYS[2]):
            traced(f"mistyped {name}", look, plain | keys | {name: f"{keys[name]}\r"})
        metadata.setblocking(False)
        with suppress(BlockingIOError):
            asked.add(f"instance credentials, by {metadata.accept()[1]}")
        looked_up = sorted(asked)

        # A cluster as the README starts it, for the logs of its job server.
        with servers.ray_head(folder / "r", ROOT) as (_, jobs):
            job = ["jobs/pretrain.py", *flags(TINY | {"data": "s3://orray/rooms", "out": "s3://orray/job"})]
            done = servers.submit(
                jobs, "--working-dir", ".", "--", "python", *job, "--workers=1", "--steps=2", cwd=ROOT
            )
        (folder / "output/job").write_text(done.stdout)
        ends["job"] = done.returncode
        for uri in storage.walk("s3://orray"):
            storage.write(str(folder / "bucket" / uri.removeprefix("s3://")), storage.read(uri))
    print(json.dumps({"keys": keys, "ends": ends, "names": looked_up}))


@pytest.fixture(scope="module")
def outcome():
    with tempfile.TemporaryDirectory(prefix="o") as folder:  # Short: it holds Unix sockets.
        command = [*SEALED, "unshare", "--mount", sys.executable, "-m", "tests.test_contacts", folder]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=3600)
        yield Path(folder), json.loads(done.stdout.splitlines()[-1])


def test_every_command_ran(outcome):
    folder, found = outcome
    assert {arguments[0] for arguments in script()} == COMMANDS.keys()
    for name in ("commands", "job"):
        assert found["ends"][name] == 0, (folder / "output" / name).read_text()
    assert "credentials" in (folder / "output/keyless").read_text()


def test_nothing_is_contacted_but_loopback_and_no_name_is_looked_up_but_our_own(outcome):
    folder, found = outcome
    with (folder / "trace").open() as trace:
        targets = {target for line in trace for target in re.findall(r'port=htons.*?"([^"]+)"', line)}
    assert targets
    assert {target for target in targets if not is_loopback(target)} == set()
    assert {name for name in found["names"] if name.split(".")[0] != socket.gethostname()} == set()


def test_no_credential_is_in_any_output_log_or_stored_file(outcome):
    folder, found = outcome
    tokens = [home / ".ray/auth_token" for home in (folder / "home", Path.home())]
    credentials = found["keys"] | {str(token): token.read_text().strip() for token in tokens}
    files = [path for path in folder.rglob("*") if path.is_file() and path not in tokens]
    assert {"raylet.out", "config.yaml", "summary.json"} <= {path.name for path in files}
    leaks = []
    for path in files:
        content = path.read_bytes()
        leaks += [(name, str(path)) for name, value in credentials.items() if value.encode() in content]
    assert leaks == []


if __name__ == "__main__":
    scenario(Path(sys.argv[1]))
