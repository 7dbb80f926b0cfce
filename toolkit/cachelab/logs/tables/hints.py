"""What a table's cells say of the columns that its names leave unmatched: matches where they are sure, else notes."""

import re
from collections.abc import Mapping
from contextlib import suppress

from cachelab.core.errors import InputError, option
from cachelab.logs.tables.cells import is_true
from cachelab.logs.tables.names import bare_counts
from cachelab.logs.tables.table import Table

_DATE, _DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d"), re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_ANSWERED_LOCALLY = re.compile(r"(is_|from_)?cached?(_hit)?")


def with_plain_matches(table: Table, matched: Mapping[str, str]) -> dict[str, str]:
    """Adds the table's only column of times, and bare names such as `output` or `think` over whole numbers."""
    others = unmatched_columns(table, matched)
    found = {ours: name for ours, name in bare_counts(others).items() if ours in ("output_tokens", "thinking_tokens")}
    if "timestamp" not in matched:
        times = [name for name in others if _DATE_AND_TIME.match(table.first_text(name))]
        if len(times) == 1:
            found["timestamp"] = times[0]
    more = dict(matched)
    for ours in found.keys() - matched.keys():
        with suppress(InputError):
            name = found[ours]
            # A flag is 0 or 1.
            if ((table.times(name, table.file.options.tz) if ours == "timestamp" else table.counts(name)) > 1).any():
                more[str(ours)] = name
    return more


def remark_on_unmatched(table: Table, matched: Mapping[str, str]) -> None:
    others = unmatched_columns(table, matched)

    def ask(ours: str, what: str, name_has: str, first_cell: str | re.Pattern[str]) -> None:
        named = (name for name in others if ours not in matched and re.search(name_has, name))
        if name := next((name for name in named if re.match(first_cell, table.first_text(name))), None):
            table.file.remarks.add(f"If {name} holds {what}, give {option('columns', {ours: name})}.")

    ask("cache_read_tokens", "cached tokens", "^(?!.*(uncached|miss)).*cach", r"[\d,.]*$")
    ask("timestamp", "times", "timestamp|^date", "")
    ask("timestamp", "times", "", _DATE)
    ask("model", "the model", "model", r"\D")
    ask("web_searches", "billed web searches", "search", r"\d+$")
    for name in filter(_ANSWERED_LOCALLY.fullmatch, others if "cache_read_tokens" not in matched else ()):
        if rows := table.texts(name).where(lambda cell: is_true(cell) and cell != "1").sum():
            table.file.remarks.add(
                f"{rows:,} of {len(table):,} rows are marked {name}, and are billed. If your app answered them from a "
                "cache of its own, remove them."
            )


def unmatched_columns(table: Table, matched: Mapping[str, str]) -> list[str]:
    return [name for name in table.columns if name not in matched.values() and name not in matched]
