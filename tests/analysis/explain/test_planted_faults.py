"""Generated logs whose faults are known, and real ones."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import cachelab
from cachelab.analysis.explain.causes import CAUSES
from cachelab.core.usage import Usage
from cachelab.workloads.faults import FAULTS
from cachelab.workloads.planted import SAMPLE, Agent, sample_calls, with_usage

_MARKERS = {"no_marker", "marker_misplaced", "lookback_exceeded"}
# Each target: the model, the API, and the faults that cannot happen there.
TARGETS = {
    "anthropic": ("claude-sonnet-4-6", "messages", set()),
    "converse": ("claude-sonnet-4-6", "converse", set()),
    "openai": ("gpt-5.4", "chat.completions", _MARKERS),
    "responses": ("gpt-6.2-sol", "responses", {"no_marker", "lookback_exceeded"}),
    "gemini": ("gemini-2.5-flash", "generateContent", {*_MARKERS, "setting_changed"}),
    "deepseek": ("deepseek-flash", "chat.completions", {*_MARKERS, "setting_changed", "below_minimum"}),
}


def agent(target):
    """A new one each time, as its random numbers would otherwise depend on which tests ran before."""
    model, api, _ = TARGETS[target]
    return Agent(target, model, seed=1, system_tokens=2200, api=api)


def planted(target, faults):
    """Without labels, so that nothing tells which call continues which."""
    return [replace(call, labels={}) for call in with_usage(agent(target).calls(faults, conversations=3, turns=7))]


def share_of(misses, causes):
    return misses["lost_usd"][misses["cause"].isin(causes)].sum() / misses["lost_usd"].sum()


def test_every_cause_that_the_rules_can_produce_can_be_planted():
    assert {*FAULTS, "write_delay", "no_checkpoint", "dropped", "unexplained"} == CAUSES.keys()


@pytest.mark.parametrize("target", TARGETS)
def test_a_healthy_log_gets_no_blame(target):
    assert cachelab.explain(planted(target, [])).empty


@pytest.mark.parametrize(
    ("target", "fault"), [(target, fault) for target in TARGETS for fault in FAULTS if fault not in TARGETS[target][2]]
)
def test_lost_dollars_go_to_the_planted_fault(target, fault):
    assert share_of(cachelab.explain(planted(target, [fault])), [fault]) >= 0.95


@pytest.mark.parametrize("fault", ["volatile_value", "tool_order", "serialization_drift", "no_marker", "expired"])
def test_lost_dollars_are_what_the_fault_adds_to_the_bill(fault):
    calls = planted("anthropic", [fault])
    # Healthy calls of the same lengths: each reads all that its conversation sent before, or else the opening.
    ideal = cachelab.replay(with_usage(agent("anthropic").calls([], 3, 7)))
    ledger = cachelab.bill(calls)
    floor = ideal["cache_read_tokens"][ideal["cache_read_tokens"] > 0].min()
    threads = [call.prompt.messages[2] for call in calls]
    reusable = (ledger["input_tokens"].groupby([id(thread) for thread in threads]).shift() - 3).fillna(floor)[1:]
    lost = (reusable - ledger["cache_read_tokens"][1:]).clip(lower=0).sum()
    assert cachelab.explain(calls)["lost_tokens"].sum() == pytest.approx(lost, rel=0.02)


@settings(max_examples=25)
@given(st.sampled_from(["anthropic", "openai"]), st.sets(st.sampled_from(sorted(FAULTS)), min_size=2, max_size=4))
def test_several_faults_at_once(target, faults):
    faults = faults - TARGETS[target][2] - {"below_minimum"} | {"tool_order"}
    calls = [replace(call, line=number) for number, call in enumerate(planted(target, sorted(faults)))]
    misses = cachelab.explain(calls)
    assert share_of(misses, faults) >= 0.95
    for number, tokens in misses.groupby("line")["lost_tokens"].sum().items():
        assert tokens <= calls[number].usage.input_tokens - calls[number].usage.cache_read_tokens + 2


def test_a_simulated_split_gives_the_same_verdicts_as_a_logged_one():
    calls = planted("anthropic", ["history_edit", "expired"])
    logged, simulated = cachelab.explain(calls), cachelab.explain([replace(call, usage=Usage()) for call in calls])
    assert list(logged["cause"]) == list(simulated["cause"])
    assert list(logged["lost_tokens"]) == pytest.approx(list(simulated["lost_tokens"]), abs=2)
    assert (set(logged["split"]), set(simulated["split"])) == ({"logged"}, {"simulated"})


def test_the_samples_endpoints_have_the_faults_that_the_docs_give_them():
    misses = cachelab.explain(sample_calls())
    for endpoint, (_, faults) in SAMPLE.items():
        # Each day begins on a cold cache.
        assert {*misses["cause"][misses["endpoint"] == endpoint], "expired"} == {*faults, "expired"}


def test_the_claude_code_capture_has_one_break(public_data):
    (capture,) = public_data("conversations/api-captures").glob("claude-code-*")
    misses = cachelab.explain(capture)
    assert misses[["line", "cause", "evidence"]].to_numpy().tolist() == [[8, "tools_changed", "seen"]]
    assert misses["lost_tokens"][0] == pytest.approx(34_685 - 15_175, abs=10)


@pytest.mark.parametrize("name", ["codex-cli-agent", "opencode-build", "opencode-plan", "copilot-ask"])
def test_healthy_captures_get_no_blame(public_data, name):
    assert cachelab.explain(public_data("conversations/api-captures") / f"{name}.json.gz").empty


def test_misses_are_about_a_tenth_of_the_claude_code_transcripts_bill(public_data):
    transcripts = public_data("logs/claude-code")
    misses = cachelab.explain(transcripts)
    assert set(misses["evidence"]) == {"inferred"}
    assert 0.08 < misses["lost_usd"].sum() / cachelab.bill(transcripts)["cost_usd"].sum() < 0.12


def test_block_hashes_show_expiry(public_data):
    misses = cachelab.explain(public_data("traces/weka-claude-code") / "trace_0003.json.gz")
    assert share_of(misses, ["expired"]) > 0.5
