"""Sessions of the pi coding agent (`~/.pi/agent/sessions`). Input leaves out cached tokens."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from msgspec import Struct, field

from cachelab.core.call import Call
from cachelab.core.evidence import Event
from cachelab.core.names import provider_name
from cachelab.core.usage import Count, usage_from_uncached
from cachelab.logs.happenings import Happenings
from cachelab.logs.log_file import LogFile
from cachelab.logs.naming import project_label
from cachelab.logs.reader import Reader

_APIS = {
    "anthropic-messages": "messages",
    "openai-completions": "chat.completions",
    "openai-responses": "responses",
    "openai-codex-responses": "responses",
    "google-generative-ai": "generateContent",
    "bedrock-converse-stream": "converse",
}
# By the type of a line, or by the reason for which a reply stopped.
_EVENTS: dict[str | None, Event] = {
    "compaction": "compaction",
    "branch_summary": "rewind",
    "context_edit": "pruning",
    "aborted": "interrupt",
    "error": "retry",
}

# How the conversation ends of the usage that a tool reports.
_TOOL = "tool"


class _Cost(Struct, gc=False):
    total: float | None = None


class _Counts(Struct, gc=False, rename="camel"):
    input: Count | None = None
    output: Count | None = None
    cache_read: Count | None = None
    cache_write: Count | None = None
    cache_write_long: Count | None = field(default=None, name="cacheWrite1h")
    cost: _Cost | None = None


class _Message(Struct, gc=False, rename="camel"):
    role: str | None = None
    api: str | None = None
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    # The model that a router chose.
    response_model: str | None = None
    usage: _Counts | None = None
    stop_reason: str | None = None
    # When the request went out. The line's own time is when the response had ended.
    timestamp: float | None = None
    # What a system message changes.
    tools_added: list[object] | None = None
    tools_removed: list[object] | None = None


class _Line(Struct, gc=False, rename="camel"):
    type: str | None = None
    id: str | None = None
    parent_id: str | None = None
    thinking_level: str | None = None
    cwd: str | None = None
    timestamp: str | float | None = None
    message: _Message | None = None
    # Of a summary or, on a line of the type `usage`, of a call such as a keep-alive.
    usage: _Counts | None = None
    kind: str | None = None
    provider: str | None = None
    model: str | None = None
    # Of a change of model.
    model_id: str | None = None


def recognises(file: LogFile) -> bool:
    return any(
        (record.get("type") == "session" and "cwd" in record)
        or (record.get("type") == "message" and "timestamp" in record and isinstance(record.get("message"), dict))
        for record in file.sample
    )


def read(file: LogFile) -> Iterator[Call]:
    labels, happenings = {"conversation": file.path.stem}, Happenings()
    effort = last_id = None
    current = _Message()
    for line in file.records(_Line):
        if line.type == "session":
            labels = {"conversation": line.id or file.path.stem, **project_label(line.cwd)}
        # The entries form a tree, and one that does not follow the last goes back to an earlier point.
        if line.parent_id and line.parent_id != last_id:
            happenings.add("rewind")
        effort, last_id, message = line.thinking_level or effort, line.id, line.message
        if line.model_id:
            current = _Message(provider=line.provider, model=line.model_id)
        elif message and message.model:
            current = message
        if call := _side_call(file, line, current, labels):
            if line.kind == "cache_warm":
                happenings.refreshed_at = call.started_at
            yield call
        if message and message.role != "assistant":
            _take_input(message, happenings)
        elif message and (call := _call(file, line, message, labels)):
            call.evidence = happenings.evidence(effort, output_is_partial=message.stop_reason in ("aborted", "error"))
            yield call
        if event := _EVENTS.get(message.stop_reason if message else line.type):
            happenings.add(event)


def _take_input(message: _Message, happenings: Happenings) -> None:
    if message.role != "system":
        happenings.take_input("tool" if message.role == "toolResult" else "user")
    elif message.tools_added or message.tools_removed:
        happenings.add("tool_list")


def _side_call(file: LogFile, line: _Line, current: _Message, labels: dict[str, str]) -> Call | None:
    """A summary, a keep-alive or a tool's own call, which is billed but is no turn of the conversation."""
    if line.message and line.message.role == "toolResult" and line.message.usage:
        # The tool's model is not logged, so its logged cost is the only price.
        kind, message = _TOOL, _Message(usage=line.message.usage)
    elif line.usage:
        served = line if line.model else current
        kind = line.kind or line.type or "usage"
        message = _Message(provider=served.provider, model=served.model, usage=line.usage)
    else:
        return None
    if call := _call(file, line, message, labels | {"conversation": f"{labels['conversation']}/{kind}"}):
        call.request_id = call.request_id and f"{call.request_id}:{line.id}"
    return call


def _call(file: LogFile, line: _Line, message: _Message, labels: dict[str, str]) -> Call | None:
    if (counts := message.usage) is None:
        return None
    usage = usage_from_uncached(
        counts.input, counts.cache_read, counts.cache_write, counts.cache_write_long, counts.output
    )
    if not (usage.input_tokens or usage.output_tokens):
        if message.provider == "openclaw":
            file.skip("message made by the client, not by a model")
        else:
            file.skip("call logged with no tokens" if message.stop_reason in ("stop", "toolUse") else "failed call")
        return None
    # A router's price is listed as negative.
    cost = counts.cost.total if counts.cost else None
    is_routed = str(message.model).startswith("openrouter/") or message.model == "auto"
    started_at = file.time(message.timestamp or line.timestamp)
    return Call(
        model=(message.response_model if is_routed else None) or message.model,
        provider=provider_name(message.provider),
        api=_APIS.get(message.api or ""),
        started_at=started_at,
        ended_at=file.time(line.timestamp),
        labels=labels,
        usage=usage,
        logged_cost_usd=None if cost and cost < 0 else cost,
        client="pi",
        # A branch copies its parent's lines as they were, times and all.
        request_id=message.response_id or (f"pi:{started_at}:{line.timestamp}" if started_at else None),
    )


def join(calls: list[Call]) -> list[Call]:
    """Drops a tool's sum of the sub-agents that it ran, where their own sessions are in the log.

    Those lie in a folder that is named like the parent's file.
    """
    if not (sums := [call for call in calls if call.labels["conversation"].endswith(f"/{_TOOL}")]):
        return calls
    by_file: defaultdict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_file[str(call.file)].append(call)
    below: defaultdict[PurePath, list[Call]] = defaultdict(list)
    for name, own in by_file.items():
        for folder in PurePath(name).parents:
            below[folder] += own
    unclaimed: dict[str, int] = {}
    repeated: set[object] = set()
    # A fork's copies of its parent's sums come last, as its own folder does not hold their sub-agents.
    copies = Counter(call.request_id for call in sums)
    for call in sorted(sums, key=lambda call: copies[call.request_id] > 1):
        if (name := str(call.file)) not in unclaimed:
            # A sub-agent may be a fork, which begins with a copy of its parent.
            copied = {each.request_id for each in by_file[name]} - {None}
            children = below[PurePath(re.sub(r"\.jsonl(\.\w+)?$", "", name))]
            unclaimed[name] = sum(_tokens(each) for each in children if each.request_id not in copied)
        if _tokens(call) <= unclaimed[name]:
            unclaimed[name] -= _tokens(call)
            repeated.add(call.request_id or id(call))
    return [call for call in calls if (call.request_id or id(call)) not in repeated]


def _tokens(call: Call) -> int:
    return (call.usage.input_tokens or 0) + (call.usage.output_tokens or 0) if call.usage else 0


READER = Reader(recognises, read, priority=20, join=join)
