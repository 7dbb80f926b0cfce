import gzip
import json
import re
from array import array

import pandas as pd
import pytest
from msgspec.structs import replace

import cachelab
from benchmarks.planted_layouts import FAULTS, planted_log
from cachelab.analysis.optimize.changes import MOVE_ALL, Change
from cachelab.analysis.optimize.groups import Audience, later_calls
from cachelab.analysis.optimize.replays import Replays, Setup
from cachelab.analysis.optimize.shortening import as_sizes, cap_growth, compact, trim_tool_results
from cachelab.billing.prices import PriceBook
from cachelab.core.call import Call
from cachelab.core.errors import InputError
from cachelab.core.evidence import Evidence
from cachelab.core.prompt import Block, BlockHashes, Marker, Message, Prompt
from cachelab.core.usage import Usage
from cachelab.logs.reading import read_log
from cachelab.providers.catalog import Catalog
from cachelab.providers.view import Memo
from cachelab.simulation.scenario import Scenario
from cachelab.simulation.simulate import simulate
from tests.logs.samples import write_lines

MODEL = "claude-sonnet-4-6"  # $3 a million; reads $0.30, writes $3.75 and $6.
START = 1_796_000_000.0


def replayed_usd(log, **settings):
    return cachelab.replay(log, **settings).expected_cost_usd.sum()


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "gpt-5.5", "gpt-6.2-sol", "deepseek-flash"])
@pytest.mark.parametrize("faults", [*((fault,) for fault in FAULTS), FAULTS], ids="+".join)
def test_the_rewritten_log_recovers_what_planted_faults_cost(tmp_path, model, faults):
    faulty = planted_log(tmp_path / "faulty.jsonl", model, faults, conversations=6)
    mended = planted_log(tmp_path / "mended.jsonl", model, faults, conversations=6, mended=True)
    result = cachelab.optimize(faulty, tmp_path / "out", risky=False)
    after = replayed_usd(tmp_path / "out" / "calls.jsonl")
    assert after == pytest.approx(result.cost_after_usd, rel=0.002)
    assert result.cost_usd - after >= 0.95 * (result.cost_usd - replayed_usd(mended))
    assert after < result.cost_usd
    assert result.plan.saving_usd.sum() == pytest.approx(result.saving_usd)
    assert result.plan.saving_usd.is_monotonic_decreasing
    assert result.saving_usd <= result.ceiling_usd


def test_a_clean_log_gets_no_plan_and_is_written_as_it_was(tmp_path):
    log = planted_log(tmp_path / "clean.jsonl")
    assert cachelab.optimize(log, tmp_path / "out").plan.empty

    def requests(path):
        return [json.loads(line)["request"] for line in path.read_text().splitlines()]

    assert requests(tmp_path / "out" / "calls.jsonl") == requests(log)
    assert list(pd.read_csv(tmp_path / "out" / "plan.csv"))[:4] == ["change", "saving_usd", "cost_after_usd", "risk"]


def test_changes_that_pay_only_together_are_found(tmp_path):
    log = planted_log(tmp_path / "log.jsonl", faults=["timestamp"], marked=False)
    assert cachelab.optimize(log, risky=False).plan.change.tolist() == ["layout=timestamp_last markers=rolling"]


def test_a_later_row_keeps_its_markers_in_front_of_what_an_earlier_row_moved(tmp_path):
    calls = read_log(planted_log(tmp_path / "log.jsonl", faults=["timestamp"])).calls
    calls = [replace(call, prompt=replace(call.prompt, markers=call.prompt.markers[:1])) for call in calls]
    plan = cachelab.optimize(calls, risky=False).plan
    assert plan.change.tolist() == ["layout=timestamp_last", "markers=rolling"]
    assert plan.how[1].endswith("on the block before the moved text, and nowhere else.")


def test_a_fault_that_begins_late_is_mended_and_said_not_to_be_held_out(tmp_path):
    clean = read_log(planted_log(tmp_path / "a.jsonl")).calls
    faulty = read_log(planted_log(tmp_path / "b.jsonl", faults=["tool_order"], conversations=13)).calls[-15:]
    result = cachelab.optimize(clean + faulty, risky=False)
    assert result.plan.change.tolist() == ["layout=stable_tools"]
    assert any("not held out" in note for note in result.notes)
    assert result.held_out_saving_usd == 0 < result.saving_usd
    assert result.plan.held_out_saving_usd.isna().all()


