"""The tables in a JSON file, as the text that a CSV file would hold."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from orray.data.sheets import MAX_COLUMNS, MAX_ROWS, Row, Sheet, read_text, too_large
from orray.errors import OrrayError

MAX_JSON_BYTES, MAX_JSON_DEPTH = 128 << 20, 32


def json_sheets(uri: str) -> list[Sheet]:
    """A list of objects, an object that holds such lists, or labels with one or more [start, end]."""
    document = _load(uri)
    if _is_records(document):
        return [_sheet(uri, "", document, {})]
    if isinstance(document, dict):
        if parts := {name: value for name, value in document.items() if _is_records(value)}:
            # What stands beside the lists, such as the case, holds for each of their entries.
            shared = {name: value for name, value in document.items() if isinstance(value, str)}
            return [_sheet(uri, name, rows, shared) for name, rows in parts.items()]
        spans = [(label, span) for label, value in document.items() for span in _spans(value)]
        if spans and all(isinstance(span, list) and len(span) == 2 for _, span in spans):
            return [
                _sheet(uri, "", [{"label": name, "start": at[0], "end": at[1]} for name, at in spans], {})
            ]
    raise OrrayError(f'{uri} must hold a list of objects, one a row, or labels as {{"name": [start, end]}}.')


def _load(uri: str) -> Any:
    deep = OrrayError(f"{uri} is nested more than {MAX_JSON_DEPTH} levels deep, so it is not a table.")
    try:
        document = json.loads(
            read_text(uri, MAX_JSON_BYTES),
            parse_int=str,
            parse_float=str,
            parse_constant=str,
            object_pairs_hook=partial(_unrepeated, uri),
        )
    except json.JSONDecodeError as error:
        raise OrrayError(f"{uri}, line {error.lineno}: this is not valid JSON ({error.msg}).") from None
    except RecursionError:
        raise deep from None
    level = _containers([document])
    for _ in range(MAX_JSON_DEPTH):
        level = [
            it for each in level for it in _containers(each.values() if isinstance(each, dict) else each)
        ]
    if level:
        raise deep
    return document


def _containers(values: Any) -> list[Any]:
    return [value for value in values if isinstance(value, dict | list)]


def _unrepeated(uri: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise OrrayError(f"{uri} has {name!r} twice in one object, so one of them would be lost.")
    return found


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _spans(value: Any) -> list[Any]:
    return value if isinstance(value, list) and all(isinstance(span, list) for span in value) else [value]


def _sheet(uri: str, name: str, records: list[dict[str, Any]], shared: dict[str, str]) -> Sheet:
    keys = list(dict.fromkeys(key for record in (*records, shared) for key in record))
    if len(records) > MAX_ROWS or len(keys) > MAX_COLUMNS:
        raise too_large(uri, f"{MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")

    def rows(after: int | None) -> Iterator[Row]:
        if after is None:
            yield 0, [_text(key) for key in keys]
            return
        for number, record in enumerate(records, 1):
            if any(cells := [_text(record.get(key, shared.get(key))) for key in keys]):
                yield number, cells

    return Sheet(name, len(records), rows)


def _text(value: Any) -> str:
    """Numbers are text already. Some tools wrap a label in a list."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    text = "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
    return text.encode(errors="replace").decode()  # JSON can spell half a character, which nothing stores.
