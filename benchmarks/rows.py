"""One comparison as a row, and rows as a Markdown table: `python -m benchmarks.rows rows.json`."""

import json
import sys
from pathlib import Path
from statistics import harmonic_mean, mean

from benchmarks.common import timed

COLUMNS = ("Work", "Unit", "orray", "Peer", "Ratio", "Spread of the ratio", "Target", "Share of peak")


def row(name, ours, peer, unit, over="runs", target=None, peak=None):
    """Compare two lists of readings, each of the same amount of work.

    A side's figure is that of all its work together. The ratio is above 1 when we are ahead, whether the unit
    is a rate or a cost, and its spread runs from our worst reading against the peer's best to the opposite.
    `over` says what the readings are. `peak` is the rate that the machine's matrix-multiply peak would give.
    """
    is_rate = "/s" in unit
    figures = [float((harmonic_mean if is_rate else mean)(side)) for side in (ours, peer)]
    above, below = (ours, peer) if is_rate else (peer, ours)
    counts = " and ".join(dict.fromkeys(str(len(side)) for side in (ours, peer)))
    return {
        "name": name,
        "ours": figures[0],
        "peer": figures[1],
        "ratio": figures[0] / figures[1] if is_rate else figures[1] / figures[0],
        "unit": unit,
        "spread": [min(above) / max(below), max(above) / min(below)],
        "over": f"{counts} {over}",
        "readings": {"ours": list(ours), "peer": list(peer)},
        "target": target,
        "share_of_peak": {"ours": figures[0] / peak, "peer": figures[1] / peak} if peak else None,
    }


def race(name, ours, peer, unit="s", repeats=2, warmup=0, check=None, **notes):
    """A row from calls of two functions in turn. `check` fails if their last results differ."""
    results, readings = [None, None], ([], [])
    for turn in range(repeats):
        for side, function in enumerate((ours, peer)):
            results[side], (seconds,) = timed(function, 1, 0 if turn else warmup)
            readings[side].append(seconds * {"s": 1, "ms": 1000}[unit])
    if check:
        check(*results)
    return row(name, *readings, unit, **notes)


def agree(ours, theirs, share):
    """Fail unless this share of two arrays' values are equal."""
    if (found := (ours == theirs).mean()) < share:
        raise RuntimeError(f"The two sides agree on only {found:.1%} of their answers.")


def line(entry):
    shares, target = entry["share_of_peak"], entry["target"]
    cells = (
        entry["name"],
        entry["unit"],
        *(_number(entry[key]) for key in ("ours", "peer", "ratio")),
        f"{' to '.join(map(_number, entry['spread']))}, {entry['over']}",
        f"{target:g}{', missed' if entry['ratio'] < target else ''}" if target else "",
        "{ours:.0%} against {peer:.0%}".format(**shares) if shares else "",
    )
    return f"| {' | '.join(cells)} |"


def table(rows):
    return "\n".join([f"| {' | '.join(COLUMNS)} |", "|---" * len(COLUMNS) + "|", *map(line, rows)])


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


if __name__ == "__main__":
    print(table(entry for path in sys.argv[1:] for entry in json.loads(Path(path).read_text())))