def chats(gaps_by_conversation, tokens=100_000):
    calls = []
    for number, gaps in enumerate(gaps_by_conversation):
        at = START + number
        for gap in (0, *gaps):
            at += gap
            usage = Usage(tokens, output_tokens=0)
            calls.append(Call(model=MODEL, started_at=at, usage=usage, labels={"conversation": str(number)}))
    return calls


def test_keep_alives_worked_by_hand():
    # As logged: 3 writes at $0.375. With one keep-alive: a write, 2 reads and 3 keep-alives at $0.03.
    result = cachelab.optimize(chats([[400, 400]] * 10), risky=False)
    row = result.plan.iloc[0]
    assert result.plan.change.tolist() == ["keep_alives=1"]
    assert [row.saving_usd, row.cost_after_usd, row.held_out_saving_usd] == pytest.approx([6, 5.25, 2.4], rel=1e-3)
    assert re.search(r"\$0.300\d spent after conversations had ended", row.how)
    assert result.least_cost_usd == pytest.approx(10 * (0.375 + 2 * 0.03), rel=1e-3)
    assert len(result.calls) == 60


def test_the_ceiling_takes_in_logged_misses_that_the_rules_cannot_see():
    missed = Usage(100_000, 0, 100_000, 0, 0)
    result = cachelab.optimize([replace(call, usage=missed) for call in chats([[10]])], risky=False)
    assert (result.cost_usd, result.ceiling_usd) == pytest.approx((0.75, 0.345), rel=1e-3)
    assert "`cachelab explain`" in result.summary()[-1]


def test_no_saving_is_promised_on_misses_that_the_log_did_not_have():
    hit = Usage(100_000, 100_000, 0, 0, 0)
    result = cachelab.optimize([replace(call, usage=hit) for call in chats([[400, 400]])], risky=False)
    assert (result.cost_usd, result.saving_usd) == pytest.approx((0.09, 0))
    assert result.headline.startswith("We found no change to caching that lowers this $0.0900 bill: 100% of the input")


def test_a_clients_user_is_told_only_what_the_client_can_do():
    calls = chats([[400, 400]] * 10)
    claude_code, codex = (
        cachelab.optimize([replace(call, client=name) for call in calls]) for name in ("claude_code", "codex")
    )
    assert claude_code.plan.change.tolist() == ["ttl=1h"]
    assert claude_code.headline.endswith("bill, set `promptCacheTtl` to 1h in Claude Code.")
    assert codex.plan.empty
    assert codex.headline.endswith("we know of no cache setting in Codex.")
    assert claude_code.risky.empty
    assert not claude_code.targets


def test_a_client_is_offered_compaction_in_a_way_that_it_allows():
    calls = [replace(call, client="claude_code") for call in sizes(*range(10_000, 200_000, 5000)).calls]
    assert cachelab.optimize(calls).risky.how.item().endswith("set CLAUDE_CODE_AUTO_COMPACT_WINDOW=100000.")
    assert cachelab.optimize(calls, compact_at=50_000).risky.how.item().endswith("run /compact at that length.")


def test_loading_tools_up_front_is_worth_the_misses_after_a_tool_search():
    first, second = (
        replace(call, client="claude_code", usage=Usage(100_000, 0, 100_000, 0, 0)) for call in chats([[9]])
    )
    result = cachelab.optimize([first, replace(second, evidence=Evidence(events=("tool_search",)))])
    assert result.risky.set_index("change").saving_usd.to_dict() == {"tools_up_front": pytest.approx(0.345, rel=1e-3)}


def test_one_setting_is_chosen_for_all_of_a_clients_models():
    pausing, busy = chats([[400, 400]] * 2, 10_000), chats([[10] * 3] * 2)
    calls = [*pausing, *(replace(call, model="claude-opus-4-6", labels={}) for call in busy)]
    assert not cachelab.optimize(calls, risky=False).plan.empty
    assert cachelab.optimize([replace(call, client="claude_code") for call in calls], risky=False).plan.empty


