"""Changes that can harm quality. Each is priced alone, on top of the plan, and none is applied."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from cachelab.analysis.optimize.changes import Choice, timing_of
from cachelab.analysis.optimize.replays import MIN_SAVING_SHARE, Choices, Cost, Replays, own_rows, sum_costs
from cachelab.analysis.optimize.result import Row
from cachelab.analysis.optimize.shortening import (
    SUMMARY_TOKENS,
    Sized,
    as_sizes,
    cap_growth,
    compact,
    trim_tool_results,
)
from cachelab.billing.ledger import price_ledger
from cachelab.core.clients import Client
from cachelab.core.columns import coded_in
from cachelab.core.price_context import context_text, parse_context
from cachelab.simulation.retarget import MOVED_SEARCHES

DEFAULT_MODELS = ("claude-sonnet-5-6", "gpt-6.2-sol", "deepseek-flash")
_REPLACED_BY_BATCH = ("service_tier", "speed", "completion_window")


class RiskySettings(NamedTuple):
    compact_at_tokens: int = 100_000
    trim_to_tokens: int = 2000
    # None tries `DEFAULT_MODELS`, and moves only the models that they undercut.
    models: Sequence[str] | None = None


class _Offer(NamedTuple):
    """What one group's calls would cost after a risky change."""

    change: str
    how: str
    risk: str
    cost: Cost


def risky_rows(chosen: Choices, planned: Cost, settings: RiskySettings) -> list[Row]:
    """Best first. `planned` is the whole bill with the plan applied."""
    savings: defaultdict[tuple[str, str, str], dict[Replays, Cost]] = defaultdict(dict)
    for group, choice in chosen.items():
        for change, how, risk, cost in _RiskyChanges(group, choice).offers(settings):
            # A cost that is NaN, or the same as now, makes no offer.
            if abs((saved := group.cost(choice).minus(cost)).total) > 1e-12:
                savings[change, how, risk][group] = saved
    rows = (
        Row.of(*words, saved, planned, planned.minus(sum_costs(saved.values()))) for words, saved in savings.items()
    )
    return sorted(rows, key=lambda row: -row.saving_usd)


def _in_a_batch(context: str | None) -> str | None:
    """A batch replaces the call's tier and speed. Its region still has its price."""
    kept = {key: value for key, value in parse_context(context).items() if key not in _REPLACED_BY_BATCH}
    return context_text(kept | {"processing": "batch"})


