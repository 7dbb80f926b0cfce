"""What `claude -p --output-format json` prints: a sum for each model, sub-agents and side calls included."""

from collections.abc import Iterator

from msgspec import Struct, field

from cachelab.core.call import Call
from cachelab.core.price_context import price_context
from cachelab.core.usage import Usage
from cachelab.logs.log_file import LogFile
from cachelab.logs.reader import Reader
from cachelab.logs.readers.claude_code.totals import ModelTotal
from cachelab.wire.replies import billed_calls
from cachelab.wire.shape import Json


class _Result(Struct, gc=False):
    session_id: str = ""
    uuid: str = ""
    # The main agent's last turn alone.
    usage: Json = {}
    totals: dict[str, ModelTotal] = field(default_factory=dict, name="modelUsage")
    # The versions that print this go on counting when a session is resumed. Earlier ones start again.
    result_index: int | None = None


def read(file: LogFile) -> Iterator[Call]:
    for result in file.records(_Result):
        turn = billed_calls(Call(), {"usage": result.usage})[0]
        counted_since = result.session_id if result.result_index is not None else result.uuid
        for model, total in result.totals.items():
            yield Call(
                model=model,
                labels={"conversation": result.session_id, "session": result.session_id},
                usage=total.usage(like=turn.usage or Usage()),
                extra_counts=total.searches(),
                logged_cost_usd=None if total.cost_basis == "unknown" else total.cost_usd,
                price_context=(turn.price_context or {}) | (price_context(aggregate="short") or {}),
                client="claude_code",
                request_id=counted_since and f"result:{counted_since}:{model}",
            )


READER = Reader(lambda file: file.has_keys("session_id", "modelUsage", "total_cost_usd"), read, priority=5)
