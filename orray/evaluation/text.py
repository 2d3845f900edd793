"""Figures as people read them, and names made safe for each format that would interpret them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from datetime import timedelta
from functools import cache
from typing import Any

from orray.evaluation.documents import Document, is_number

MISSING = "\N{EN DASH}"
_NAMES = {
    "map": "mAP",
    "miou": "mIoU",
    "ap": "AP",
    "auprc": "AUPRC",
    "iou": "IoU",
    "f1": "F1@50",
    "f1_10": "F1@10",
    "f1_25": "F1@25",
    "lr": "Learning rate",
}
_LATEX = (
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # At the start of a row, these are arguments of the last \\.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", MISSING: "--", "--": "-{}-"}
)


def metric_name(key: str, task: str = "") -> str:
    """F1 is of segments, except for actions, where it is of clips."""
    return "F1" if (key, task) == ("f1", "action") else _NAMES.get(key) or key.replace("_", " ").capitalize()


def duration(seconds: float) -> str:
    return f"{'-' if seconds < -0.5 else ''}{timedelta(seconds=round(abs(seconds)))}"


def who(person: Document) -> str:
    return " · ".join(person[key] for key in ("case", "camera", "person") if person[key])


def percent(fraction: float | None) -> str:
    return f"{100 * fraction:.1f}" if fraction is not None and is_number(fraction) else MISSING


def share(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return MISSING if value is None else str(value)


def score_line(summary: Document) -> str:
    scores = (f"{name} {value:.3f}" for name, value in summary["metrics"].items() if value is not None)
    return f"Test cases{' (simulated)' if summary['dataset']['simulated'] else ''}: {'  '.join(scores)}"


def one_line(text: str) -> str:
    """Without line breaks, or the control codes that a terminal would obey and XML would refuse."""
    unprintable = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(" " if unicodedata.category(sign) in unprintable else sign for sign in text).strip()


def width(text: str) -> int:
    """In a terminal's columns."""
    return sum(1 + (unicodedata.east_asian_width(s) in "WF") for s in text if not unicodedata.combining(s))


def for_markdown(text: str) -> str:
    # An underscore inside a word means nothing, and reads better on a terminal without a backslash.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def for_latex(text: str) -> str:
    return re.sub("--|.", lambda match: _LATEX.get(match[0], match[0]), one_line(text))


def for_spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a name from being run as a formula."""
    text = one_line(text)
    return f"'{text}" if unicodedata.normalize("NFKC", text).lstrip().startswith(tuple("=+-@")) else text


def as_csv(header: Iterable[str], rows: Iterable[Iterable[Any]], **dialect: Any) -> str:
    """The text of a file, to be saved as UTF-8, that a spreadsheet opens safely."""
    guarded, writer = cache(for_spreadsheet), csv.writer(text := io.StringIO(), **dialect)
    writer.writerow(header)
    writer.writerows([guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    # Without the mark Excel garbles other letters, and a corrected table would bring back new classes.
    return content if (content := text.getvalue()).isascii() else f"\N{BYTE ORDER MARK}{content}"
