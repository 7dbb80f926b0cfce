"""A table from a CSV, flat JSON, Parquet or a DataFrame."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from cachelab.core.call import Call
from cachelab.core.errors import InputError
from cachelab.core.price_context import context_text
from cachelab.core.usage import Usage
from cachelab.logs.log_file import LogFile
from cachelab.logs.tables.cells import holds_object, object_or_cell, short_cell
from cachelab.logs.tables.csv_files import Header, column_key, csv_header, csv_records, csv_table, possible_headers
from cachelab.logs.tables.names import CACHE_COUNTS, INPUT_COUNTS, hidden_cache_count, meaning_of
from cachelab.wire.replies import billed_calls
from cachelab.wire.usage import parse_usage

if TYPE_CHECKING:
    from cachelab.logs.tables.table import Table

Fits = Callable[[set[str]], bool]
_CHUNK_ROWS = 1024
_TURN_LISTS = frozenset(("messages", "history", "steps"))
_COUNT_HOLDERS = frozenset(("usage", "usage_metadata", "metrics", "message"))


def has_table(file: LogFile, fits: Fits) -> bool:
    if file.head.startswith(b"PAR1"):
        from cachelab.logs.tables.frames import first_cells

        return fits(set(_flat(_unpacked(first_cells(file)))))
    if file.sample:
        return any(fits(set(_flat(_unpacked(record)))) for record in file.sample)
    return bool(csv_header(file, fits) or _header_over_objects(file, fits))


def read_table(file: LogFile, fits: Fits) -> "Table":
    if file.head.startswith(b"PAR1"):
        from cachelab.logs.tables.frames import first_cells, frame_records, frame_table

        has_objects = any(isinstance(cell, dict) for cell in _unpacked(first_cells(file)).values())
        table = _from_records(file, frame_records(file)) if has_objects else frame_table(file)
    elif not file.sample and (header := _header_over_objects(file, fits)):
        table = _from_records(file, csv_records(file, header))
    elif not file.sample and (header := csv_header(file, fits)):
        table = csv_table(file, header)
    else:
        table = _from_records(file, file.records(dict))
    file.line = None
    return table


def _header_over_objects(file: LogFile, fits: Fits) -> Header | None:
    """The header of a CSV that keeps counts inside objects, as a database or pandas exports a nested column."""
    for header in possible_headers(file.head):
        if any(map(holds_object, header.names)) and ("{" in header.text_below or "=" in header.text_below):
            inner = {name for row in header.first_rows() for name in _flat(_unpacked(row))} - set(header.names)
            if any(map(meaning_of, inner)) and fits(inner | set(header.names)):
                return header
    # Details may be empty until the first hit.
    return csv_header(file, lambda names: fits(names) and any(name.endswith("_details") for name in names))


def _from_records(file: LogFile, records: Iterable[dict[str, Any]]) -> "Table":
    from cachelab.core.columns import Coded, floats_of
    from cachelab.logs.tables.table import Table

    columns: dict[str, list[Any]] = {}
    lines: list[int | None] = []
    placed = ((row, file.line) for record in records for row in _rows(_unpacked(record), file.options.names_counts))
    while chunk := list(islice(placed, _CHUNK_ROWS)):
        rows, chunk_lines = zip(*chunk, strict=True)
        for name in dict.fromkeys(chain.from_iterable(rows)):
            column = columns.setdefault(name, [])
            column += [None] * (len(lines) - len(column))
            column += [row.get(name) for row in rows]
        lines += chunk_lines
    filled = {name: Coded.of(cells + [None] * (len(lines) - len(cells))) for name, cells in columns.items()}
    return Table(file, filled, floats_of(lines))


def _rows(record: dict[str, Any], is_mapped: bool) -> Iterator[dict[str, Any]]:
    """A provider's own `usage` object becomes our columns, since one log can hold those of several providers."""
    key = "usage" if "usage" in record else "usageMetadata" if "usageMetadata" in record else "usage_metadata"
    call, *steps = billed_calls(Call(), record) if not is_mapped and isinstance(record.get(key), dict) else [Call()]
    row = _flat(record)
    if not _TURN_LISTS.isdisjoint(record) and (count := _calls_summed(record, row)) > 1:
        row["calls"] = count
    if not call.usage or call.usage.input_tokens is None or _lacks_cached_tokens(call.usage, row):
        # A shape of the user's own, whose names are matched like those of any table.
        yield row
        return
    # Counts repeated beside the object would be matched first, and may leave out cached tokens.
    inside = f"{column_key(key)}_"
    row = {
        name: cell for name, cell in row.items() if not name.startswith(inside) and meaning_of(name) not in INPUT_COUNTS
    }
    if call.provider:  # A reseller's mark. OpenRouter's own field `provider` is the host that it chose.
        row |= {"provider": call.provider, "host": call.evidence and call.evidence.host}
    yield row | _billed_cells(call)
    for step in steps:
        # The record's id and cost are those of the call that answered.
        shared = {name: cell for name, cell in row.items() if meaning_of(name) not in ("request_id", "logged_cost_usd")}
        yield shared | _billed_cells(step) | {"model": step.model}


