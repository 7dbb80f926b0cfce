"""The cost exports of Anthropic, OpenAI and DeepSeek, which are easily downloaded in place of their usage exports."""

from cachelab.core.call import Call
from cachelab.logs.log_file import LogFile
from cachelab.logs.reader import Reader
from cachelab.logs.tables.sources import has_table

_COLUMNS = (
    {"usage_date_utc", "token_type", "cost_usd"},
    {"start_time", "amount_value", "amount_currency"},
    {"model", "wallet_type", "cost"},
)


def _fits(names: set[str]) -> bool:
    return any(columns <= names for columns in _COLUMNS)


def read(file: LogFile) -> list[Call]:
    file.skip("file of a provider's costs", stray=True)
    file.remarks.add("A provider's export of costs has no cache counts. cachelab reads its export of usage.")
    return []


READER = Reader(lambda file: has_table(file, _fits), read, priority=5)
