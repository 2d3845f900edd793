"""Waits for EC2's notice that this spot instance will be taken back, then has Ray drain the node.

Ray does not look for the notice itself. Usage: spot_drain.py METADATA_URL RAY_ADDRESS
"""

import json
import os
import subprocess
import sys
import time
from datetime import datetime
from http.client import HTTPException
from urllib.request import ProxyHandler, Request, build_opener

POLL_SECONDS = 5  # The notice comes two minutes ahead.


def seconds_left(metadata: str) -> int | None:
    """Until the instance goes, if that has been announced."""

    def ask(method: str, path: str, header: str, value: str) -> str:
        request = Request(f"{metadata}/latest/{path}", headers={header: value}, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=2) as response:
            return response.read().decode()

    try:
        token = ask("PUT", "api/token", "X-aws-ec2-metadata-token-ttl-seconds", "60")
        notice = ask("GET", "meta-data/spot/instance-action", "X-aws-ec2-metadata-token", token)
    except OSError, HTTPException:  # The answer is 404 until there is a notice.
        return None
    return max(0, int(datetime.fromisoformat(json.loads(notice)["time"]).timestamp() - time.time()))


def main(metadata: str, address: str) -> None:
    while (seconds := seconds_left(metadata)) is None:
        time.sleep(POLL_SECONDS)
    command = ["ray", "drain-node", "--reason", "DRAIN_NODE_REASON_PREEMPTION"]
    command += ["--reason-message", "EC2 spot notice", "--deadline-remaining-seconds", str(seconds)]
    subprocess.run(command, env=os.environ | {"RAY_ADDRESS": address}, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