def _calls_summed(record: dict[str, Any], row: dict[str, Any]) -> int:
    """For a run whose usage is the sum of its turns', how many calls those are. Taken for one, it could be too long."""
    turns = (turn for key in _TURN_LISTS if isinstance(record.get(key), list) for turn in record[key])
    counted = (_flat(turn) for turn in turns if isinstance(turn, dict) and not _COUNT_HOLDERS.isdisjoint(turn))
    outputs = list(filter(None, map(_output_tokens, counted)))
    return len(outputs) if outputs and sum(outputs) == _output_tokens(row) else 0


def _output_tokens(row: dict[str, Any]) -> int:
    return next((cell for name, cell in row.items() if type(cell) is int and meaning_of(name) == "output_tokens"), 0)


def has_names_of_its_own(usage: dict[str, Any]) -> bool:
    """Whether an object has counts that only a table's matching of names reads in full."""
    row = _flat(usage)
    with suppress(InputError):
        if parsed := parse_usage(usage):
            return _lacks_cached_tokens(parsed, row)
    return any(meaning_of(name) in INPUT_COUNTS for name in row)


def _lacks_cached_tokens(usage: Usage, row: dict[str, Any]) -> bool:
    """Whether the record counts reads or writes under a name that no provider uses."""
    if usage.cache_read_tokens is None and any(row[name] and hidden_cache_count(name) for name in row):
        return True
    found = (usage.cache_read_tokens, *[usage.cache_write_tokens] * 3)
    missing = {ours for ours, count in zip(CACHE_COUNTS, found, strict=True) if not count}
    cells = ((meaning_of(name), cell) for name, cell in row.items()) if missing else ()
    return any(ours in missing and cell not in (None, 0, "0", "0.0") for ours, cell in cells)


def _unpacked(record: dict[str, Any]) -> dict[str, Any]:
    return {key: object_or_cell(cell) if holds_object(key) else cell for key, cell in record.items()}


def _billed_cells(call: Call) -> dict[str, Any]:
    cells = asdict(call.usage or Usage()) | (call.extra_counts or {})
    cells["cost"], cells["price_context"] = call.logged_cost_usd, context_text(call.price_context)
    return {f"usage_{name}": cell for name, cell in cells.items() if cell is not None}


def _flat(record: dict[str, Any], prefix: str = "", depth: int = 6) -> dict[str, Any]:
    """`{"usage": {"input_tokens": 1}}` has the column `usage.input_tokens`."""
    flat = {}
    for key, value in record.items():
        if (kind := type(value)) is dict:
            flat.update(_flat(value, f"{prefix}{key}.", depth - 1) if depth else {})
        elif kind is not list:
            flat[column_key(prefix + key)] = short_cell(value) if kind is str else value
    return flat
