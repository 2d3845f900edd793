"""`orray report`: a run's or a sweep's results as one HTML page, and its table in three formats."""

from orray import storage
from orray.config import Config, Uri
from orray.errors import OrrayError
from orray.evaluation import pages
from orray.evaluation.documents import CONFIG, SUMMARY, SWEEP, read_document, read_summary
from orray.evaluation.rendering import SIGNATURE
from orray.evaluation.table import Table, build_table, run_table
from orray.pipelines.progress import say

PAGE = "report.html"


class ReportConfig(Config):
    run: Uri
    """A finished run of pretrain, finetune or predict, or a sweep at any stage."""
    out: Uri | None = None
    """The folder for report.html, table.csv, table.md and table.tex; RUN/report unless given."""


def report(run: storage.Location, out: storage.Location | None = None) -> str:
    """Write the report, replacing an earlier one, and return the page's URI."""
    config = ReportConfig.parse({"run": run, "out": out})
    names = storage.listing(config.run)
    if SWEEP in names:
        sweep = read_document(storage.join(config.run, SWEEP))
        table = build_table(sweep)
        page = pages.sweep_page(config.run, sweep, table)
    elif SUMMARY in names:
        summary = read_summary(config.run)
        table = run_table(summary)
        page = pages.run_page(config.run, summary, table)
    elif pages_there := [name for name in names if name.endswith(".html") or name == "report"]:
        raise OrrayError(f"{config.run} has its own page. See {storage.join(config.run, pages_there[0])}.")
    elif CONFIG in names:
        raise OrrayError(f"{config.run} has not finished. Repeat the command that started it, then report.")
    else:
        raise OrrayError(f"{config.run} is not a run or a sweep: it has no {SUMMARY} and no {SWEEP}.")
    return write_report(config.out or storage.join(config.run, "report"), page, table)


def write_report(folder: str, page: str, table: Table) -> str:
    # The page goes first: it is what marks the tables beside it as replaceable.
    files = {PAGE: page, "table.csv": table.csv(), "table.md": table.markdown(), "table.tex": table.latex()}
    _check_replaceable(folder, set(files))
    for name, content in files.items():
        storage.write(storage.join(folder, name), content.encode(errors="replace"))
    say(f"{table.markdown()}\nReport: {storage.join(folder, PAGE)}")
    return storage.join(folder, PAGE)


def _check_replaceable(folder: str, names: set[str]) -> None:
    taken = sorted(names & storage.listing(folder).keys())
    if taken and not (PAGE in taken and SIGNATURE.encode() in storage.read(storage.join(folder, PAGE))):
        raise OrrayError(f"{folder} holds a {taken[0]} that is not part of a report. Choose another --out.")
