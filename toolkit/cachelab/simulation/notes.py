"""What a simulation's result rests on, as records that code can filter and as sentences that people can read."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from cachelab.core.call import Call
from cachelab.core.chains import inference_note
from cachelab.core.threads import mixed_threads
from cachelab.providers.rules import Rules
from cachelab.providers.simulator import Outcome
from cachelab.simulation.scenario import Scenario

NoteKind: TypeAlias = Literal[
    "substituted",  # A setting could not be run as asked.
    "not_carried",  # Parts of a request mean nothing to the model that it was moved to.
    "inferred",  # Something that the requests do not show was taken from the bill, or estimated.
    "log_lacks",  # Conversation ids or times of day, without which a pause is guessed or unseen.
    "not_predicted",  # Calls that no rule covers, or that their provider would reject.
    "unconfirmed",  # The parts of a rule that no vendor's page or recording confirms.
    "best_effort",  # A cache that misses at random.
]


class Note(NamedTuple):
    kind: NoteKind
    text: str
    # The setting, rule or model that it is about.
    subject: str | None = None
    # For `substituted`, the value that the setting had in the run.
    ran: str | None = None


def log_notes(calls: Sequence[Call], pauses_matter: bool) -> Iterator[Note]:
    """What the log lacks to show how long a conversation was idle."""
    if text := inference_note(calls):
        yield Note("log_lacks", text)
    if pauses_matter and (mixed := mixed_threads(calls)):
        count = sum(call.prompt is None and call.thread in mixed for call in calls)
        text = (
            f"{count:,} calls name no conversation, and their counts do not link them, so each is taken for a first "
            "call. If they do form conversations, this prediction is far off: log their ids."
        )
        yield Note("log_lacks", text)
    if pauses_matter and len(calls) > 1 and all(call.file and _is_midnight(call.started_at) for call in calls):
        yield Note("log_lacks", "The log has dates but no times of day, so nothing expires within a day.")


def _is_midnight(at: float | None) -> bool:
    return at is not None and at % 86400 == 0


def rule_notes(
    calls: Sequence[Call], outcomes: Sequence[Outcome], anchored: Collection[int], scenario: Scenario
) -> Iterator[Note]:
    """`anchored` are the positions of the calls whose split rests on the log's counts."""
    if refusals := [outcome.refusal for outcome in outcomes if outcome.refusal]:
        if len(refusals) == len(outcomes) and not anchored:
            raise refusals[0]
        text = f"Not predicted: {len(refusals):,} that the provider would reject, first {refusals[0]}"
        yield Note("not_predicted", text)
    used = {outcome.rules.name: outcome.rules for outcome in outcomes}
    if "unknown" in used:
        unknown = Counter(
            (calls[at].model, at in anchored) for at, outcome in enumerate(outcomes) if outcome.rules.name == "unknown"
        )
        for (model, is_kept), number in unknown.items():
            remedy = "Describe its cache in a rules file." if model else "Name a model to replay them as."
            problem = f"no cache rules for {model or 'calls without a model'} ({number:,})"
            text = f"Not predicted{', and kept as billed' if is_kept else ''}: {problem}. {remedy}"
            yield Note("not_predicted", text, model)
    fitted = {outcomes[position].rules.name for position in anchored}
    at_random = {}
    yield from unconfirmed_notes(used.values())
    for name, rules in used.items():
        if rules.mechanism == "rented" and anchored:
            text = f"Calls kept as billed leave out the rent of {name} caches. With anchor=false it is estimated."
            yield Note("not_predicted", text, name)
        if rules.misses_at_random:
            text = f"The cache of {rules.maker or name} is best effort: {_hit_chance(rules, name in fitted, scenario)}."
            at_random[text] = Note("best_effort", text, name)
    yield from at_random.values()


def unconfirmed_notes(used: Collection[Rules]) -> Iterator[Note]:
    """Each assumption once, with the rules that make it."""
    by_rules: dict[str, list[str]] = {}
    for assumption in dict.fromkeys(each for rules in used for each in rules.unconfirmed):
        names = ", ".join(sorted(rules.name for rules in used if assumption in rules.unconfirmed))
        by_rules.setdefault(names, []).append(assumption)
    for names, assumptions in by_rules.items():
        yield Note("unconfirmed", f"Unconfirmed in the rules for {names}: {'; '.join(assumptions)}.", names)


def _hit_chance(rules: Rules, is_fitted: bool, scenario: Scenario) -> str:
    stated = scenario.hit_probability if rules.best_effort else None
    if stated is None and is_fitted:
        return (
            "it drops some hits at random, and the prediction assumes that it goes on doing so as often as in the log"
        )
    if (share := rules.hit_probability if stated is None else stated) is not None:
        return f"the expected cost assumes that {share:.0%} of possible hits happen"
    if steps := ", ".join(f"{share:.0%} up to {idle}" for idle, share in rules.hit_chance_by_idle.items()):
        return f"the expected cost assumes that hits fall with idle time, as in real agent traffic ({steps})"
    return "the expected cost assumes that every possible hit happens (set hit_probability)"
