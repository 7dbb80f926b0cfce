"""A diagnosis in dollars: one row for each miss and cause."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from msgspec.structs import replace

from cachelab.analysis.explain.causes import CAUSES, LEAST_TOKENS, Reason
from cachelab.analysis.explain.diagnosis import diagnose
from cachelab.analysis.explain.matching.ids import ANY_CACHE
from cachelab.analysis.explain.patterns import patterns_in
from cachelab.analysis.explain.sent import Sent
from cachelab.billing.ledger import build_ledger, label_columns
from cachelab.billing.prices import PriceBook
from cachelab.billing.summary import Totals
from cachelab.core.call import Call
from cachelab.core.chains import inference_note, with_inferred_conversations
from cachelab.core.errors import option
from cachelab.core.units import format_usd
from cachelab.providers.catalog import Catalog
from cachelab.simulation.notes import unconfirmed_notes
from cachelab.simulation.scenario import Scenario

_COLUMNS = {
    "cause": "str", "where": "str", "lost_tokens": "int64", "lost_usd": "float64", "evidence": "str", "fix": "str",
    "pattern": "str", "still_read": "str", "split": "str", "earlier_file": "str", "earlier_line": "Int64",
    "excerpt": "str",
}  # fmt: skip
_RATES = [f"{item}_usd_per_token" for item in ("input", "cache_read", "cache_write", "cache_write_long")]
_UNJUDGED = {
    "mixed": "usage with no conversation label, from a file that holds several conversations. Log that label, or name "
    "its column with {option}.",
    "no_rules": "no cache counts, and no cache rules for the model. Describe its cache in a rules file.",
    "no_cache": "the model has no cache.",
    "rented": "the request names a rented cache, whose content is not in the log.",
    "empty": "neither a request nor an input count.",
    "rejected": "the provider would reject the request as logged, so it was changed on its way.",
}
_LIMITS_BY_FIDELITY = {
    "usage": "have no request body. Unless the provider gave a diagnosis, their causes are inferred from counts, times "
    "and the client's events.",
    "hashes": "have only block hashes, which hide what follows a change. Log the bodies to see edits.",
    "tokens": "have only token ids, so the kind of a change is inferred from its size.",
}


@dataclass(frozen=True)
class Explanation:
    misses: pd.DataFrame
    missed_calls: int
    # The calls that were judged, with the cache split that each was judged by.
    ledger: pd.DataFrame
    # Paid above the plain price for writes that no later call read. It is not part of `lost_usd`, and may overlap it.
    unrepaid_write_usd: float
    notes: list[str]

    @property
    def lost_usd(self) -> float:
        """Of the misses that have a price."""
        return float(self.misses["lost_usd"].sum())

    @cached_property
    def patterns(self) -> pd.DataFrame:
        """Misses with the same cause, sign and fix, the dearest first. `sentence` says what they have in common."""
        return patterns_in(self.misses, self.missed_calls)

    @property
    def finding(self) -> str:
        """What misses cost and which cause cost most, in one sentence."""
        calls, paid_usd = len(self.ledger), float(self.ledger["cost_usd"].sum())
        if not self.missed_calls:
            return f"No misses in {calls:,} call{'s' * (calls != 1)}." if calls else "No call could be judged."
        if paid_usd and self.lost_usd:
            # This is less than the log's bill where some calls are unpriced or could not be judged.
            how = "predicted" if (self.ledger["source"] == "simulated").any() else "paid"
            paid = f"{format_usd(paid_usd)} {how} for {self.ledger['cost_usd'].count():,} calls"
            loss = f"{format_usd(self.lost_usd)}, {self.lost_usd / paid_usd:.1%} of the {paid}"
        else:
            is_unpriced = self.misses["lost_usd"].isna().all()
            loss = f"{self.misses['lost_tokens'].sum():,} tokens{', all unpriced' if is_unpriced else ''}"
        by_cause = self.misses.groupby("cause")["lost_usd" if self.lost_usd else "lost_tokens"].sum()
        cause, share = str(by_cause.idxmax()), by_cause.max() / by_cause.sum()
        pattern, *others = self.misses["pattern"][self.misses["cause"] == cause].unique()
        pattern = CAUSES[cause]["pattern"] if others else pattern
        return f"Cache misses cost {loss}; {share:.0%} of the loss is in misses that {pattern}."

    def summary(self) -> list[str]:
        """The finding, the split that it was judged by, and the unrepaid writes, a sentence each."""
        sentences, calls = [self.finding], len(self.ledger)
        if not calls:
            return sentences
        simulated = int((self.ledger["source"] == "simulated").sum())
        split = "simulated, as the log has no cache counts" if simulated else "those in the log"
        if 0 < simulated < calls:
            split = f"those in the log, and simulated for the {simulated:,} calls that log none"
        if self.missed_calls:
            tokens = self.misses["lost_tokens"].sum()
            sentences.append(f"{self.missed_calls:,} of {calls:,} calls paid again for {tokens:,} tokens.")
        sentences.append(f"Reads and writes are {split}.")
        if self.unrepaid_write_usd:
            premium = format_usd(self.unrepaid_write_usd)
            sentences.append(f"Separately, {premium} went on write premiums for tokens that no later call read.")
        return sentences


def explain_calls(calls: Sequence[Call], scenario: Scenario, with_text: bool = False) -> Explanation:
    """Of the scenario, only the prices, rules and scopes count. `with_text` adds `excerpt`, which holds prompt text."""
    calls = with_inferred_conversations(calls)
    by_position, unjudged = diagnose(calls, scenario, Catalog.load(scenario.rules, scenario.price_date))
    judged = list(by_position.values())
    ledger = build_ledger(
        [_as_billed(calls[position], sent) for position, sent in by_position.items()],
        usages=[sent.usage for sent in judged],
        source="observed",
        token_source=[sent.path.token_source for sent in judged],
        prices=PriceBook.load(scenario.prices, scenario.price_date),
    )
    ledger["source"] = ledger["source"].where(np.array([sent.is_logged for sent in judged], bool), "simulated")
    rates = ledger[_RATES].to_numpy(dtype=float, na_value=np.nan).tolist()
    misses, missed_calls = _table(judged, ledger, rates)
    misses = misses if with_text else misses.drop(columns="excerpt")
    unrepaid_usd = sum(map(_unrepaid_usd, judged, rates), 0.0)
    return Explanation(misses, missed_calls, ledger, unrepaid_usd, _notes(judged, unjudged, misses, ledger))


def _as_billed(call: Call, sent: Sent) -> Call:
    extra = None if sent.is_logged else sent.rules.price_context
    return replace(call, price_context={**(call.price_context or {}), **extra}) if extra else call


def _table(judged: list[Sent], ledger: pd.DataFrame, rates: list[list[float]]) -> tuple[pd.DataFrame, int]:
    """The rows, and the number of calls that have any."""
    ledger_rows, records = [], []
    for row, sent in enumerate(judged):
        for reason, tokens, dollars in _by_cause(sent, rates[row]):
            assert sent.earlier
            ledger_rows.append(row)
            evidence, split = "seen" if reason.is_seen else "inferred", "logged" if sent.is_logged else "simulated"
            pattern, fix = reason.pattern_and_fix(sent.client)
            found = (reason.cause, reason.where, round(tokens), dollars, evidence, fix, pattern, sent.still_read)
            records.append((*found, split, sent.earlier.call.file, sent.earlier.call.line, reason.excerpt))
    shown = ledger.iloc[ledger_rows][["file", "line", "timestamp", "provider", "model", *label_columns(ledger)]]
    shown = shown.rename(columns={name: f"label_{name}" for name in _COLUMNS}).reset_index(drop=True)
    table = pd.DataFrame(records, columns=list(_COLUMNS)).astype(_COLUMNS)
    return pd.concat([shown, table], axis=1), len(set(ledger_rows))


def _by_cause(sent: Sent, rates: list[float]) -> list[tuple[Reason, float, float]]:
    """The tokens and dollars that the call lost to each cause, with the first reason that has that cause."""
    if sum(loss.tokens for loss in sent.losses) < LEAST_TOKENS:
        return []
    totals: dict[str, tuple[Reason, float, float]] = {}
    for loss in sent.losses:
        reason, tokens, dollars = totals.get(loss.reason.cause, (loss.reason, 0.0, 0.0))
        dollars += loss.tokens * (_rate_paid(sent, loss.start, loss.end, rates) - rates[1])
        totals[reason.cause] = reason, tokens + loss.tokens, dollars
    # A difference that another follows at once owns next to nothing, and is still worth a row.
    return [total for total in totals.values() if total[1] >= 1]


def _rate_paid(sent: Sent, start: float, end: float, rates: list[float]) -> float:
    """The mean over a stretch. A prompt is billed as read, then written for long, written, and plain, in that order."""
    plain, _, write, long_write = rates
    long_end = sent.read_tokens + (sent.usage.cache_write_long_tokens or 0)
    written_end = sent.cached_tokens
    bands = ((sent.read_tokens, long_end, long_write), (long_end, written_end, write), (written_end, end, plain))
    parts = ((min(end, high) - max(start, low), rate) for low, high, rate in bands)
    return sum(tokens * rate for tokens, rate in parts if tokens > 0) / (end - start)


def _unrepaid_usd(sent: Sent, rates: list[float]) -> float:
    """The premium on what the call wrote and no later call read. An unpriced call has none."""
    start, end = max(sent.read_tokens, sent.reread_tokens), sent.cached_tokens
    premium = (end - start) * (_rate_paid(sent, start, end, rates) - rates[0]) if end - start >= LEAST_TOKENS else 0
    return premium if premium > 0 else 0


def _notes(judged: list[Sent], unjudged: Counter[str], misses: pd.DataFrame, ledger: pd.DataFrame) -> list[str]:
    calls = len(judged) + unjudged.total()
    reasons = {why: _UNJUDGED[why].format(option=option("columns", {"conversation": "NAME"})) for why in unjudged}
    notes = [f"Not judged, {count:,} of {calls:,} calls: {reasons[why]}" for why, count in unjudged.items()]
    for fidelity, count in Counter(sent.call.fidelity for sent in judged if sent.call.fidelity != "text").items():
        notes.append(f"{count:,} of {calls:,} calls {_LIMITS_BY_FIDELITY[fidelity]}")
    notes += filter(None, [inference_note([sent.call for sent in judged])])
    if misses["lost_usd"].isna().any():
        # A log's own cost does not say what a miss lost, so only list prices count here.
        totals = Totals([ledger.assign(cost_usd=ledger["cost_usd"].where(ledger["input_usd_per_token"].notna()))])
        models, remedy = totals.unpriced_models(), totals.price_remedy()
        notes.append(f"The dollars leave out models without a price: {models}. {remedy}")
    rested_on = {sent.rules.name: sent.rules for sent in judged if sent.losses}
    notes += (note.text for note in unconfirmed_notes(rested_on.values()))
    # Said even with no miss, since such a cache has hardly any.
    if any(sent.rules is ANY_CACHE for sent in judged):
        notes.append("Models without cache rules are taken to have a plain prefix cache that never expires.")
    return notes
