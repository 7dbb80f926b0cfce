"""Which of a table's columns holds what.

Every tool spells its counts in its own way, so a count is known by the words of its name, in any order. A name with a
word that is not listed here, such as `max_output_tokens` or `cost_cache_read`, is never matched.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from cachelab.core.errors import InputError, option, unknown_name
from cachelab.core.usage import MEDIA
from cachelab.logs.fields import plain_name
from cachelab.logs.tables.csv_files import column_key

# The objects in which logs keep a call's fields, and the prefixes that tools give them.
_CONTAINERS = (
    "usage metadata meta metrics stats details properties attributes fields data payload jsonpayload body extra other"
    " info response result request message event record llm gen ai ls providermetadata anthropic openai bedrock labels"
    " kwargs"
)
_WORDS_BY_MEANING = {
    "in": "input prompt in",
    "out": "output completion candidates out",
    "cache": "cache cached",
    "read": "read reads",
    "hit": "hit hits",
    "write": "write writes written creation create",
    "miss": "miss uncached non no fresh",
    "short": "5m 30m",
    "long": "1h 12h",
    "think": "reasoning thinking think thoughts thought",
    "total": "total",
    "tokens": "token tokens",
    "": f"count num n content ephemeral ttl native step {_CONTAINERS}",
}
_MEANINGS = {word: meaning for meaning, words in _WORDS_BY_MEANING.items() for word in words.split()}
_WORD = re.compile("|".join(sorted(_MEANINGS, key=len, reverse=True)))
# What a count's name must say, and what it may say besides.
_COUNTS = {
    "input_tokens": ("in", ""),
    "uncached_tokens": ("miss", "cache in"),
    "cache_read_tokens": ("cache", "read hit in"),
    "cache_write_tokens": ("cache write", "in"),
    "cache_write_short_tokens": ("short", "cache write in"),
    "cache_write_long_tokens": ("long", "cache write in"),
    "output_tokens": ("out", ""),
    "thinking_tokens": ("think", "out"),
    "total_tokens": ("total", ""),
}
ALL_COUNTS = tuple(_COUNTS)
INPUT_COUNTS = ("input_tokens", "uncached_tokens")
CACHE_COUNTS = tuple(ours for ours in _COUNTS if ours.startswith("cache"))
# Our other columns, then the names that are taken for each. These may lie in any container.
_FIELDS = {
    "model": "model_name model_id model_version response_model model_permaslug model_used reported_model served_model"
    " actual_model provider_model requested_model modell modelo",
    "provider": "llm_provider",
    "timestamp": "started_at start_time created_at datetime",
    "logged_cost_usd": "cost_usd cost spend total_cost total_cost_usd cost_total total_gross_spend_usd",
    "web_searches": "web_search_count web_search_requests server_tool_use_web_search_requests total_web_search_count",
    "service_tier": "",
    "speed": "",
    "inference_geo": "",
}
# These would mean something else in a container, as `response_time` does.
_PLAIN_FIELDS = {
    **{f"{side}_{medium}_tokens": "" for side in ("input", "output") for medium in MEDIA},
    **{f"cache_read_{medium}_tokens": f"input_cached_{medium}_tokens" for medium in MEDIA},
    "timestamp": "started_at start_time created_at created datetime ts date usage_date_utc usage_date timestamp_utc"
    " datetime_utc date_utc time_utc created_at_utc logged_at time day timestamp_ms ts_ms unix_ms epoch_ms",
    "output_is_partial": "",
    "ttft_seconds": "",
    "request_id": "response_id response_metadata_id message_id generation_id id",
    "parent_id": "parent_run_id parent_span_id",
    "account": "",
    "batch": "is_batch",
    "endpoint_region": "aws_region vertex_location",
    "completion_window": "",
    "price_context": "",
    "host": "upstream_provider",
    "calls": " ".join(
        form.format(unit)
        for unit in ("request", "call", "invocation", "model_request", "api_request", "api_call", "llm_call")
        for form in ("{}s", "{}_count", "num_{}s", "n_{}s", "number_of_{}s", "total_{}s")
    )
    + " num_turns",
    "currency": "cost_currency",
    "conversation": "conversation_id session_id session thread_id",
    "tenant": "tenant_id",
    "endpoint": "",
    "prompt_version": "",
}
_OURS = {**_COUNTS, **_FIELDS, **_PLAIN_FIELDS}
_PREFIXES = ("", "usage_", "response_usage_", "usage_metadata_", "labels_")
_LISTED = [
    (ours, plain_name(prefix + name))
    for table in (dict.fromkeys(_COUNTS, ""), _PLAIN_FIELDS, _FIELDS)
    for ours, others in table.items()
    for name in (ours, *others.split())
    for prefix in _PREFIXES
]
_RANKED = {name: (ours, rank) for rank, (ours, name) in reversed(list(enumerate(_LISTED)))}
_FIELD_NAMED = {plain_name(name): ours for ours, others in _FIELDS.items() for name in (ours, *others.split())}
# Of the ids in a container, only a reply's is sure to name one call.
_FIELD_NAMED |= dict.fromkeys(("responseid", "responsemetadataid"), "request_id")
_IN_CONTAINERS = re.compile(f"(?:{_CONTAINERS.replace(' ', '|')}){{1,6}}({'|'.join(_FIELD_NAMED)})")
# Names that are taken only where no surer one is. A cost must be the whole call's, not a part, a rate or a saving.
_OF_A_COST = (
    "(?:est(?:imated)?|approx|total|api|billed|actual|equiv(?:alent)?|call|llm|listprice|kosten|cost|usd|dollars|in)"
)
_LOOSE = {
    "logged_cost_usd": re.compile(f"(?=.*(?:cost|usd|dollars))(?!.*in$|in){_OF_A_COST}{{1,5}}"),
    "model": re.compile("models|llm"),
}
# Beside these, a plain `input_tokens` is Anthropic's or Bedrock's count, which leaves out cached tokens.
_APART = re.compile(r"cache_?(read|creation)_?input_?token(s|_?count)$|cachecreationtokens$")
# Measures, text and secrets are no labels, and nor are the ledger's own columns.
_NOT_A_LABEL = re.compile(
    r".*(tokens?|_usd|_seconds|_secs?|_s|_minutes|_ms|_rate|cost|count|_at|_time|_time_iso"
    r"|secret|password|authorization|api_?key)$"
    r"|(usage|request|response|(request|response)body|headers|tokens|cost)_.*|unnamed_\d+"
    r"|(?!labels_)(.*_)?(prompt|completion|input|output|messages?|content|text|question|answer)|request|response"
    r"|file|line|source|token_source|model|provider|timestamp|api|latency|duration|seconds"
)


@lru_cache(maxsize=4096)
def _reading(name: str) -> tuple[str | None, tuple[int, ...]]:
    """Our name for a column, and its rank among the columns of that meaning: the lowest is taken."""
    if listed := _RANKED.get(plain := plain_name(name)):
        return listed[0], (0, listed[1])
    if nested := _IN_CONTAINERS.fullmatch(plain):
        # The model that answered comes before the one that was asked for.
        return _FIELD_NAMED[nested[1]], (1, "request" in plain, len(plain))
    if loose := next((ours for ours, pattern in _LOOSE.items() if pattern.fullmatch(plain)), None):
        return loose, (2, "actual" not in plain and "billed" not in plain, "total" not in plain, len(plain))
    words = [word for part in name.split("_") for word in _WORD.findall(part)]
    said = {_MEANINGS[word] for word in words}
    said |= {"cache"} if "in" in said and said & {"hit", "miss"} else set()
    # `total_token_usage` and the like are running totals.
    if "".join(words) != plain or re.search("total.*usage", plain):
        return None, ()
    if "tokens" not in said and not ("cache" in said and said & {"read", "write", "in"}):
        return None, ()
    for ours, (needed, optional) in _COUNTS.items():
        if set(needed.split()) <= said <= {*needed.split(), *optional.split(), "total", "tokens", ""}:
            is_vague = "total" in said or ("cache" in words and said <= {"cache", "tokens", ""})
            # OpenRouter bills by its `native` counts.
            return ours, (1, "native" not in words, is_vague, len(words))
    return None, ()


def meaning_of(name: str) -> str | None:
    """Our name for a column, as `column_key` spells it."""
    return _reading(name)[0]


def is_loose(name: str) -> bool:
    """Whether a column is matched by the words of its name, and not as one of the names listed above."""
    return _reading(name)[1] >= (1,)


def columns_meaning(ours: str, names: Collection[str]) -> list[str]:
    """The best first. Anthropic's cache counts go with the input count beside them, not with a framework's copy."""
    own = {f"{name[: found.start()]}input_tokens" for name in names if (found := _APART.search(name))}

    def rank(name: str) -> tuple[object, ...]:
        return name not in own, _reading(name)[1], name

    return sorted((name for name in names if meaning_of(name) == ours), key=rank)


def hidden_cache_count(name: str) -> str | None:
    """Our name for a count of cached tokens that stands behind words of the user's own, as in `app_cached_tokens`."""
    parts = name.split("_") if "token" in name else []
    meanings = (meaning_of("_".join(parts[start:])) for start in range(1, len(parts)))
    return ours if (ours := next(filter(None, meanings), None)) in CACHE_COUNTS else None


