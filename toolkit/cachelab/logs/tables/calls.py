"""Calls from the rows of a table of usage."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC
from typing import Any

import numpy as np

from cachelab.core.call import STANDARD_LABELS
from cachelab.core.call_columns import LABEL, CallColumns
from cachelab.core.columns import Coded, Column, Floats, combined, or_zero
from cachelab.core.errors import InputError
from cachelab.core.evidence import Evidence
from cachelab.core.names import provider_name
from cachelab.core.price_context import parse_context, price_context
from cachelab.core.usage import EXTRA_COUNTS, MEDIA
from cachelab.logs.tables.cells import CURRENCY_SIGN, is_true
from cachelab.logs.tables.counts import usage_counts
from cachelab.logs.tables.hints import remark_on_unmatched, unmatched_columns, with_plain_matches
from cachelab.logs.tables.names import INPUT_COUNTS, columns_meaning, is_label, is_loose, match_columns
from cachelab.logs.tables.sums import are_sums, without_running_totals
from cachelab.logs.tables.table import Table

_CLOCK = re.compile(r"\d\d?:\d\d(:[\d.,]+)?\s*[a-z.]*([+-][\d:]+)?", re.IGNORECASE)
_MIDNIGHT = " 00:00:00"
_DOLLARS = re.compile(r"usd?|(us ?)?(\$|dollars?)", re.IGNORECASE)
_MAIN_COUNTS = (INPUT_COUNTS, ("cache_read_tokens",), ("output_tokens",))


def matched_calls(table: Table) -> CallColumns:
    """Calls by the names of the columns. Rows that give a count under another name are matched on their own.

    In a log of two providers, the names of a row's counts tell whether its input includes cached tokens.
    """
    matched = match_columns(table.columns, table.file.options.columns)
    drop_other_rows(table, matched)
    for count in () if table.file.options.names_counts else _MAIN_COUNTS:
        names = [name for ours in count for name in columns_meaning(ours, table.columns)]
        if len(names) < 2 or not (unread := np.isnan(table.counts(names[0]))).any():
            continue
        if (apart := unread & np.any([~np.isnan(table.counts(name)) for name in names[1:]], axis=0)).any():
            rest = table.only(apart)
            # A cell such as "n/a" would keep the column.
            rest.columns.pop(names[0], None)
            calls = CallColumns.joined([matched_calls(part) for part in (table.only(~apart), rest) if len(part)])
            return calls.take(np.argsort(calls["line"], kind="stable"))
    matched = with_plain_matches(table, matched)
    remark_on_unmatched(table, matched)
    return table_calls(table, matched)


def drop_other_rows(table: Table, matched: Mapping[str, str]) -> None:
    """Drops totals, the runs that a tracer puts around calls, and rows with neither a model nor counts."""
    table.drop_totals(matched.get("model"), matched.get("input_tokens") or matched.get("uncached_tokens"))
    if not (is_unnamed := table.texts(matched.get("model")).where(lambda model: not model)).any():
        return
    has_counts = np.any([table.counts(matched.get(ours)) > 0 for ours in (*INPUT_COUNTS, "output_tokens")], axis=0)
    parents = table.texts(matched.get("parent_id"))[has_counts].toset() - {None}
    is_sum = table.texts(matched.get("request_id") if parents else None).where(parents.__contains__) & is_unnamed
    table.drop_rows(is_sum, "row that only sums the calls under it")
    table.drop_rows((is_unnamed & ~has_counts)[~is_sum], "row with no model and no token counts")


def table_calls(
    table: Table, matched: Mapping[str, str], labels: Iterable[str] | None = None, **known: Column
) -> CallColumns:
    """`matched` maps our names to the table's. `labels` default to every other column of names.

    `known` are columns that the format settles, by the names of `CallColumns`.
    """
    columns: dict[str, Any] = {"started_at": _times(table, matched)}
    logged_usd = _logged_dollars(table, matched)
    columns |= usage_counts(table, matched, logged_usd)
    columns |= {
        "line": table.lines,
        "file": Coded.constant(table.file.name, len(table)),
        "provider": table.texts(matched.get("provider")).map(provider_name),
        "first_token_at": columns["started_at"] + table.amounts(matched.get("ttft_seconds")),
        "logged_cost_usd": logged_usd,
        "requests": table.counts(matched.get("calls")),
        "extra_counts": _extra_counts(table, matched),
        "evidence": _evidence(table, matched),
    }
    named = _label_columns(table, matched) if labels is None else {n: n for n in labels if n in table.columns}
    if "price_context" not in known:
        sums = are_sums(table, matched, columns, named.values())
        columns["price_context"] = _price_contexts(table, matched, sums)
        if labels is None and any(sums.values):
            columns |= without_running_totals(table, matched, columns)
    columns |= known
    texts = {ours: matched.get(ours) for ours in ("model", "account", "request_id")}
    texts |= {LABEL + label: name for label, name in named.items()}

    def make(name: str) -> Column | None:
        return table.texts(texts[name]) if name in texts and name not in known else columns.get(name)

    calls = CallColumns(len(table), make, lambda: named)
    calls.ids_differ = table.is_known_to_differ(matched.get("request_id"))
    return calls


def _times(table: Table, matched: Mapping[str, str]) -> Floats:
    """A time may be spread over columns of its date, its clock or hour, and its zone."""

    def first(name: str | None) -> str:
        return table.first_text(name) if name in table.columns and name else ""

    def column(pattern: str) -> str | None:
        return next((name for name in table.columns if re.fullmatch(pattern, name)), None)

    name = matched.get("timestamp")
    clock, zone = column(r"(start_)?time(_utc|_of_day)?|hour"), column(r"time_?zone|tz")
    date = column(r".*date.*|day") if name == clock and _CLOCK.fullmatch(first(clock)) else name
    tz = UTC if "utc" in f"{name} {clock}" else table.file.options.tz
    parts = [date]
    if date and clock and date != clock and ":" not in first(date).removesuffix(_MIDNIGHT):
        if _CLOCK.fullmatch(first(clock)) or (clock == "hour" and first(clock).isdigit()):
            parts = [date, clock]
        elif ":" in first(clock):
            parts = [clock]
    if zone and re.search(r"(^|[ T])\d\d?:[\d:.]+$", first(parts[-1])):
        parts.append(zone)
    if len(parts) == 1 or not name:
        return table.times(parts[0] or name, tz)
    texts = combined(*map(table.texts, parts))
    table.columns = {key: cells for key, cells in table.columns.items() if key not in parts}
    table.columns[name] = texts.map(_joined_time)
    return table.times(name, tz)


def _joined_time(parts: tuple[str | None, ...]) -> str | None:
    date, rest = parts[0], " ".join(f"{part}:00" if part.isdigit() else part for part in parts[1:] if part)
    return date and f"{date.removesuffix(_MIDNIGHT) if _CLOCK.match(rest) else date} {rest}"


def _logged_dollars(table: Table, matched: Mapping[str, str]) -> Floats:
    """A cost in another currency is unknown, as it would otherwise stand in for a missing price."""
    name = matched.get("logged_cost_usd")
    if name and is_loose(name) and "logged_cost_usd" not in table.file.options.columns:
        filled = {}
        for each in columns_meaning("logged_cost_usd", table.columns):
            with suppress(InputError):
                filled[each] = np.count_nonzero(~np.isnan(table.amounts(each)))
        name = max(filled, key=filled.__getitem__, default=None)
    if not name or name not in table.columns or "usd" in name:
        return table.amounts(name)
    is_other = table.texts(matched.get("currency")).where(lambda unit: unit and not _DOLLARS.fullmatch(unit))
    is_other = is_other | bool(re.search(CURRENCY_SIGN, table.first_text(name)))
    if not is_other.any():
        return table.amounts(name)
    table.file.remarks.add(f"Where the column {name} is not in US dollars, it is left out.")
    return table.amounts(None) if is_other.all() else np.where(is_other, np.nan, table.amounts(name))


def _extra_counts(table: Table, matched: Mapping[str, str]) -> Coded | None:
    counts = {name: or_zero(table.counts(matched[name])) for name in EXTRA_COUNTS if name in matched}
    for medium in MEDIA:
        # In OpenAI's export, the input of a medium leaves out its cached part.
        if matched.get(read := f"cache_read_{medium}_tokens", "").startswith("input_cached"):
            counts[f"input_{medium}_tokens"] = counts.get(f"input_{medium}_tokens", 0) + counts[read]
    if not (used := {name: Coded.of_integers(each.astype(np.intp)) for name, each in counts.items() if each.any()}):
        return None
    return combined(*used.values()).map(
        lambda row: {n: count for n, count in zip(used, row, strict=True) if count} or None
    )


def _evidence(table: Table, matched: Mapping[str, str]) -> Coded:
    def evidence(row: tuple[str | None, str | None]) -> Evidence | None:
        is_partial = is_true(row[1])
        return Evidence(host=row[0], output_is_partial=is_partial) if row[0] or is_partial else None

    return combined(table.texts(matched.get("host")), table.texts(matched.get("output_is_partial"))).map(evidence)


def _label_columns(table: Table, matched: Mapping[str, str]) -> dict[str, str]:
    labels = {name.removeprefix("labels_"): name for name in unmatched_columns(table, matched) if is_label(name)}
    return labels | {ours: matched[ours] for ours in STANDARD_LABELS if ours in matched}


def _price_contexts(table: Table, matched: Mapping[str, str], aggregates: Coded) -> Coded:
    def context(row: tuple[str | None, ...]) -> dict[str, str] | None:
        aggregate, saved, tier, batch, speed, geo, region, window = row
        tier = "batch" if is_true(batch) else tier
        # A column of that name may also hold tokens a second.
        speed = speed if (speed or "").isalpha() else None
        return (price_context(tier, speed, geo, aggregate, region, window) or {}) | parse_context(saved) or None

    names = ("price_context", "service_tier", "batch", "speed", "inference_geo", "endpoint_region", "completion_window")
    return combined(aggregates, *(table.texts(matched.get(ours)) for ours in names)).map(context)
