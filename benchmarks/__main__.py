"""Runs the suites, and prints their rows as a Markdown table."""

import argparse
import io
import json
import os
import platform
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from pkgutil import resolve_name

from benchmarks.rows import line, table

# Each yields rows. It is imported only when it runs, so that a missing peer fails one suite alone.
SUITES = {
    "resnet18": "pretraining:resnet18",
    "resnet50": "pretraining:resnet50",
    "i3d": "pretraining:i3d",
    "losses": "losses:suite",
    "start-up": "startup:suite",
    "workers": "workers:suite",
    "objective": "objective:suite",
    "reading": "reading:suite",
    "ingest": "ingesting:suite",
    "methods": "stages:methods",
    "finetune": "stages:finetuning",
    "sweep": "sweeping:suite",
    "embed": "embedding:suite",
    "predict": "predicting:suite",
    "live": "deploying:suite",
    "mesh": "mesh:suite",
    "changepoints": "changepoints:suite",
    "hsmm": "hsmm:suite",
    "commands": "commands:suite",
}


def options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--json", type=Path, help="Write the rows here too, with every reading.")
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("ORRAY_REAL_DATA", "../shared/data"),
        help="A folder that holds kitchen/ or kitchen.tar.xz (default: %(default)s).",
    )
    parser.add_argument("--smoke", action="store_true", help="Tiny inputs, to see that the suites work.")
    return parser.parse_args()


def machine():
    import torch

    from benchmarks.peak import matmul_peak, precision

    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    return (
        f"{names[0].split(':')[1].strip() if names else platform.processor()}, "
        f"{torch.get_num_threads()} cores, torch {torch.__version__}; "
        f"matrix-multiply peak {matmul_peak('cpu') / 1e9:.0f} GFLOP/s in {precision('cpu')}"
    )


def main(options):
    from benchmarks.workbench import Workbench
    from orray.engine.allocator import keep_freed_memory

    keep_freed_memory()  # Our commands set it for good, so both sides in this process get it from the start.
    os.environ["RAY_ADDRESS"] = "local"  # Never the user's cluster.
    print(f"{machine()}\n\n{table([])}", flush=True)
    rows, failed, screen = [], [], sys.stdout
    with tempfile.TemporaryDirectory(prefix="orray-benchmarks-") as work:
        bench = Workbench(options.data, Path(work), options.smoke)
        for suite in options.suites or SUITES:
            started = time.perf_counter()
            try:
                with redirect_stdout(chatter := io.StringIO()), redirect_stderr(chatter):
                    for row in resolve_name(f"benchmarks.{SUITES[suite]}")(bench):
                        rows.append(row | {"suite": suite})
                        print(line(row), file=screen, flush=True)
                        if options.json:
                            options.json.write_text(json.dumps(rows, indent=1))
            except Exception:
                failed.append(suite)
                traceback.print_exc()
            verb = "FAILED after" if suite in failed else "took"
            print(f"{suite} {verb} {time.perf_counter() - started:.0f} s", file=sys.stderr)
    sys.exit(f"These suites failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main(options())
