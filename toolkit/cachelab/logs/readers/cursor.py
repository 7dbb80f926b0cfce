"""Cursor's usage and billing exports (CSV), and its API's events. A row sums the calls of one request."""

import re
from collections.abc import Iterable
from operator import itemgetter, methodcaller
from typing import TYPE_CHECKING

from cachelab.core.call import Call
from cachelab.core.names import model_id, split_mode
from cachelab.logs.log_file import LogFile
from cachelab.logs.reader import Reader
from cachelab.logs.tables.cells import object_or_cell
from cachelab.logs.tables.csv_files import column_key
from cachelab.logs.tables.sources import has_table, read_table
from cachelab.wire.shape import object_in

if TYPE_CHECKING:
    from cachelab.logs.tables.table import Table

# The three input counts are separate. Each is named as in the usage exports, the API and the billing export.
_COUNTS = {
    "cache_write_tokens": ("input_w_cache_write", "tokenusage_cachewritetokens", "cache_write_text_tokens"),
    "uncached_tokens": ("input_w_o_cache_write", "tokenusage_inputtokens", "prompt_text_tokens"),
    "cache_read_tokens": ("cache_read", "tokenusage_cachereadtokens", "cached_prompt_text_tokens"),
    "output_tokens": ("output_tokens", "output", "tokenusage_outputtokens", "completion_text_tokens"),
}
_RENAMED = {"timestamp": "date", "event_time": "date", "useremail": "user", "maxmode": "max_mode", "usage_type": "kind"}
_CENTS = "tokenusage_totalcents"
# Cursor's router names the model that it chose, which sets the price: `Opus 5 (Auto Balanced)`, `premium:gpt-5`.
_ROUTED = re.compile(r"(.+?)\s*\(auto\b[^()]*\)|premium\s*[:(](.+?)\)?", re.IGNORECASE)
# Cursor serves these itself, and has a price of its own for each one's fast mode.
_OWN_GROK = re.compile(r"(?:cursor-|(?=grok-4[.-][5-9]\b))grok-(\d+(?:[.-]\d+)?)(?:.*(-fast))?.*")
_OPEN_MODEL_AND_EFFORT = re.compile(r"((?:glm|kimi|muse)-.*?)-(?:minimal|low|medium|(?:x|extra-)?high|max)")
_TEAM_FEE = "Cursor's team plans add $0.25 a million tokens to other makers' models, which list prices leave out."


def _fits(names: set[str]) -> bool:
    is_event = _CENTS in names or {"istokenbasedcall", "kind"} <= names
    is_billing = {"billing_item_id", "event_time", "usage"} <= names
    return "model" in names and (is_event or is_billing or {"input_w_cache_write", "input_w_o_cache_write"} <= names)


def read(file: LogFile) -> Iterable[Call]:
    from cachelab.core.columns import Coded
    from cachelab.logs.tables.calls import drop_other_rows, table_calls

    table = read_table(file, _fits)
    if is_billing := "billing_item_id" in table.columns:
        usages = table.cells("usage").map(lambda cell: _by_column_key(object_or_cell(cell)))
        table.columns |= {names[-1]: usages.map(methodcaller("get", names[-1])) for names in _COUNTS.values()}
    matched = {ours: next(filter(table.columns.__contains__, names), names[-1]) for ours, names in _COUNTS.items()}
    matched |= {"model": "model", "timestamp": "date", "logged_cost_usd": "cost"}
    matched |= {"request_id": "billing_item_id", "currency": "pricing_currency"} if is_billing else {}
    if "date" not in table.columns:
        _as_export(table, matched)
    drop_other_rows(table, matched)
    table.drop_rows(table.texts("kind").where(lambda kind: "charge" in (kind or "").lower()), "failed request")
    # Under a plan, the cost is a word such as "Included".
    table.columns["cost"] = table.texts("cost").map(lambda cost: cost if any(map(str.isdigit, cost or "")) else None)
    # One person's export of 2025 names its user "You".
    file.remarks.update([_TEAM_FEE] if set(table.texts("user").values) - {None, "You"} else ())
    served = table.texts("model").map(_served)
    return table_calls(
        table,
        matched,
        ("user", "kind", "max_mode", "product"),
        client=Coded.constant("cursor", len(table)),
        **{name: served.map(itemgetter(place)) for place, name in enumerate(("provider", "model", "price_context"))},
    )


def _as_export(table: "Table", matched: dict[str, str]) -> None:
    """The other forms leave out counts of 0. The API gives the model's cost in cents."""
    import numpy as np

    from cachelab.core.columns import Coded, or_none, or_zero

    counts = {matched[ours]: table.counts(matched[ours]) for ours in _COUNTS}
    unknown = np.where(np.isnan(list(counts.values())).all(axis=0), np.nan, 0)
    table.columns |= {name: Coded.of(or_none(or_zero(tokens) + unknown, int)) for name, tokens in counts.items()}
    # What a plan includes is charged at 0.
    charged = table.amounts("pricing_contracted")
    table.columns["cost"] = Coded.of(or_none(np.where(charged > 0, charged, table.amounts(_CENTS) / 100)))
    table.columns |= {ours: table.columns[theirs] for theirs, ours in _RENAMED.items() if theirs in table.columns}


def _by_column_key(usage: object) -> dict[str, object]:
    return {column_key(name): count for name, count in object_in(usage).items()}


def _served(name: str | None) -> tuple[str | None, str | None, dict[str, str] | None]:
    """The provider, model and price context. Without a provider, a model takes its maker's price."""
    name = model_id(routed[1] or routed[2]) if (routed := _ROUTED.fullmatch(name or "")) else name or ""
    name = re.sub(r"^codex-([\d.]+)", r"gpt-\1-codex", name)
    provider = None
    if grok := _OWN_GROK.fullmatch(name):
        provider, name = "cursor", f"grok-{grok[1].replace('-', '.')}{grok[2] or ''}"
    elif name.lower() in ("auto", "default"):
        provider, name = "cursor", "auto"
    elif with_effort := _OPEN_MODEL_AND_EFFORT.fullmatch(name):
        name = with_effort[1]
    return provider, *split_mode(name, is_sum=True)


READER = Reader(lambda file: has_table(file, _fits), read, priority=5, gives_columns=True)
