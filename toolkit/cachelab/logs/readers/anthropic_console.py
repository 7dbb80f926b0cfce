"""The token export of the Anthropic console. A row is a day's or an hour's sum, not a call."""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

from cachelab.core.call import Call
from cachelab.core.price_context import price_context
from cachelab.logs.log_file import LogFile
from cachelab.logs.reader import Reader
from cachelab.logs.tables.names import match_columns
from cachelab.logs.tables.sources import has_table, read_table

_PRICED_BY = ("usage_type", "context_window", "speed", "inference_geo")
# The console writes "≤ 200k" and "> 200k", and its API "0-200k" and "200k-1M".
_LONG_CONTEXT = re.compile(r">|200k\s*[-+\u2013]|1m", re.IGNORECASE)


def _fits(names: set[str]) -> bool:
    return {"usage_date_utc", "model_version", "usage_input_tokens_no_cache"} <= names


def read(file: LogFile) -> Iterable[Call]:
    from cachelab.core.columns import Coded, combined
    from cachelab.logs.tables.calls import drop_other_rows, table_calls

    table = read_table(file, _fits)
    matched = match_columns(table.columns, {})
    drop_other_rows(table, matched)
    if "context_window" not in table.columns:
        file.remarks.add("The console export has no context_window, so it is all priced as short context.")
    contexts = combined(*map(table.texts, _PRICED_BY)).map(lambda row: _price_context(*row))
    calls = table_calls(
        table, matched, ("api_key", "workspace"), provider=Coded.constant("anthropic", len(table)),
        account=table.texts("workspace"), price_context=contexts,
    )  # fmt: skip
    is_hourly = bool((calls["started_at"] % 86400 > 0).any())
    seen: Counter[str] = Counter()
    for call in calls:
        if call.usage is None:
            file.line = call.line
            file.skip("row with no token counts")
            continue
        # Exports of overlapping periods repeat rows, but two keys of one name make equal rows within an export.
        row = (call.started_at, call.model, call.labels.get("api_key"), call.account, call.price_context)
        identity = (*row, "hour") if is_hourly else row
        seen[repr(identity)] += 1
        call.request_id = f"console:{sha256(repr((identity, seen[repr(identity)])).encode()).hexdigest()[:24]}"
        yield call


def _price_context(tier: str | None, window: str | None, speed: str | None, geo: str | None) -> dict[str, str] | None:
    return price_context(tier, speed, geo, "long" if _LONG_CONTEXT.search(window or "") else "short")


READER = Reader(lambda file: has_table(file, _fits), read, priority=5)