def is_label(name: str) -> bool:
    return not _NOT_A_LABEL.fullmatch(name)


def match_columns(names: Collection[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Our name -> the table's. What the user has `chosen` comes first."""
    for ours in chosen.keys() - _OURS.keys():
        raise unknown_name("column", ours, _OURS)
    matched = {ours: column_key(theirs) for ours, theirs in chosen.items()}
    free = set(names) - set(matched.values())
    for ours in sorted(filter(None, set(map(meaning_of, free)))):
        matched.setdefault(ours, columns_meaning(ours, free)[0])
    if "uncached_tokens" in chosen and "input_tokens" not in chosen:
        matched.pop("input_tokens", None)
    if not matched.keys() & INPUT_COUNTS:
        bare = bare_counts(free)
        # A bare `input` may be a prompt, unless it stands beside a cache's count, or a price, unless rows are calls.
        is_count = matched.keys() & {"timestamp", "request_id", "logged_cost_usd"} and matched.keys() & CACHE_COUNTS
        if is_count or ("model" in matched and {"in", "out"} <= free):
            matched = {ours: bare[ours] for ours in ("input_tokens", "output_tokens") if ours in bare} | matched
    return matched


def bare_counts(names: Collection[str]) -> dict[str | None, str]:
    """The columns that would be counts if their names ended in `tokens`."""
    return {meaning_of(f"{name}_tokens"): name for name in sorted(names, key=len, reverse=True)}


def is_usage_table(names: set[str], chosen: Mapping[str, str]) -> bool:
    present = {ours for ours, theirs in match_columns(names, chosen).items() if theirs in names}
    if len(present) > 1 and present & chosen.keys():
        return True
    return bool(present.intersection(INPUT_COUNTS) and present & {"model", "output_tokens"})


def check_chosen(names: Collection[str], chosen: Mapping[str, str]) -> None:
    for theirs in chosen.values():
        if column_key(theirs) not in names:
            raise unknown_name("column", theirs, names)
    if not match_columns(names, chosen).keys() & INPUT_COUNTS:
        whole, part = (option("columns", {ours: "NAME"}) for ours in INPUT_COUNTS)
        raise InputError(
            "no column holds the input tokens", f"Give {whole} or, if it leaves out cached tokens, {part}."
        )


def names_leave_cache_out(matched: Mapping[str, str]) -> bool:
    """Whether the columns are named as in an API whose input count leaves out cached tokens."""
    given = matched.get("input_tokens", "")
    is_plain = plain_name(given).endswith(("inputtokens", "inputtokencount")) and not re.search("total|gen_ai_", given)
    return is_plain and any(_APART.search(matched.get(ours, "")) for ours in CACHE_COUNTS)
