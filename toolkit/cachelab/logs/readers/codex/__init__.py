"""Codex rollouts (`~/.codex/sessions`).

Each `token_count` event has running totals and the latest call's counts, and is sent again when only a rate limit has
changed. Input includes cached tokens.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from msgspec import Struct
from msgspec.structs import astuple, replace

from cachelab.core.call import Call
from cachelab.core.evidence import Event, Evidence
from cachelab.core.names import provider_name
from cachelab.core.price_context import price_context
from cachelab.core.usage import Count, Usage, usage_from_total
from cachelab.logs.happenings import Happenings, add_event
from cachelab.logs.log_file import LogFile
from cachelab.logs.naming import labels_of, project_label
from cachelab.logs.reader import Reader
from cachelab.logs.readers.codex.forks import ANCESTORS, BEGAN_AT, without_copies

_LINE_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "token_usage_record")
# Older versions of Codex log no writes, which on these models leaves them unknown.
_BILLS_WRITES = re.compile(r"gpt-(5\.[6-9]|[6-9])")
# By the type of a line or of its payload.
_EVENTS: dict[str | None, Event] = {
    "compacted": "compaction",
    "thread_rolled_back": "rewind",
    "turn_aborted": "interrupt",
    "tool_search_output": "tool_search",
    "stream_error": "retry",
}


class Counts(Struct, frozen=True, gc=False):
    input_tokens: Count = 0
    cached_input_tokens: Count | None = None
    cache_write_input_tokens: Count | None = None
    # Reasoning included.
    output_tokens: Count = 0

    def since(self, earlier: "Counts") -> "Counts":
        steps = [(now or 0) - (then or 0) for now, then in zip(astuple(self), astuple(earlier), strict=True)]
        known = (None if now is None else step for now, step in zip(astuple(self), steps, strict=True))
        return Counts(*cast(Any, known)) if min(steps) >= 0 else self

    def usage(self, model: str | None = None) -> Usage:
        tokens, read, write, output = astuple(self)
        if write is None and model and not _BILLS_WRITES.search(model):
            write = 0
        return usage_from_total(tokens, read, write, None, output)


class _Info(Struct, frozen=True, gc=False):
    total_token_usage: Counts | None = None
    last_token_usage: Counts | None = None


class _Settings(Struct, gc=False):
    model: str | None = None
    model_provider_id: str | None = None
    service_tier: str | None = None
    reasoning_effort: str | None = None


class _Payload(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    info: _Info | None = None
    id: str | int | None = None
    forked_from_id: str | None = None
    source: Any = None
    message: Any = None
    cwd: str | None = None
    model_provider: str | None = None
    model: str | None = None
    # Empty where the field is absent.
    service_tier: str | None = ""
    effort: str | None = None
    thread_settings: _Settings | None = None
    response_id: str | None = None
    usage: Counts | None = None


class _Line(Struct, gc=False):
    timestamp: str | None = None
    type: str | None = None
    payload: _Payload | None = None


class _Request(NamedTuple):
    """The state in which a call went out. Its counts can be logged as late as the next turn."""

    sent_at: str | None
    settings: _Settings
    evidence: Evidence


class _Rollout:
    """What the lines so far have said."""

    def __init__(self, file: LogFile) -> None:
        self.file = file
        self.calls: list[Call] = []
        self.session: _Payload | None = None
        self.labels = {"conversation": file.path.stem}
        self.settings = _Settings()
        self.happenings = Happenings()
        self.totals = Counts()
        # Each rate limit may send its own latest counts again, so a repeat need not follow what it repeats.
        self.told: set[_Info] = set()
        self.last_input_at: str | None = None
        self.last_output_at: str | None = None
        self.request: _Request | None = None
        # The latest call, while only one of the two kinds of line has told of it.
        self.half_told: tuple[str | None, Counts] | None = None

    def take(self, line: _Line, payload: _Payload) -> None:
        if event := _EVENTS.get(payload.type or line.type):
            self.happenings.add(event)
        if line.type == "session_meta":
            self._begin(line, payload)
        elif line.type == "turn_context":
            # Newer versions name the tier only when the thread's settings are applied.
            tier = payload.service_tier if payload.service_tier != "" else self.settings.service_tier
            model = payload.model or self.settings.model
            self.settings = replace(self.settings, model=model, service_tier=tier, reasoning_effort=payload.effort)
        elif payload.thread_settings:
            self.settings = payload.thread_settings
        elif line.type == "compacted":
            # A summary that the server wrote has no text here, and its call has no usage.
            if payload.message and self.calls and self.happenings.turn is None:
                add_event(self.calls[-1], "summary")
            self.last_input_at = line.timestamp
        elif line.type == "token_usage_record":
            if payload.usage and payload.response_id:
                self._count(line, payload.usage, payload.response_id)
        elif payload.type == "token_count" and payload.info:
            self._take_totals(line, payload.info)
        elif line.type == "response_item":
            self._take_item(line, payload)

    def _take_item(self, line: _Line, payload: _Payload) -> None:
        is_result = (payload.type or "").endswith("_output")
        if is_result or payload.role in ("user", "developer") or payload.type == "agent_message":
            self.last_input_at = line.timestamp
            self.happenings.take_input("user" if payload.role == "user" else "tool")
        else:
            self.last_output_at = line.timestamp
            self.request = self.request or self._request(self.last_input_at)

    def _request(self, sent_at: str | None) -> _Request:
        return _Request(sent_at, self.settings, self.happenings.evidence(self.settings.reasoning_effort))

    def _begin(self, line: _Line, payload: _Payload) -> None:
        if self.session is None:
            self.session = payload
            parent = payload.forked_from_id or _spawned_by(payload.source)
            self.labels = labels_of(conversation=payload.id or self.file.path.stem, parent=parent)
            self.labels |= project_label(payload.cwd) | {BEGAN_AT: str(self.file.time(line.timestamp) or "")}
        elif payload.id != self.session.id:
            self.labels.setdefault("parent", str(payload.id))
            self.labels[ANCESTORS] = f"{self.labels.get(ANCESTORS, '')} {payload.id}"

    def _take_totals(self, line: _Line, info: _Info) -> None:
        totals = info.total_token_usage
        if totals == self.totals or (totals and info in self.told):
            return
        self.told.add(info)
        if counts := info.last_token_usage or (totals and totals.since(self.totals)):
            self._count(line, counts, None)
        self.totals = totals or self.totals

    def _count(self, line: _Line, counts: Counts, response_id: str | None) -> None:
        if not (counts.input_tokens or counts.output_tokens):
            return
        if self.half_told and self.half_told[0] != line.type and self.half_told[1] == counts:
            self.calls[-1].request_id = response_id or self.calls[-1].request_id
            self.half_told = None
            return
        self.half_told = (line.type, counts)
        sent_at, settings, evidence = self.request or self._request(None)
        ended_at = self.file.time(self.last_output_at or line.timestamp)
        self.request = self.last_output_at = None
        self.calls.append(
            Call(
                model=settings.model,
                provider=provider_name(settings.model_provider_id or (self.session and self.session.model_provider)),
                api="responses",
                started_at=self.file.time(sent_at) or ended_at,
                ended_at=ended_at,
                labels=self.labels,
                usage=counts.usage(settings.model),
                price_context=price_context(settings.service_tier),
                client="codex",
                evidence=evidence,
                request_id=response_id or f"codex:{self.labels['conversation']}:{line.timestamp}:{len(self.calls)}",
                line=self.file.line,
            )
        )


def _spawned_by(source: Any) -> Any:
    for key in ("subagent", "thread_spawn", "parent_thread_id"):
        source = source.get(key) if isinstance(source, dict) else None
    return source


def recognises(file: LogFile) -> bool:
    return any("payload" in record and record.get("type") in _LINE_TYPES for record in file.sample)


def read(file: LogFile) -> Iterator[Call]:
    rollout = _Rollout(file)
    for line in file.records(_Line):
        if line.payload:
            rollout.take(line, line.payload)
    yield from rollout.calls


READER = Reader(recognises, read, priority=20, join=without_copies)
