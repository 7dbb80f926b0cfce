"""Logs in Anthropic's words whose input count includes cached tokens, though that API's leaves them out."""

import numpy as np

from cachelab.core.call_columns import CallColumns
from cachelab.core.columns import Floats, or_zero
from cachelab.core.units import some_of

# A cached count that stays just under the input, at several sizes, is a part of it. It would not do so by chance.
_CLOSE_SHARE = 0.8
_LEAST_SIZES = 3


def stays_just_under(cached: Floats, inputs: Floats) -> bool:
    """Whether these input counts include the cached tokens. Give only the calls that have some."""
    is_close = cached > _CLOSE_SHARE * inputs
    is_mostly_close = is_close.sum() * 2 > len(cached) and len(np.unique(cached[is_close])) >= _LEAST_SIZES
    return bool(is_mostly_close and (cached <= inputs).all())


def with_cached_once(calls: CallColumns) -> tuple[CallColumns, list[str]]:
    """Mends the input of other makers' models behind a proxy that passes OpenAI's count on as Anthropic's."""
    is_other = calls["model"].where(lambda model: model and "claude" not in model.lower())
    if not is_other.any() or not (is_proxied := is_other & calls["api"].where(lambda api: api == "messages")).any():
        return calls, []
    cached = or_zero(calls["cache_read_tokens"]) + or_zero(calls["cache_write_tokens"])
    logged_inputs = calls["input_tokens"] - cached
    is_twice = np.zeros(len(calls), dtype=bool)
    for own in calls.by_file_and_model(is_proxied & (cached > 0)):
        is_twice[own] = stays_just_under(cached[own], logged_inputs[own])
    if not is_twice.any():
        return calls, []
    models = some_of(sorted(calls["model"][is_twice].toset()))
    note = (
        f"The input count of {is_twice.sum():,} calls to {models} is read as including cached tokens, "
        "which stay just under it."
    )
    return calls.with_columns(input_tokens=np.where(is_twice, logged_inputs, calls["input_tokens"])), [note]