def test_a_sub_agent_with_long_turns_gets_the_clients_own_setting(cases):
    result = cachelab.optimize(cases / "misses/subagent-long-turns.jsonl.gz")
    assert result.plan.change.tolist() == ["ttl=1h"]
    assert result.headline.endswith("set `subagentPromptCacheTtl` to 1h in Claude Code.")
    assert not result.risky.change.str.contains("batch|model").any()


def test_a_nonce_header_gets_a_plan_for_most_of_the_bill(cases):
    result = cachelab.optimize(cases / "misses/nonce-header.jsonl.gz")
    assert result.ceiling_usd / result.cost_usd == pytest.approx(0.6, abs=0.01)
    assert result.saving_usd > 0.9 * result.ceiling_usd  # The rest is lost to the provider's 256-token blocks.
    assert "CLAUDE_CODE_ATTRIBUTION_HEADER=0" in result.headline


def with_many_tools(cases, tmp_path, repeats_last=False):
    """As real agents have them: far more than the provider's minimum, in front of the header."""
    records = list(map(json.loads, gzip.decompress((cases / "misses/nonce-header.jsonl.gz").read_bytes()).splitlines()))
    for record in records:
        tools = record["request"]["tools"]
        record["request"]["tools"] = [tool | {"name": f"{tool['name']}_{n}"} for n in range(20) for tool in tools]
        record["response"]["usage"]["input_tokens"] += 19 * 600
    again = [records[-1] | {"timestamp": f"2026-12-15T09:03:{second}Z"} for second in (10, 20, 30)]
    return write_lines(tmp_path / "calls.jsonl", records + again * repeats_last)


def test_a_nonce_that_also_costs_the_tools_before_it_is_one_cause_with_a_plan(cases, tmp_path):
    log = with_many_tools(cases, tmp_path)
    result, misses = cachelab.optimize(log), cachelab.explain(log)
    assert set(misses["cause"]) == {"volatile_value"}
    assert result.saving_usd == pytest.approx(misses["lost_usd"].sum(), rel=0.01)
    assert cachelab.replay(log, ttl="1h")["cache_read_tokens"].sum() == 0


def test_a_model_that_also_misses_unchanged_requests_gets_no_such_plan(cases, tmp_path):
    log = with_many_tools(cases, tmp_path, repeats_last=True)
    assert cachelab.optimize(log).saving_usd == 0
    assert "unexplained" in set(cachelab.explain(log)["cause"])


def at_endpoint(calls, name):
    return [replace(call, labels={"endpoint": name, "conversation": name + call.thread}) for call in calls]


def test_endpoints_get_their_own_plans_unless_they_serve_the_same_conversations():
    calls = at_endpoint(chats([[3000] * 3] * 5), "slow") + at_endpoint(chats([[400, 400]] * 5), "quick")
    result = cachelab.optimize(calls, risky=False)
    assert dict(zip(result.plan.endpoint, result.plan.change, strict=True)) == {
        "slow": "ttl=1h",
        "quick": "keep_alives=1",
    }
    assert result.headline.endswith("ask for a cache lifetime of 1h on slow.")
    assert "Without them, `cachelab.apply` saves" in " ".join(result.summary())
    assert [target.edits.ttl for target in result.targets] == ["1h", "1h"]
    shared = [
        replace(call, labels=call.labels | {"endpoint": "ab"[n % 2]}) for n, call in enumerate(chats([[3000] * 3]))
    ]
    assert cachelab.optimize(shared, risky=False).plan.endpoint.tolist() == [""]


