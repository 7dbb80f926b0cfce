"""The log's own cost beside the cost at list prices, and where and why they differ."""

from collections.abc import Mapping
from typing import Any

from cachelab.core.units import format_usd, some_of

# Dollars over the calls that have both costs.
COMPARED_SUMS = [
    f"compared_{name}" for name in ("logged", "listed", "no_cache", "long_premium", "logged_as_free", "undated")
]
# Tools round each call's cost.
_TOLERANCE = 0.005


def cost_comparison(sums_by_model: Mapping[tuple[Any, ...], Mapping[str, float]]) -> str:
    """`sums_by_model` are those of `Totals`, by model, provider and price context."""
    compared = {served: sums for served, sums in sums_by_model.items() if sums["compared"] > 0}
    logged, listed = (sum(sums[f"compared_{side}"] for sums in compared.values()) for side in ("logged", "listed"))
    share = f" ({listed / logged - 1:+.1%})" if logged else ""
    differing = sorted(
        (pair for pair in compared.items() if not _agree(pair[1]["compared_logged"], pair[1]["compared_listed"])),
        key=lambda pair: -abs(pair[1]["compared_logged"] - pair[1]["compared_listed"]),
    )
    by_cause: dict[str, list[str]] = {}
    for (model, provider, _), sums in differing:
        figures = f"{format_usd(sums['compared_logged'])} logged, {format_usd(sums['compared_listed'])} listed"
        by_cause.setdefault(_cause(provider, sums), []).append(f"{model} ({figures})")
    causes = "".join(f" {cause}: {some_of(models)}." for cause, models in by_cause.items())
    return f"the log gives a cost of ${logged:,.4f}, against ${listed:,.4f} at list prices{share}.{causes}"


def _agree(logged: float, listed: float) -> bool:
    return abs(logged - listed) <= _TOLERANCE * max(logged, listed) + 1e-6


def _cause(provider: str | None, sums: Mapping[str, float]) -> str:
    """A cause is named only if it accounts for the whole difference."""
    logged, listed = sums["compared_logged"], sums["compared_listed"]
    if _agree(logged, listed - sums["compared_logged_as_free"]):
        return "The log puts calls at $0, as under a subscription or where its tool has no price"
    if _agree(logged, listed - sums["compared_long_premium"]):
        return "The log prices long-lived writes as short-lived ones"
    if _agree(logged, sums["compared_no_cache"]):
        return "The log prices cached tokens as plain input"
    if _agree(logged, listed + sums["unlogged_writes_usd"]):
        return "The log's cost includes cache writes that it has no count of, so the logged cost is what you paid"
    if _agree(logged, listed + sums["unsplit_writes_usd"]):
        return "The log prices its writes as long-lived, though its counts do not say so"
    if provider == "openrouter":
        return "OpenRouter charges the price of the host that served each call, so the logged cost is what you paid"
    if sums["compared_undated"] > 0:
        return "The log has no dates, so its prices may be those of another day than the price date"
    return "The log uses other prices or counts"
