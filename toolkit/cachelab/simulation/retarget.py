"""A call as it would be sent to another model, with other markers or another lifetime."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import astuple, replace

from cachelab.core.call import Call
from cachelab.core.positions import end_of, head_length
from cachelab.core.prompt import BlockHashes, Marker, Message, Prompt
from cachelab.core.tokens import family_named
from cachelab.core.usage import Usage
from cachelab.prompts.markers import place_markers
from cachelab.providers.catalog import Catalog
from cachelab.providers.requests import fit_prompt, nearest_lifetime
from cachelab.providers.rules import Rules
from cachelab.providers.view import opens_with_ignored_block
from cachelab.simulation.notes import Note
from cachelab.simulation.scenario import Scenario

MOVED_SEARCHES = "Web searches cost what the new model's do, or nothing if it lists no price for them."


class _Route(NamedTuple):
    source: Rules
    target: Rules
    provider: str | None
    # Whether the call stays with the provider that served it.
    stays: bool


class Retargeter:
    def __init__(self, scenario: Scenario, catalog: Catalog) -> None:
        self._scenario = scenario
        self._catalog = catalog
        self._unknown = catalog.named("unknown")
        self._changes_requests = bool(scenario.markers or scenario.ttl or scenario.cache in ("implicit", "explicit"))
        self._headless: dict[tuple[str, ...], Message] = {}
        self._routes: dict[Hashable, _Route] = {}
        self._lost: set[str] = set()
        self._notes: dict[Note, None] = {}

    @property
    def notes(self) -> list[Note]:
        """What could not be done as asked, or carried over to another provider."""
        lost = [Note("not_carried", f"Not carried over: {', '.join(sorted(self._lost))}.")] if self._lost else []
        return [*self._notes, *lost]

    def _substitute(self, setting: str, ran: str | None, text: str) -> None:
        self._notes[Note("substituted", text, setting, ran)] = None

    def __call__(self, call: Call, model: str | None = None) -> Call:
        """`model` overrides the scenario's, for a routed call."""
        scenario, prompt = self._scenario, call.prompt
        provider = None if model else scenario.provider
        model = model or scenario.model or call.model
        is_built = isinstance(prompt, Prompt) and prompt.api is None
        if model == call.model and provider in (None, call.provider) and not (self._changes_requests or is_built):
            return call
        # Rules change only from one day to the next.
        key = (call.provider, call.model, provider, model, call.started_at and call.started_at // 86400)
        route = self._routes.get(key) or self._routes.setdefault(key, self._route(call, provider, model))
        source, target, provider, stays = route
        moved = replace(call, model=model, provider=provider)
        is_moved = model != call.model or not stays
        if is_moved:
            self._move(moved, source, target, keeps_host=stays)
        if moved.cache_object and self._changes_requests:
            self._substitute("cache", None, "Calls that name a rented cache keep it, since their bodies lack its text.")
        if not isinstance(prompt, Prompt):
            return self._without_body(moved, target)
        if is_moved and prompt.ttl == source.default_lifetime and not is_built:
            # Spelling out one provider's default, such as OpenAI's free `24h`, asks another for nothing.
            prompt = replace(prompt, ttl=None)
        changes_maker = target.maker != source.maker and not is_built
        carried = self._carry(prompt, source) if changes_maker else prompt
        moved.prompt = self._mark(carried, target, changes_maker, is_moved, moved.api)
        return moved

    def moved_sum(self, call: Call) -> Call:
        """A row of sums at the new model or host. It cannot be replayed, so it keeps its shares of reads and writes."""
        moved, usage = self(call), call.usage
        if not (usage and usage.input_tokens and moved.usage and moved.usage is not usage):
            return replace(call, model=moved.model, provider=moved.provider)
        scale = (moved.usage.input_tokens or 0) / usage.input_tokens
        read, written, long = (tokens and int(tokens * scale) for tokens in astuple(usage)[1:4])
        # A long lifetime is one maker's offer, and another's is not asked for.
        source, target, *_ = self._route(call, self._scenario.provider, moved.model)
        long = long if source.maker == target.maker else 0
        moved.usage = Usage(moved.usage.input_tokens, read, written, long, usage.output_tokens)
        moved.price_context = (moved.price_context or {}) | {"aggregate": (call.price_context or {})["aggregate"]}
        return moved

    def _route(self, call: Call, provider: str | None, model: str | None) -> _Route:
        rules_for = self._catalog.rules_or_unknown
        source, target = (
            rules_for(call.provider, call.model, call.started_at),
            rules_for(provider, model, call.started_at),
        )
        stays = provider in (None, call.provider) and (model == call.model or target.maker == source.maker)
        if stays and call.provider:
            provider, target = call.provider, rules_for(call.provider, model, call.started_at)
        return _Route(source, target, provider, stays)

    def _without_body(self, call: Call, target: Rules) -> Call:
        """Applies the scenario to a call without a body, in place. Its price context records an explicit cache."""
        scenario, marked, context = self._scenario, self._catalog.marked_rules(target), call.price_context or {}
        is_explicit = scenario.cache == "explicit" or (
            context.get("cache") == "explicit" and scenario.cache != "implicit"
        )
        call.price_context = {key: value for key, value in context.items() if key != "cache"} or None
        if is_explicit and marked.mechanism == "markers" and target.when_marked:
            call.price_context, target = {**context, "cache": "explicit"}, marked
        elif is_explicit and marked.mechanism == "rented":
            self._substitute("cache", "implicit", "Calls without a request body cannot rent a cache.")
        if ttl := scenario.lifetime or call.ttl:
            call.ttl = self._nearest(ttl, target, call.api)
        if scenario.markers == "none" and target.mechanism == "markers" and target.automatic_marker != "by_default":
            # Whatever it holds, a prompt without markers is not cached.
            call.prompt = Prompt((), api=call.api)
        elif scenario.markers:
            text = "Marker placement needs request bodies; calls without one are taken as ideally marked."
            self._substitute("markers", "ideal", text)
        return call

    def _move(self, call: Call, source: Rules, target: Rules, keeps_host: bool) -> None:
        """Fits the call's API, price context and token counts to its new model, in place."""
        call.cache_object, call.logged_cost_usd = None, None
        if call.evidence and call.evidence.host:
            call.evidence = replace(call.evidence, host=None)
        if not keeps_host:
            call.api = target.api
            if "web_searches" in (call.extra_counts or ()):
                self._notes[Note("not_carried", MOVED_SEARCHES)] = None
            is_batch = (call.price_context or {}).get("processing") == "batch"
            call.price_context = {"processing": "batch"} if is_batch else None
        if not call.usage or call.usage.input_tokens is None:
            return
        scale = density_ratio(source, target)
        if isinstance(hashes := call.prompt, BlockHashes):
            call.prompt = replace(hashes, block_tokens=max(1, round(hashes.block_tokens * scale)))
            scale = call.prompt.block_tokens / hashes.block_tokens
        elif call.fidelity == "tokens":
            scale = 1
        if scale != 1:
            text = f"Input tokens are rescaled by {scale:.2f} for the other tokenizer; output is held fixed."
            self._notes[Note("inferred", text, call.model)] = None
        call.usage = Usage(round(call.usage.input_tokens * scale), output_tokens=call.usage.output_tokens)

    def _carry(self, prompt: Prompt, source: Rules) -> Prompt:
        """The prompt without what only its own maker understands, marked as suits every provider."""
        if names := prompt.settings.keys() - _PORTABLE_SETTINGS:
            self._lost.update(names)
        if prompt.messages and any(block.kind in ("thinking", "other") for block in prompt.messages[-2:][0].blocks):
            self._lost.add("thinking and server-tool blocks (their tokens still count)")
        # What follows the last marker was left out on purpose, unless only the opening was marked.
        last = prompt.markers[-1] if prompt.markers and not prompt.automatic else None
        messages, stable_end = list(prompt.messages), (last.message, last.block) if last else None
        for position, message in enumerate(messages[:2]):
            if opens_with_ignored_block(message, source):
                self._lost.add(f"the {source.ignored_system_prefix} block")
                messages[position] = self._without_header(message)
                if stable_end and stable_end[0] == position:
                    stable_end = (position, stable_end[1] - 1)
        carried = replace(prompt, messages=tuple(messages))
        if stable_end == end_of(carried, head_length(carried) - 1):
            stable_end = None
        return place_markers(carried, "rolling", _asked_lifetime(prompt), stable_end)

    def _without_header(self, message: Message) -> Message:
        """The message less its first block. Equal texts share one object, so that they are counted only once."""
        blocks = message.blocks[1:]
        return self._headless.setdefault(tuple(block.text for block in blocks), message.with_blocks(blocks))

    def _mark(self, prompt: Prompt, target: Rules, changes_maker: bool, is_moved: bool, api: str | None) -> Prompt:
        scenario = self._scenario
        rules = self._rules_to_use(prompt, target, changes_maker)
        placement = scenario.markers
        is_unmarked = not (prompt.markers or prompt.automatic)
        if scenario.cache == "implicit":
            placement = "automatic"
        elif placement is None and is_unmarked and scenario.cache == "explicit":
            placement = "rolling"
        ttl = scenario.lifetime
        if asked := ttl or _asked_lifetime(prompt):
            offered = self._nearest(asked, rules, api)
            if offered != nearest_lifetime(asked, rules):
                ttl = offered
        if placement:
            prompt = place_markers(prompt, placement, ttl or _asked_lifetime(prompt))
        elif ttl:
            prompt = replace(prompt, ttl=ttl, markers=tuple(Marker(m.message, m.block, ttl) for m in prompt.markers))
        if prompt.api is not None and not (placement or changes_maker):
            # Logged markers keep their meaning, such as being additional to OpenAI's implicit one.
            return replace(fit_prompt(prompt, rules), settings=prompt.settings) if ttl or is_moved else prompt
        return fit_prompt(prompt, rules)

    def _rules_to_use(self, prompt: Prompt, target: Rules, changes_maker: bool) -> Rules:
        """Of a provider's two caches, the one that the scenario asks for."""
        marked, cache = self._catalog.marked_rules(target), self._scenario.cache
        if cache == "explicit" and not marked.takes_markers:
            self._substitute("cache", "implicit", f"{target.name} has no explicit cache, so its implicit one is used.")
        # Nobody rents a cache without choosing to.
        has_chosen = bool(prompt.markers or prompt.automatic) and prompt.api is not None and not changes_maker
        uses_markers = marked.mechanism == "markers" or has_chosen
        return marked if cache == "explicit" or (cache != "implicit" and uses_markers) else target

    def _nearest(self, ttl: str, rules: Rules, api: str | None) -> str | None:
        lifetime, where = nearest_lifetime(ttl, rules), ""
        if lifetime in rules.lifetimes and lifetime not in rules.lifetimes_for(api):
            lifetime, where = rules.default_lifetime, f" in the {api} API"
        used = str(rules.lifetimes.get(lifetime or rules.default_lifetime, lifetime))
        if ttl not in (lifetime, used, rules.default_lifetime) and rules is not self._unknown:
            self._substitute("ttl", used, f"{rules.name} offers no lifetime of {ttl}{where}, so {used} is used.")
        return lifetime


def density_ratio(source: Rules, target: Rules) -> float:
    """The target's tokens for each of the source's, or 1 where either tokenizer is unknown."""
    if "unknown" in (source.name, target.name):
        return 1.0
    return family_named(target.family).density / family_named(source.family).density


_PORTABLE_SETTINGS = {
    "model",
    "stream",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "cache_control",
    "tools",
}


def _asked_lifetime(prompt: Prompt) -> str | None:
    return prompt.ttl or (prompt.markers[-1].ttl if prompt.markers else None)
