"""Rows that are sums of calls, which would otherwise pay the price of a long prompt, and rows of running totals."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from cachelab.core.call_columns import COUNTS
from cachelab.core.columns import Coded, Floats, combined
from cachelab.core.units import QUARTER_HOUR_SECONDS
from cachelab.logs.tables.table import Table

_LARGEST_PROMPT_TOKENS = 2**21
# With a larger share of rows that no call could be, the other rows are sums too.
_MOST_STRAY_SUMS = 0.05
_LONG_PROMPT_TOKENS = 200_000
# Separate sums would rise in every count this often only by a rare chance. A total may start again after a restart.
_LEAST_RISES, _LEAST_SHARE_OF_RISES = 4, 0.9
_NAMES_A_DAY = re.compile(r"(.*_)?(date|day)(_utc)?")


def are_sums(table: Table, matched: Mapping[str, str], columns: Mapping[str, Floats], labels: Iterable[str]) -> Coded:
    """The value "short" for a sum, as in its price context, and None for a call."""
    tokens, times = columns["input_tokens"], columns["started_at"]
    too_large = tokens > _LARGEST_PROMPT_TOKENS
    sums = (columns["requests"] > 1) | too_large | (too_large.sum() > _MOST_STRAY_SUMS * len(table))
    # Without a long row, sums and calls cost the same.
    if (tokens > _LONG_PROMPT_TOKENS).any() and not _has_clock(times):
        is_open = _are_days(times) and not matched.keys() & {"calls", "request_id", "price_context"}
        if too_large.any() or (is_open and _has_one_row_a_day(table, matched, times, labels)):
            sums[:] = True
        elif is_open and not (times % 86400 > 0).any():
            table.file.remarks.add(
                f"A row with over {_LONG_PROMPT_TOKENS:,} input tokens is priced as one long prompt, which costs more "
                "on some models. If rows are sums of calls, add a column `calls` that says how many."
            )
    return Coded(sums.astype(np.intp), [None, "short"]) if sums.any() else Coded.constant(None, len(sums))


def without_running_totals(
    table: Table, matched: Mapping[str, str], columns: Mapping[str, Floats]
) -> dict[str, Floats]:
    """For a table of sums in which each row has its session's total so far: what each row adds. Else nothing."""
    if "conversation" not in matched:
        return {}
    sessions = table.texts(matched["conversation"]).distinct()
    order = np.lexsort((columns["started_at"], sessions.codes))
    goes_on = (np.diff(sessions.codes[order]) == 0) & sessions.where(bool)[order[1:]]
    earlier, later = order[:-1][goes_on], order[1:][goes_on]
    steps = {name: columns[name][later] - columns[name][earlier] for name in (*COUNTS, "requests", "logged_cost_usd")}
    rises = ~np.any([steps[name] < 0 for name in COUNTS], axis=0) & ~(steps["requests"] <= 0)
    if (rises & (steps["output_tokens"] > 0)).sum() < _LEAST_RISES or rises.mean() < _LEAST_SHARE_OF_RISES:
        return {}
    table.file.remarks.add("Each row is read as its session's total so far, as all its counts rise within a session.")
    added = {name: columns[name].copy() for name in steps}
    for name, step in steps.items():
        added[name][later[rises]] = step[rises]
    return added


def _has_clock(times: Floats) -> bool:
    """The first rows nearly always tell, which spares a large table the remainder of every time."""
    return any((some % QUARTER_HOUR_SECONDS > 0).any() for some in (times[:100], times))


def _are_days(times: Floats) -> bool:
    """A change of the clocks takes an hour off one day."""
    return not (np.diff(np.unique(times)) < 23 * 3600).any()


def _has_one_row_a_day(table: Table, matched: Mapping[str, str], times: Floats, labels: Iterable[str]) -> bool:
    """For each model and label, on several days. A list of calls would have two alike on some day."""
    name = matched.get("timestamp", "")
    if not _NAMES_A_DAY.fullmatch(name) or not np.fmin.reduce(times) < np.fmax.reduce(times):
        return False
    others = (matched.get(ours) for ours in ("model", "provider", "account", "service_tier", "batch"))
    rows = combined(*(table.texts(column) for column in (name, *others, *labels)))
    return len(set(rows.values)) == len(table)
