"""What a check found, and the table of all findings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from orray.evaluation.text import one_line

Verdict = Literal["ok", "warning", "FAILED"]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    check: str
    text: str
    fix: str = ""
    node: str = ""  # Empty for the cluster as a whole.


def table(findings: Sequence[Finding]) -> str:
    """Nodes that agree share a row. A fix stands under its row."""
    nodes = defaultdict(list)
    for finding in findings:
        nodes[replace(finding, node="")].append(finding.node)
    everyone = len({finding.node for finding in findings} - {""})
    rows = [("", "Check", "Node", "Found")]
    for finding, names in nodes.items():
        first, *others = ["all"] if len(names) == everyone > 1 else names
        rows.append((finding.verdict, finding.check, first, one_line(finding.text)))
        rows += [("", "", name, "the same") for name in others]
        rows += [("", "", "", f"Fix: {finding.fix}")] * bool(finding.fix)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