class _RiskyChanges:
    def __init__(self, group: Replays, choice: Choice) -> None:
        self._group, self._timing = group, timing_of(choice)
        self._calls, self._planned, self._cost = group.edited(choice), group.replay(choice), group.cost(choice)

    def offers(self, settings: RiskySettings) -> Iterator[_Offer]:
        yield from self._compaction(settings.compact_at_tokens)
        if client := self._group.audience.client:
            yield from self._tools_up_front(client)
        else:
            yield from self._trimming(settings.trim_to_tokens)
            yield from self._batch()
        # A client's user may not be able to choose another maker's model, so none is offered unasked.
        for model in settings.models or (() if client else DEFAULT_MODELS):
            yield from self._other_model(model, is_asked_for=bool(settings.models))

    def _compaction(self, threshold: int) -> Iterator[_Offer]:
        how = f"Replace the history with a {SUMMARY_TOKENS:,}-token summary once a prompt passes {threshold:,} tokens."
        if (client := self._group.audience.client) and client.compaction:
            can_be_set = threshold >= client.least_compaction_tokens
            step = f"set {client.compaction.format(tokens=threshold)}" if can_be_set else "run /compact at that length"
            how += f" In {client.title}, {step}."
        if (self._planned.columns["input_tokens"] > threshold).any():
            cost = self._resized(compact, threshold)
            yield _Offer(f"compact_at={threshold}", how, "the model forgets what the summary omits", cost)

    def _tools_up_front(self, client: Client) -> Iterator[_Offer]:
        """Ends the misses that follow a tool search. What the longer prompt would cost is not in the log."""
        anchor, ledger = self._group.as_logged.anchor, self._group.as_logged.ledger
        if not (anchor and client.tools_up_front):
            return
        unread = [
            max(0, (expected.usage.cache_read_tokens or 0) - anchor.read_tokens(position))
            if position in anchor.splits and call.evidence and "tool_search" in call.evidence.events
            else 0
            for position, (call, expected) in enumerate(zip(anchor.calls, anchor.expected, strict=True))
        ]
        premium = (ledger["cache_write_usd_per_token"] - ledger["cache_read_usd_per_token"]).fillna(0)
        saved = self._group.split(premium * unread, range(len(ledger)))
        if saved.total >= MIN_SAVING_SHARE * self._cost.total:
            how = f"Load all tools at the start, so that no tool search causes a miss: set {client.tools_up_front}."
            risk = "every prompt gets longer, and an MCP server that connects late causes a miss; neither is counted"
            yield _Offer("tools_up_front", how, risk, self._cost.minus(saved))

    def _trimming(self, most: int) -> Iterator[_Offer]:
        group, how = self._group, f"Cut each tool result to {most:,} tokens as it enters the history."
        if not group.has_bodies:
            how += " The log has no bodies, so all that a step adds counts as one result."
            cost = self._resized(cap_growth, most)
        elif trimmed := trim_tool_results(self._calls, most, group.rules.family):
            cost = group.cost_of(group.simulate(trimmed, **self._timing))
        else:
            return
        yield _Offer(f"trim_to={most}", how, "the model never sees the rest of a long result", cost)

    def _batch(self) -> Iterator[_Offer]:
        """A batch runs in no set order, so the truth lies between keeping the plan's hits and having none."""
        group, prices = self._group, self._group.setup.prices
        logged = group.as_logged.ledger
        uncached = logged.drop(columns=[name for name in logged if str(name).startswith(("cache_", "storage_"))])
        cases = [("without_hits", "worst case, in which none hits the cache", uncached, group.as_logged.origins)]
        # Bedrock's batches have no cache.
        if prices.tariff(group.calls[0].provider, group.models[0]).listing.provider != "bedrock":
            best = "best case, in which they hit the cache as now"
            cases.append(("with_hits", best, self._planned.ledger, self._planned.origins))
        for name, case, ledger, origins in cases:
            contexts = coded_in(ledger, "price_context").map(_in_a_batch).tolist()
            dollars = price_ledger(ledger.assign(price_context=contexts), prices)["cost_usd"]
            how = f"Send the calls through the batch API. This is the {case}."
            yield _Offer(f"batch_{name}", how, "answers take up to a day", group.split(dollars, origins))

    def _other_model(self, model: str, is_asked_for: bool) -> Iterator[_Offer]:
        group = self._group
        if [model] == group.models:
            return
        # The plan's lifetime and extra calls suit only a cache whose entries last as long.
        rules = group.setup.catalog.rules_or_unknown(None, model, group.calls[-1].started_at)
        timing = self._timing if rules.lifetimes == group.rules.lifetimes else {}
        cost = group.cost_of(group.simulate(self._calls, model=model, **timing))
        if is_asked_for or cost.earlier < (1 - MIN_SAVING_SHARE) * self._cost.earlier:
            how = f"Send the calls to {model}, with the same output."
            if any("web_searches" in (call.extra_counts or ()) for call in self._calls):
                how += f" {MOVED_SEARCHES}"
            yield _Offer(f"model={model}", how, "another model may answer worse", cost)

    @cached_property
    def _sized(self) -> Sized:
        """The plan's own calls, less its keep-alives and warm-ups."""
        planned, own = self._planned, own_rows(self._planned, self._calls)
        return as_sizes([planned.calls[row] for row in own], [planned.outcomes[row].usage for row in own])

    @cached_property
    def _sized_cost(self) -> Cost:
        return self._cost_of(self._sized)

    def _resized(self, shorten: Callable[[Sized, int], Sized], tokens: int) -> Cost:
        """The calls are replayed from lengths alone, as they are and shortened. The ratio scales the plan's cost."""
        shorter = shorten(self._sized, tokens)
        if [call.usage for call in shorter.calls] == [call.usage for call in self._sized.calls]:
            return self._cost
        parts = zip(self._cost, self._cost_of(shorter), self._sized_cost, strict=True)
        return Cost(*(planned * after / before if before else planned for planned, after, before in parts))

    def _cost_of(self, sized: Sized) -> Cost:
        simulation = self._group.simulate(sized.calls, anchor=False, keep_alives=self._timing.get("keep_alives", 0))
        return self._group.cost_of(simulation, [sized.origins[origin] for origin in simulation.origins])
