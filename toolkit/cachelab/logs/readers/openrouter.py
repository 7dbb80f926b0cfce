"""OpenRouter's activity, by call or by day. It has what was charged, and input includes cached tokens."""

from collections.abc import Iterable
from datetime import UTC

from cachelab.core.call import Call
from cachelab.logs.log_file import LogFile
from cachelab.logs.reader import Reader
from cachelab.logs.tables.names import match_columns
from cachelab.logs.tables.sources import has_table, read_table

_LABELS = ("provider_name", "variant", "user", "app_name", "api_key_name")


def _fits(names: set[str]) -> bool:
    is_by_day = {"endpoint_id", "usage", "requests", "prompt_tokens"} <= names
    return "model_permaslug" in names and (is_by_day or {"generation_id", "tokens_prompt"} <= names)


def read(file: LogFile) -> Iterable[Call]:
    from cachelab.core.columns import Coded, or_zero
    from cachelab.logs.tables.calls import drop_other_rows, table_calls

    table = read_table(file, _fits)
    matched = match_columns(table.columns, {}) | {"host": "provider_name"}
    drop_other_rows(table, matched)
    time, charge = ("created_at", "cost_total") if "generation_id" in table.columns else ("date", "usage")
    return table_calls(
        table,
        matched,
        _LABELS,
        provider=Coded.constant("openrouter", len(table)),
        started_at=table.times(time, UTC),
        # With the user's own key, the host charges for the call and OpenRouter only a fee.
        logged_cost_usd=table.amounts(charge) + or_zero(table.amounts("byok_usage_inference")),
    )


READER = Reader(lambda file: has_table(file, _fits), read, priority=5, gives_columns=True)