def test_endpoints_that_share_an_opening_are_priced_together(tmp_path):
    calls = read_log(planted_log(tmp_path / "log.jsonl", faults=["tool_order"])).calls
    calls = [replace(call, labels={"endpoint": "ab"[n // 5 % 2]}) for n, call in enumerate(calls)]
    result = cachelab.optimize(calls, tmp_path, risky=False)
    assert set(result.plan.endpoint) == {"a", "b"}
    assert result.cost_usd == pytest.approx(replayed_usd(calls))
    assert result.cost_after_usd == pytest.approx(replayed_usd(tmp_path / "calls.jsonl"))
    assert result.plan.saving_usd.sum() == pytest.approx(result.saving_usd)


def test_no_file_holds_a_credential(tmp_path):
    secrets = [f"hunter{name}Secret0123456789" for name in "ABCDE"] + ["sk-ant-api03-" + "aB3" * 12]
    log = planted_log(tmp_path / "log.jsonl", faults=["timestamp", "tool_order", "json_drift"], conversations=2)
    lines = list(map(json.loads, log.read_text().splitlines()))
    for line in lines:
        request = line["request"]
        request["mcp_servers"] = [{"name": "m", "authorization_token": secrets[0]}]
        request["vendor"] = {"a": [{"b": {"c": [{"api_key": secrets[1]}]}}]}
        request["tools"].append({"type": "mcp", "headers": {"X-Key": secrets[2]}})
        request["messages"][0]["content"][0]["text"] += json.dumps({"db": {"password": secrets[3]}})
        request["system"][0]["text"] = f"Key {secrets[5]} at {request['system'][0]['text']}"
        line["labels"] = {"access_token": secrets[4]}
    log.write_text("\n".join(map(json.dumps, lines)))
    assert len(cachelab.optimize(log, tmp_path / "out").plan)
    written = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert [secret for secret in secrets if secret in written] == []


def test_an_empty_plan_says_why():
    # One write of 100,000 tokens costs $0.60 for an hour, and $0.375 for five minutes.
    assert cachelab.optimize(chats([[10]]), risky=False).headline.endswith("a lifetime of 1h would cost $0.2250 more.")
    assert cachelab.optimize(chats([[10]], 100), risky=False).headline.endswith("minimum of 1,024 tokens.")


def test_a_shorter_lifetime_is_not_advised_where_writes_are_free(public_data):
    assert "in_memory" not in " ".join(cachelab.optimize(public_data("recorded/openai"), risky=False).plan.change)


def test_long_gaps_get_the_long_lifetime():
    assert cachelab.optimize(chats([[3000] * 3] * 10), risky=False).plan.change.tolist() == ["ttl=1h"]


def test_the_later_calls_have_no_say_in_timing():
    assert cachelab.optimize(chats([[10, 10]] * 6 + [[400, 400]] * 4), risky=False).plan.empty
    result = cachelab.optimize(chats([[400, 400]] * 6 + [[10, 10]] * 4), risky=False)
    assert result.held_out_saving_usd == pytest.approx(-4 * 0.03, rel=1e-3)


def test_a_choice_that_loses_more_later_is_rejected():
    result = cachelab.optimize(chats([[400, 400]] * 6, 2000) + chats([[10, 10]] * 10)[18:], risky=False)
    assert result.plan.empty
    assert result.notes[0].startswith(f"Rejected for {MODEL}: keep_alives=1")
    assert result.held_out_saving_usd < 0


def test_a_rewritten_hash_trace_replays_to_the_plans_figure(tmp_path):
    def hashed(call):
        ids = array("Q", [*range(50), *[100 + int(call.labels["conversation"])] * 50])
        return replace(call, prompt=BlockHashes(ids, 1000, "trace"))

    result = cachelab.optimize(list(map(hashed, chats([[400, 400]] * 10))), tmp_path, risky=False)
    assert replayed_usd(tmp_path / "calls.jsonl") == pytest.approx(result.plan.cost_after_usd.iloc[-1])


def test_one_long_conversation_is_split_by_time():
    assert later_calls(chats([[1] * 19])).tolist() == [False] * 12 + [True] * 8
    assert not later_calls(chats([[1] * 18])).any()


def test_a_fan_out_gets_a_warm_up():
    system = Message("system", (Block("text", "Be kind to all who write in. " * 2000),))
    calls = [
        Call(
            model=MODEL,
            started_at=START + number / 100,
            first_token_at=START + 2,
            prompt=Prompt((system, Message("user", (Block("text", f"Question {number}"),))), (Marker(0, 0),)),
        )
        for number in range(10)
    ]
    assert cachelab.optimize(calls, risky=False).plan.change.tolist() == ["warm_up=true"]


def sizes(*lengths):
    calls = [
        Call(model=MODEL, started_at=START + at, usage=Usage(n, output_tokens=100)) for at, n in enumerate(lengths)
    ]
    return as_sizes(calls, [call.usage for call in calls])


def test_compaction_and_capping_worked_by_hand():
    def lengths(sized):
        return [call.usage.input_tokens for call in sized.calls]

    # The third call is summarized. The side call of 500 tokens is a thread of its own.
    compacted = compact(sizes(10_000, 40_000, 60_000, 500, 70_000), 50_000)
    assert lengths(compacted) == [10_000, 40_000, 60_000, 14_000, 500, 24_000]
    assert compacted.origins == [0, 1, 2, 2, 3, 4]
    assert lengths(cap_growth(sizes(10_000, 40_000, 41_000), 2000)) == [10_000, 12_100, 13_100]


def test_trimming_shrinks_the_logged_total():
    result = Message("tool", (Block("tool_result", "word " * 10_000),))
    (call,) = trim_tool_results([Call(prompt=Prompt((result,)), usage=Usage(12_000))], 1000, "openai")
    assert 500 < len(call.prompt.messages[0].blocks[0].text.split()) < 1500
    assert 1000 <= call.usage.input_tokens < 5000


def test_risky_changes_are_priced_apart():
    calls = sizes(*range(10_000, 200_000, 5000)).calls
    result = cachelab.optimize(calls, compare="claude-opus-4-6")
    savings = result.risky.set_index("change").saving_usd
    assert result.plan.empty
    assert savings["batch_with_hits"] == pytest.approx(result.cost_usd / 2)
    assert savings["model=claude-opus-4-6"] == pytest.approx(-result.cost_usd * 2 / 3)
    assert savings["compact_at=100000"] > 0 < savings["trim_to=2000"]
    assert savings["batch_without_hits"] < 0
    assert "none" not in set(result.risky.risk)


def test_unpriced_calls_are_left_out_and_counted():
    unknown = [Call(model="gpt-5-imaginary<b>", usage=Usage(5000))]
    result = cachelab.optimize(chats([[10]]) + unknown)
    assert result.notes[0].startswith("Left out 1 of 3 calls: gpt-5-imaginary<b> is unpriced")
    assert result.calls[-1] is unknown[0]
    assert "<b>" not in result._repr_html_()
    with pytest.raises(InputError, match="unpriced"):
        cachelab.optimize(unknown)
    assert cachelab.optimize([Call(usage=Usage(5000))], model=MODEL).cost_usd > 0


def test_the_command(tmp_path, cli):
    log = planted_log(tmp_path / "calls.jsonl", faults=["timestamp"])
    finished = cli("optimize", log, "--out", tmp_path / "out")
    assert finished.code == 0
    assert finished.out.startswith("To save $")
    assert "layout=timestamp_last" in finished.out
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "calls.jsonl",
        "plan.csv",
        "plan.yaml",
        "risky.csv",
    ]
    for arguments, message in [
        (["--out", tmp_path], "would overwrite an input"),
        (["--out", log], "Give a folder"),
        (["--compare", "gpt-5-imaginary"], "unpriced"),
        (["--compact-at", "0"], "1 or more"),
    ]:
        refused = cli("optimize", log, *arguments)
        assert (refused.code, message in refused.err) == (2, True)


def test_on_real_transcripts_misses_are_the_small_part(public_data):
    result = cachelab.optimize(public_data("logs/claude-code"), risky=False)
    assert 0.07 < result.ceiling_usd / result.cost_usd < 0.13
    assert result.read_cost_usd / result.cost_usd == pytest.approx(0.42, abs=0.01)


@pytest.mark.parametrize("folder", ["claude-code", "codex", "pi", "opencode"])
def test_on_real_logs_no_saving_exceeds_the_bill_and_the_advice_is_possible(public_data, folder):
    result = cachelab.optimize(public_data(f"logs/{folder}"))
    assert 0 <= result.saving_usd <= result.ceiling_usd <= result.cost_usd - result.output_cost_usd
    assert not pd.concat([result.plan, result.risky]).change.str.contains("keep_alives|batch|warm_up").any()


def test_on_the_weka_traces_the_plan_beats_each_plain_choice(public_data):
    calls = read_log(public_data("traces/weka-claude-code")).calls
    plain = [Scenario(ttl="5m"), Scenario(ttl="1h"), Scenario(ttl="5m", keep_alives=2)]
    cheapest = min(simulate(calls, scenario).ledger.cost_usd.sum() for scenario in plain)
    assert cachelab.optimize(calls, risky=False).cost_after_usd <= cheapest


@pytest.mark.parametrize("model", ["claude-sonnet-5-6", "gpt-6.2-sol", "deepseek-flash"])
@pytest.mark.parametrize("has_counts", [False, True])
def test_a_bound_is_never_above_the_cost(tmp_path, model, has_counts):
    calls = read_log(planted_log(tmp_path / "log.jsonl", model, FAULTS, conversations=8)).calls
    if has_counts:
        calls = [replace(call, usage=each.usage) for call, each in zip(calls, simulate(calls).outcomes, strict=True)]
    setup = Setup(Scenario(), Catalog.load(), PriceBook.load(), Memo(), lambda: None)
    group = Replays(calls, Audience(), list(range(len(calls))), setup)
    layouts = [frozenset(), frozenset(group.layouts) - {MOVE_ALL}]
    others = [("markers", "none"), ("markers", "system"), ("markers", "rolling"), ("keep_alives", 2), ("warm_up", True)]
    for choice in (layout | {Change(*other)} for layout in layouts for other in others):
        bound, cost = group.at_least(choice), group.cost(choice)
        assert 0 < bound.earlier <= cost.earlier
        assert bound.total < cost.total


def test_another_model_with_the_same_lifetimes_keeps_the_plans():
    result = cachelab.optimize(chats([[3000] * 3] * 10), compare="claude-opus-4-6")
    assert result.plan.change.tolist() == ["ttl=1h"]
    cost = result.risky.set_index("change").cost_after_usd["model=claude-opus-4-6"]
    assert cost == pytest.approx(result.cost_after_usd * 5 / 3)


def test_sums_of_calls_are_not_passed_off_as_part_of_the_replayed_bill():
    daily = Call(model=MODEL, usage=Usage(900_000), price_context={"aggregate": "short"})
    result = cachelab.optimize([*chats([[10]]), daily], risky=False)
    assert "that could be replayed" in result.headline
    assert result.notes[0].startswith("Left out 1 of 3 rows: they are sums of calls")


def test_an_empty_plan_speaks_of_the_model_that_costs_most():
    small = [replace(call, model="claude-opus-4-6") for call in chats([[10]] * 50, 100)]
    headline = cachelab.optimize(small + chats([[10]], 2000), risky=False).headline
    assert "for claude-opus-4-6, every prompt is under the cache's minimum" in headline


def test_a_converse_user_is_told_to_place_cache_points():
    system = Message("system", (Block("text", "Be kind to all who write in. " * 2000),))
    prompts = (Prompt((system, Message("user", (Block("text", f"{n}?"),))), api="converse") for n in range(5))
    calls = [Call(model=MODEL, provider="bedrock", api="converse", prompt=prompt) for prompt in prompts]
    assert cachelab.optimize(calls, risky=False).plan.how[0].startswith("Put `cachePoint` on the shared system prompt")


def test_a_batch_keeps_the_fees_for_searches_and_the_price_of_its_region():
    frame = pd.DataFrame({"timestamp": [1_790_000_000, 1_790_009_000], "model": "claude-sonnet-4-6"})
    frame = frame.assign(input_tokens=100_000, cache_read_tokens=0, output_tokens=0, web_searches=5, inference_geo="us")
    risky = cachelab.optimize(frame, compare=["deepseek-flash"]).risky.set_index("change")
    halved = 2 * (0.3 * 1.1 / 2 + 0.05)
    assert list(risky.loc[["batch_with_hits", "batch_without_hits"], "cost_after_usd"]) == pytest.approx([halved] * 2)
    assert "Web searches cost" in risky.loc["model=deepseek-flash", "how"]
    assert "Web searches cost" in " ".join(cachelab.replay(frame, model="deepseek-flash").attrs["notes"])
