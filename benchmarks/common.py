"""How contestants are run and timed."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path


def timed(function, repeats=3, warmup=0, clock=time.perf_counter):
    """The last result of `function()`, and the seconds of each call after the warm-up."""
    seconds = []
    for _ in range(warmup + repeats):
        started = clock()
        result = function()
        seconds.append(clock() - started)
    return result, seconds[warmup:]


def flags(settings):
    return [f"--{name}={value}" for name, value in settings.items()]


def run(*arguments, watch=None, **environment):
    """Run `python -m ...` and return what it printed. `watch(pid)` is called every two seconds meanwhile."""
    line = [sys.executable, "-m", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, env=os.environ | environment, **pipes) as process:
        while True:
            try:
                output, errors = process.communicate(timeout=2 if watch else None)
                break
            except subprocess.TimeoutExpired:
                watch(process.pid)
    if process.returncode:
        raise RuntimeError(f"{' '.join(line)} failed:\n{errors[-4000:]}")
    return output


def apart(function, *arguments, **environment):
    """Call a function in a new process, so that contestants share no allocator, threads or imports."""
    with tempfile.TemporaryDirectory() as folder:
        letter = Path(folder) / "letter"
        letter.write_bytes(pickle.dumps(partial(function, *arguments)))
        run("benchmarks.common", letter, **environment)
        return pickle.loads(letter.read_bytes())


def peak_memory():
    """Of this process, in MB. Not getrusage, whose figure starts from the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    letter = Path(sys.argv[1])
    letter.write_bytes(pickle.dumps(pickle.loads(letter.read_bytes())()))
