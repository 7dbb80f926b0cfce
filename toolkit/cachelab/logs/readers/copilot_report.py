"""GitHub's AI usage report for Copilot (CSV). A row sums a user's day with one model, and its counts are separate."""

from collections.abc import Iterable
from datetime import UTC
from operator import itemgetter

from cachelab.core.call import Call
from cachelab.core.names import model_id, split_mode
from cachelab.logs.log_file import LogFile
from cachelab.logs.reader import Reader
from cachelab.logs.tables.sources import has_table, read_table

# `gross_amount` is the charge before a plan's included credits are taken off.
_COLUMNS = {
    "model": "model",
    "uncached_tokens": "input",
    "cache_read_tokens": "cache_read",
    "cache_write_tokens": "cache_write",
    "output_tokens": "output",
    "logged_cost_usd": "gross_amount",
}
_LABELS = ("username", "organization", "repository", "cost_center_name", "sku")
_CHOSEN_BY_COPILOT = "auto:"
_DISCOUNT = "Copilot takes 10% off where it chose the model itself (Auto), which list prices leave out."


def _fits(names: set[str]) -> bool:
    return {"date", "sku", *_COLUMNS.values()} <= names


def read(file: LogFile) -> Iterable[Call]:
    from cachelab.core.columns import Coded
    from cachelab.logs.tables.calls import drop_other_rows, table_calls

    table = read_table(file, _fits)
    drop_other_rows(table, _COLUMNS)
    names = table.texts("model").map(lambda name: (name or "").lower())
    file.remarks.update([_DISCOUNT] if any(name.startswith(_CHOSEN_BY_COPILOT) for name in names.values) else ())
    served = names.map(lambda name: split_mode(_model(name), is_sum=True))
    return table_calls(
        table,
        _COLUMNS,
        _LABELS,
        started_at=table.times("date", UTC),
        provider=Coded.constant("github-copilot", len(table)),
        model=served.map(itemgetter(0)),
        price_context=served.map(itemgetter(1)),
    )


def _model(name: str) -> str:
    """The report writes `Auto: Claude Haiku 4.5` and `Claude Opus 4.6 (fast mode)`."""
    return model_id(name.removeprefix(_CHOSEN_BY_COPILOT).replace("(fast mode)", "fast"))


READER = Reader(lambda file: has_table(file, _fits), read, priority=5, gives_columns=True)
