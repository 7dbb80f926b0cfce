"""What a session used beyond its logged calls, from the totals that Claude Code writes when the session ends.

Titles, side questions and suggestions get no line in a transcript, and some lines have only a placeholder for the
output. Each doubt is settled downwards, so that no token is billed twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from operator import sub
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from cachelab.core.call import UNLOGGED_AGENT, Call
from cachelab.core.names import CLIENT_SUFFIX
from cachelab.core.price_context import price_context
from cachelab.core.usage import Count, Usage, usage_from_uncached
from cachelab.logs.decoding import decode
from cachelab.logs.readers.claude_code.lines import Line
from cachelab.logs.repeats import without_repeats

# How the id begins of a row that has the main agent's usage alone.
_PRINTED = "printed:"


class ModelTotal(Struct, gc=False, rename="camel"):
    input_tokens: Count = 0
    cache_read_input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    long_write_tokens: Count | None = field(default=None, name="cacheCreationEphemeral1hInputTokens")
    output_tokens: Count = 0
    web_search_requests: Count = 0
    cost_usd: float | None = field(default=None, name="costUSD")
    # "unknown" where the cost is a guess.
    cost_basis: str | None = None

    def usage(self, like: Usage | None = None) -> Usage:
        """Earlier versions do not split their totals by lifetime, so the split of `like` stands in."""
        reads, writes, long_writes = (
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
            self.long_write_tokens,
        )
        if long_writes is None and like and like.cache_write_tokens and like.cache_write_long_tokens is not None:
            long_writes = round(writes * like.cache_write_long_tokens / like.cache_write_tokens)
        return usage_from_uncached(self.input_tokens, reads, writes, long_writes, self.output_tokens)

    def searches(self) -> dict[str, int] | None:
        return {"web_searches": self.web_search_requests} if self.web_search_requests else None


class _Sums(NamedTuple):
    uncached: int = 0
    reads: int = 0
    writes: int = 0
    long_writes: int = 0
    output: int = 0
    searches: int = 0


def total_rows(line: Line, like: Call) -> Iterator[Call]:
    """A row for each model, which stands for no counted call. `settle` takes the logged calls out of it."""
    for model, total in (decode(bytes(line.model_usage), dict[str, ModelTotal] | None) or {}).items():
        # A fork goes on from its parent's totals, and keeps their start.
        row = _as_total(like, total.usage(), f"totals:{line.start_time}")
        yield replace(row, model=model, extra_counts=total.searches())


def turn_row(usage: Usage, like: Call) -> Call:
    """From a printed result. Its totals by model are not used: they may hold those of a parent that it never names."""
    return _as_total(like, usage, _PRINTED + like.labels["session"])


def _as_total(like: Call, usage: Usage, request_id: str) -> Call:
    labels = like.labels | {"agent": UNLOGGED_AGENT}
    return replace(like, labels=labels, usage=usage, requests=0, request_id=request_id)


def _is_total(call: Call) -> bool:
    """What remains of a total is a sum too, and stays as it is when a saved log is read again."""
    return call.requests == 0 and call.client == "claude_code" and not call.is_aggregate


def settle(calls: list[Call]) -> list[Call]:
    """The logged calls, and what remains of the totals without them. Telemetry has calls that transcripts lack."""
    if not (totals := list(filter(_is_total, calls))):
        return calls
    logged = [call for call in calls if not _is_total(call)]
    by_session: defaultdict[str, list[Call]] = defaultdict(list)
    sessions_in: defaultdict[str | None, set[str]] = defaultdict(set)
    for call in logged:
        if call.client == "claude_code" and not call.is_aggregate and (session := call.labels.get("session")):
            by_session[session].append(call)
            sessions_in[call.file].add(session)
    remainders: list[Call] = []
    for states in _families(totals):
        sessions = {name for first, *_ in states for name in (first.labels["session"], *sessions_in[first.file])}
        largest = max(states, key=lambda rows: sum(_sums(rows)))
        own = (call for name in sorted(sessions) for call in by_session[name])
        covered = [call for call in own if call.labels.get("agent") == "main" or not _is_printed(largest[0])]
        remainders += _remainders(largest, covered)
    return logged + remainders


def _is_printed(total: Call) -> bool:
    return str(total.request_id).startswith(_PRINTED)


def _families(totals: list[Call]) -> Iterator[list[list[Call]]]:
    """For each session with its forks, every state of its totals that was written."""
    starts: dict[str, str | None] = {}
    families: defaultdict[str | None, defaultdict[object, list[Call]]] = defaultdict(lambda: defaultdict(list))
    for total in sorted(totals, key=_is_printed):
        start = starts.setdefault(total.labels["session"], total.request_id)
        families[start][total.file, total.line].append(total)
    return (list(states.values()) for states in families.values())


def _remainders(state: list[Call], logged: list[Call]) -> Iterator[Call]:
    by_model: defaultdict[str, list[Call]] = defaultdict(list)
    for total in state:
        by_model[CLIENT_SUFFIX.sub("", str(total.model))].append(total)
    # A host's id holds the name that replies give. A gateway's alias may not, and then nothing can be subtracted.
    if not logged or not all(any(str(name) in model for model in by_model) for name in {c.model for c in logged}):
        return
    last_at = max((call.started_at for call in logged if call.started_at), default=None)
    for model, totals in by_model.items():
        own = [call for call in logged if (call.model == model if call.model in by_model else str(call.model) in model)]
        left = _Sums(*map(sub, _sums(totals), _sums(without_repeats(own))))
        uncached, reads, writes, long_writes, output, searches = (max(0, count) for count in left)
        # Totals that are behind the transcript, as in a session that was resumed, settle no placeholder.
        for call in own if min(left.uncached, left.reads, left.writes) >= 0 else ():
            if call.evidence and call.evidence.output_is_partial:
                call.evidence = replace(call.evidence, output_is_partial=False)
        if uncached or reads or writes or output or searches:
            total = totals[0]
            if total.usage and total.usage.cache_write_long_tokens is None:
                # Earlier versions do not split their totals by lifetime, so the logged calls' split stands in.
                known = _sums(logged)
                long_writes = round(writes * known.long_writes / (known.writes or 1))
            yield replace(
                total,
                model=own[-1].model if own else model,
                provider=logged[-1].provider,
                labels=logged[0].labels | total.labels,
                started_at=last_at,
                usage=usage_from_uncached(uncached, reads, writes, min(writes, long_writes), output),
                extra_counts={"web_searches": searches} if searches else None,
                price_context=price_context(aggregate="short"),
                request_id=f"{total.request_id}:{total.labels['session']}:{model}",
            )


def _sums(calls: Iterable[Call]) -> _Sums:
    rows: list[tuple[int, ...]] = [_Sums()]
    for call in calls:
        usage, searches = call.usage or Usage(), (call.extra_counts or {}).get("web_searches", 0)
        reads, writes = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
        uncached = (usage.input_tokens or 0) - reads - writes
        rows.append((uncached, reads, writes, usage.cache_write_long_tokens or 0, usage.output_tokens or 0, searches))
    return _Sums(*map(sum, zip(*rows, strict=True)))
