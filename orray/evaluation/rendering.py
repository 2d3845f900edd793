"""Fills in a page's template. A page is one file, with no scripts and nothing to fetch."""

from functools import partial
from typing import Any

import jinja2

from orray.evaluation import pictures, text
from orray.evaluation.table import Table

SIGNATURE = '<meta name="generator" content="orray report">'


def render(template: str, source: str, title: str, simulated: bool, task: str = "", **content: Any) -> str:
    """`source` is the URI of what the page describes, and `task` settles what metrics are called."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("orray.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (text.brief, text.duration, text.percent, text.share, text.who, pictures.colour)
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["metric_name"] = partial(text.metric_name, task=task)
    content |= {"name": source.rsplit("/", 1)[-1], "title": title, "simulated": simulated}
    return environment.get_template(template).render(content, signature=SIGNATURE)


def render_table(template: str, source: str, table: Table, **content: Any) -> str:
    return render(template, source, table.title, table.simulated, table.task, table=table, **content)
