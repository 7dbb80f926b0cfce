"""A table's token counts as `Usage` has them: input with its cached tokens, and output with its thinking."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from cachelab.core.columns import Floats, or_zero
from cachelab.core.errors import InputError, option
from cachelab.logs.cached_twice import stays_just_under
from cachelab.logs.tables.names import CACHE_COUNTS, columns_meaning, hidden_cache_count, names_leave_cache_out
from cachelab.logs.tables.table import Table


def usage_counts(table: Table, matched: Mapping[str, str]) -> dict[str, Floats]:
    def counts(ours: str) -> Floats:
        return table.counts(matched.get(ours))

    _refuse_unread_cache(table, matched)
    reads, outputs = counts("cache_read_tokens"), counts("output_tokens")
    writes, short, long = (_written(table, matched, ours) for ours in CACHE_COUNTS[1:])
    if "cache_write_short_tokens" in matched or "cache_write_long_tokens" in matched:
        # LangChain sets its count of all writes to 0 where it splits them.
        writes = np.where(writes > 0, writes, np.fmax(writes, _sums(short, long)))
    cached, totals = or_zero(reads) + or_zero(writes), counts("total_tokens")
    if "input_tokens" in matched:
        inputs = counts("input_tokens")
        inputs = inputs + cached * _cache_is_apart(table, matched, inputs, cached, totals - outputs)
    else:
        inputs = counts("uncached_tokens") + cached
    if "thinking_tokens" in matched:
        # Gemini and xAI count thinking outside the output, which a total shows.
        thinking = counts("thinking_tokens")
        is_apart = ("candidates" in matched.get("output_tokens", "")) | (totals == inputs + outputs + thinking)
        outputs = np.where(is_apart, _sums(outputs, thinking), outputs)
    # Some totals leave out cached tokens, or thinking. A larger one has tokens that no column accounts for.
    if (unaccounted := totals > inputs + or_zero(outputs)).any() and "output_tokens" in matched:
        table.file.remarks.add(
            f"In {unaccounted.sum():,} of {len(table):,} rows, {matched['total_tokens']} is more than input plus "
            "output. The other tokens are not billed: if they are cached or thinking tokens, map their column with "
            f"{option('columns')}."
        )
    if (too_long := long > or_zero(writes)).any():
        raise table.error_at(
            too_long, "more tokens are written to the long-lived cache than in all", "Correct the row."
        )
    return {
        "input_tokens": inputs,
        "cache_read_tokens": reads,
        "cache_write_tokens": writes,
        "cache_write_long_tokens": np.where(writes == 0, 0, long),
        "output_tokens": outputs,
    }


def _written(table: Table, matched: Mapping[str, str], ours: str) -> Floats:
    """Each provider may have a column of its own, as for writes of 1 h and of 12 h. The first with tokens counts."""
    tokens = table.counts(matched.get(ours))
    for name in columns_meaning(ours, table.columns) if ours in matched.keys() - table.file.options.columns else ():
        if name not in matched.values() and "total" not in name:
            tokens = np.where(tokens > 0, tokens, np.fmax(tokens, table.counts(name)))
    return tokens


def _sums(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(second), first, or_zero(first) + second)


def _refuse_unread_cache(table: Table, matched: Mapping[str, str]) -> None:
    """A bill without the table's cached tokens could be several times too high or too low."""
    for name in sorted(table.columns.keys() - matched.values()):
        if (ours := hidden_cache_count(name)) in CACHE_COUNTS[:2] and ours not in matched:
            has_tokens = np.zeros(0, dtype=bool)
            with suppress(InputError):
                has_tokens = table.counts(name) > 0
            if has_tokens.any():
                remedy = f"If they were billed, give {option('columns', {ours: name})}. If not, rename the column."
                raise table.error_at(has_tokens, f"the column {name} seems to count cached tokens", remedy)


def _cache_is_apart(
    table: Table, matched: Mapping[str, str], inputs: Floats, cached: Floats, prompts: Floats
) -> NDArray[np.bool_] | bool:
    """The rows whose input leaves out cached tokens. Another count tells, or the names, or else most rows agree."""
    name, over = matched["input_tokens"], cached > inputs
    with_cache = (cached > 0) & (inputs >= 0)
    if not with_cache.any() or (inputs == table.counts(matched.get("uncached_tokens")) + cached)[with_cache].all():
        return False
    if "total_tokens" in matched and (prompts == inputs + cached)[with_cache].all():
        return True
    is_named_so = names_leave_cache_out(matched) and "input_tokens" not in table.file.options.columns
    if not (is_named_so or over.any()):
        return False
    # A log of several providers often keeps each one's own count, and only Claude's leaves out cached tokens.
    is_claude = table.texts(matched.get("model")).where(lambda model: "claude" in (model or "").lower())

    def says_apart(rows: NDArray[np.bool_]) -> bool:
        if is_named_so:
            return not stays_just_under(cached[rows], inputs[rows])
        return bool(over[rows].sum() * 2 > rows.sum())

    claude_apart, others = says_apart(with_cache & is_claude), with_cache & ~is_claude
    all_apart = others.any() and (says_apart(others) or (claude_apart and over[others].any()))
    apart: NDArray[np.bool_] = all_apart | (is_claude & claude_apart)
    if (doubtful := over & ~apart).any():
        remedy = f"if {name} leaves out cached tokens, give {option('columns', {'uncached_tokens': name})}."
        raise table.error_at(doubtful, "more tokens are cached than were sent", f"Correct the row or, {remedy}")
    if not apart[with_cache].any():
        table.file.remarks.add(f"The column {name} is read as including cached tokens, which stay just under it.")
    elif not apart[with_cache].all():
        table.file.remarks.add(f"The column {name} is read as leaving out cached tokens for Claude alone.")
    elif not is_named_so:
        table.file.remarks.add(f"The column {name} is read as leaving out cached tokens, which often exceed it.")
    elif not over.any():
        table.file.remarks.add(
            f"The column {name} is read as leaving out cached tokens, as Anthropic's does. "
            f"If it includes them, give {option('columns', {'input_tokens': name})}."
        )
    return apart
