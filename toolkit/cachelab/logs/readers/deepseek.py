"""The usage export of DeepSeek's platform (`amount-*.csv`): a row for each day, model, key and kind of token.

Its prices are in the account's currency, which it does not name. So they only show which tokens had the peak price.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC
from operator import itemgetter

from cachelab.core.call import Call
from cachelab.core.errors import option
from cachelab.core.usage import usage_from_uncached
from cachelab.logs.log_file import LogFile
from cachelab.logs.naming import labels_of
from cachelab.logs.reader import Reader
from cachelab.logs.tables.sources import has_table, read_table

_MISSES, _HITS, _OUTPUT = _TOKENS = ("input_cache_miss_tokens", "input_cache_hit_tokens", "output_tokens")
_REQUESTS = "request_count"
# A model, a kind of token and its price.
_Price = tuple[str, str, float]


def _fits(names: set[str]) -> bool:
    return {"model", "api_key_name", "type", "price", "amount"} <= names


def read(file: LogFile) -> Iterator[Call]:
    from cachelab.core.columns import or_none

    table = read_table(file, _fits)
    table.drop_totals("model")
    table.drop_rows(table.texts("type").where(lambda kind: kind not in (*_TOKENS, _REQUESTS)), "row of another charge")
    times = or_none(table.times("utc_date" if "utc_date" in table.columns else "start_time_iso", UTC))
    if file.options.tz is UTC and any(at and at % 3600 == 0 and at % 86400 for at in times[:1]):
        file.remarks.add(f"The export's days are not UTC's. To group by them, give their zone as {option('tz')}.")
    models, keys, kinds = (table.texts(name).tolist() for name in ("model", "api_key_name", "type"))
    prices = list(zip(models, kinds, table.amounts("price").tolist(), strict=True))
    hours, amounts = _hours_by_price(set(prices)), or_none(table.counts("amount"), int)
    rows_by_period: defaultdict[tuple[float, str, str], list[int]] = defaultdict(list)
    for row, period in enumerate(zip(times, models, keys, strict=True)):
        rows_by_period[period].append(row)
    for (at, model, key), rows in rows_by_period.items():
        parts: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        for row in rows:
            parts[hours.get(prices[row])][kinds[row]] += amounts[row] or 0
        # The export does not say how many of the requests came at peak hours, so the first part has them all.
        requests = parts[None].pop(_REQUESTS, None)
        for when, tokens in filter(itemgetter(1), parts.items()):
            yield Call(
                model=model,
                provider="deepseek",
                started_at=at,
                labels=labels_of(api_key_name=key),
                usage=usage_from_uncached(tokens[_MISSES], tokens[_HITS], 0, 0, tokens[_OUTPUT]),
                requests=requests,
                price_context={"aggregate": "short"} | ({"hours": when} if when else {}),
                line=int(table.lines[rows[0]]),
            )
            requests = 0


def _hours_by_price(prices: set[_Price]) -> dict[_Price, str]:
    """Known where the file has another price for that kind of token, which is either twice or half as high."""
    hours = {}
    for model, kind, price in prices:
        has_half, has_double = ((model, kind, price * multiple) in prices for multiple in (0.5, 2))
        if has_half != has_double:
            hours[model, kind, price] = "peak" if has_half else "off_peak"
    return hours


READER = Reader(lambda file: has_table(file, _fits), read, priority=5)
