"""A call's price context: its tier, speed, region and whatever else moves its price, from any tool's spelling."""

from collections.abc import Mapping
from functools import lru_cache

# A refusal that the provider does not charge for, though it reports its tokens.
FREE_REFUSAL = {"refusal": "free"}

_STANDARD = {"", "none", "standard", "standard_only", "default", "auto", "on_demand", "unspecified", "not_available",
             "global", "soonest", "unlabeled"}  # fmt: skip
# Other tiers, such as scale and reserved, are capacity bought by contract, and are shown at list price.
_PRICED_TIERS = ("priority", "flex", "fast", "ultrafast", "incentivized")


@lru_cache(maxsize=1024)
def price_context(
    tier: str | None = None,
    speed: str | None = None,
    inference_geo: str | None = None,
    aggregate: str | None = None,
    region: str | None = None,
    completion_window: str | None = None,
    thinking: str | None = None,
) -> dict[str, str] | None:
    """None for the standard price. Callers share the result, so they must not change it.

    `aggregate` marks a sum of calls, and says whether they had a "short" or a "long" context. `region` is that of the
    endpoint, and `completion_window` that of an OpenAI background call. `thinking` is "on" where a model that
    charges more for it has thought.
    """
    tier = _tier_name(tier or "")
    named = {
        "processing" if tier == "batch" else "service_tier": tier,
        "speed": speed,
        "inference_geo": inference_geo,
        "aggregate": aggregate,
        "region": region,
        "completion_window": completion_window,
        "thinking": thinking,
    }
    lowered = {key: (value or "").strip().lower() for key, value in named.items()}
    return {key: value for key, value in lowered.items() if value not in _STANDARD} or None


def marks_a_sum(context: Mapping[str, str] | None) -> bool:
    return "aggregate" in (context or ())


def _tier_name(spelling: str) -> str:
    """Gemini writes `SERVICE_TIER_FLEX`, Vertex `ON_DEMAND_FLEX`, and Anthropic's usage API `flex_discount`."""
    name = spelling.strip().lower().removeprefix("service_tier_").removeprefix("traffic_type_")
    return name.removeprefix("on_demand_").removesuffix("_on_demand").removesuffix("_discount").removesuffix("-tier")


def plain_context(context: Mapping[str, str] | None) -> dict[str, str]:
    """A context as the price book matches it: in lower case, and without the values that mean the standard price."""
    plain = {key.lower(): str(value).strip().lower() for key, value in (context or {}).items()}
    if (tier := _tier_name(plain.pop("service_tier", ""))) == "batch":
        plain["processing"] = "batch"
    elif tier in _PRICED_TIERS:
        plain["service_tier"] = tier
    for key, priced in (("speed", "fast"), ("processing", "batch")):
        if plain.get(key) != priced:
            plain.pop(key, None)
    if plain.get("region", "") not in _STANDARD:
        plain["endpoint"] = "regional"
    return {key: value for key, value in plain.items() if value not in _STANDARD}


def context_text(context: Mapping[str, str] | None) -> str | None:
    """The ledger's spelling of a price context: `processing=batch,speed=fast`."""
    return ",".join(f"{key}={value}" for key, value in sorted(context.items())) if context else None


def parse_context(text: str | None) -> dict[str, str]:
    pairs = (item.partition("=") for item in (text or "").split(",") if item)
    return {key.strip(): value.strip() for key, _, value in pairs}
