"""What Claude Code bills outside its transcripts' replies: side calls, and the rest of a session's own totals."""

import pytest

import cachelab
from cachelab.core.usage import Usage
from cachelab.logs.reading import read_log
from cachelab.logs.times import parse_time
from tests.logs.samples import CLAUDE, assistant_line, at, cost, user_line, write_lines

# One `assistant_line`: 10 uncached, 1,000 read, 200 written and 5 of output, at $3, $0.30, $3.75 and $15 a million.
CALL_USD = 0.001155
HAIKU = "claude-haiku-4-5-20251001"


def used(calls=0, uncached=0, output=0, **more):
    return {
        "inputTokens": 10 * calls + uncached,
        "cacheReadInputTokens": 1000 * calls,
        "cacheCreationInputTokens": 200 * calls,
        "cacheCreationEphemeral1hInputTokens": 0,
        "outputTokens": 5 * calls + output,
        **more,
    }


def totals(by_model, session="s1", start=1):
    return {"type": "cost-state", "sessionId": session, "startTime": start, "modelUsage": by_model}


@pytest.mark.parametrize(
    ("states", "extra_usd"),
    [
        ([{CLAUDE: used(2)}], 0),
        ([{CLAUDE: used(2, uncached=1000, output=100)}], 0.0045),
        ([{CLAUDE: used(1)}, {CLAUDE: used(3)}, {CLAUDE: used(3)}], CALL_USD),
        ([{CLAUDE: used(2), HAIKU: used(uncached=1000, webSearchRequests=2)}], 0.001 + 0.02),
        ([{CLAUDE: used(1), f"{CLAUDE}[1m]": used(2)}], CALL_USD),
        ([{f"global.anthropic.{CLAUDE}-v1:0": used(3)}], CALL_USD),
        # The session went on after its last totals, or they know its model by another name.
        ([{CLAUDE: used(1)}], 0),
        ([{"my-alias": used(3)}], 0),
    ],
)
def test_the_bill_is_the_sessions_own_total(tmp_path, states, extra_usd):
    lines = [user_line(), assistant_line(1), assistant_line(2, 9), *map(totals, states)]
    log = write_lines(tmp_path / "s1.jsonl", lines)
    assert cost(log) == pytest.approx(2 * CALL_USD + extra_usd)
    assert cachelab.replay(log)["cost_usd"].sum() == pytest.approx(2 * CALL_USD + extra_usd)


def test_the_rest_adds_no_call_and_is_named_also_from_a_saved_ledger(tmp_path, cli):
    log = write_lines(tmp_path / "s1.jsonl", [assistant_line(1), totals({CLAUDE: used(1, uncached=1000)})])
    for result in (cli("bill", log, "--out", tmp_path / "ledger.csv"), cli("bill", tmp_path / "ledger.csv")):
        assert "1 call: $0.0042" in result.out
        assert "$0.0030 of the bill is usage that shows only in the client's own totals" in result.err


def test_totals_settle_a_sub_agents_placeholder_and_count_its_repeats_once(tmp_path):
    unfinished = assistant_line(2, agentId="a1", isSidechain=True)
    unfinished["message"]["stop_reason"] = None
    progress = {"parentUuid": None, "sessionId": "s1", "data": {"message": unfinished, "agentId": "a1"}}
    write_lines(tmp_path / "s1/subagents/agent-a1.jsonl", [unfinished])
    write_lines(tmp_path / "s1.jsonl", [assistant_line(1), progress, totals({CLAUDE: used(2, output=1000)})])
    assert cost(tmp_path) == pytest.approx(2 * CALL_USD + 0.015)
    assert not any(call.evidence and call.evidence.output_is_partial for call in read_log(tmp_path).calls)


@pytest.mark.parametrize("has_parent", [True, False])
def test_a_fork_goes_on_from_its_parents_totals(tmp_path, has_parent):
    copied = assistant_line(1, sessionId="fork", requestSessionId="s1")
    own = [assistant_line(2, 9, sessionId="fork"), totals({CLAUDE: used(2, uncached=1000)}, "fork")]
    write_lines(tmp_path / "fork.jsonl", [copied, *own])
    if has_parent:
        write_lines(tmp_path / "s1.jsonl", [assistant_line(1), totals({CLAUDE: used(1, uncached=1000)})])
    assert cost(tmp_path) == pytest.approx(2 * CALL_USD + 0.003)
    assert [call.labels["session"] for call in read_log(tmp_path).calls[:2]] == ["s1", "fork"]


def test_a_compaction_is_billed_from_the_record_of_side_calls(tmp_path):
    def line(uuid, parent, second, **fields):
        head = {"parentUuid": parent, "isSidechain": True, "agentId": "model-calls"}
        return head | {"uuid": uuid, "sessionId": "s1", "timestamp": at(second), **fields}

    usage = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "output_tokens": 100}
    side_calls = [
        line("a", None, 20, attachment={"type": "model_call", "sent": {"model": CLAUDE}}),
        line("b", "a", 20, message={"role": "user", "content": "Summarise"}),
        line("c", "b", 30, attachment={"type": "model_call", "came": {"requestId": None, "usage": usage}}),
        line("d", None, 40, attachment={"type": "model_call", "sent": {"model": CLAUDE}}),
        line("e", "d", 41, attachment={"type": "model_call", "came": {"isAborted": True}}),
    ]
    record = write_lines(tmp_path / "s1/subagents/model-calls/calls.jsonl.record", side_calls)
    [call] = read_log(record).calls
    assert (call.usage.input_tokens, call.started_at, call.labels["agent"]) == (11_000, parse_time(at(20)), "side call")
    total = used(1, uncached=1000, output=100, cacheReadInputTokens=11_000)
    write_lines(tmp_path / "s1.jsonl", [assistant_line(1), totals({CLAUDE: total})])
    assert cost(tmp_path) == pytest.approx(CALL_USD + 0.0075)


def test_a_call_starts_when_its_request_was_recorded(tmp_path):
    blob = {"type": "api-request-blob", "sessionId": "s1", "message": {"role": "user", "content": "A copy"}}
    request = {"type": "api-request", "sessionId": "s1", "shapeHash": "h", "timestamp": at(32)}
    lines = [user_line(0), blob, assistant_line(1, 20), user_line(30), blob, request, assistant_line(2, 50)]
    calls = read_log(write_lines(tmp_path / "s1.jsonl", lines)).calls
    assert [call.started_at for call in calls] == [parse_time(at(0)), parse_time(at(32))]
    assert calls[0].usage == Usage(1210, 1000, 200, None, 5)


def test_a_compaction_that_nothing_accounts_for_is_named(tmp_path):
    lines = [assistant_line(1), user_line(9, type="system", subtype="compact_boundary", message=None)]
    [note] = read_log(write_lines(tmp_path / "s1.jsonl", lines)).notes()
    assert "no usage for some compactions" in note
    assert read_log(write_lines(tmp_path / "s2.jsonl", [*lines, totals({CLAUDE: used(2)})])).notes() == []
    (tmp_path / "s1/subagents/model-calls").mkdir(parents=True)
    assert read_log(tmp_path / "s1.jsonl").notes() == []


@pytest.mark.parametrize("has_transcript", [False, True])
def test_the_printed_stream_has_its_output_only_in_each_turns_result(tmp_path, has_transcript):
    def printed(number, **fields):
        message = assistant_line(number, usage={"output_tokens": 1})["message"] | {"stop_reason": None}
        return {"type": "assistant", "message": message, "session_id": "s1", **fields}

    def result(calls):
        usage = {name: count * calls for name, count in assistant_line()["message"]["usage"].items()}
        return {"type": "result", "session_id": "s1", "usage": usage, "modelUsage": {CLAUDE: used(99)}}

    stream = write_lines(tmp_path / "out.jsonl", [printed(1), printed(2), result(2), printed(3), result(1)])
    if has_transcript:
        write_lines(tmp_path / "s1.jsonl", map(assistant_line, (1, 2, 3)))
    assert cost(tmp_path) == pytest.approx(3 * CALL_USD)
    assert cachelab.bill(tmp_path)["usage_complete"].all()
    write_lines(stream, [printed(1), printed(2, parent_tool_use_id="toolu_1"), result(1)])
    found = [(call.thread, call.usage.output_tokens, bool(call.evidence and call.evidence.output_is_partial))
             for call in read_log(stream).calls]  # fmt: skip
    assert found == [("s1", 1, False), ("s1/toolu_1", 1, True), ("s1", 4, False)]


def test_totals_without_a_split_take_the_lifetime_of_the_logged_calls(tmp_path):
    for_an_hour = assistant_line(1, usage={"cache_creation": {"ephemeral_1h_input_tokens": 200}})
    total = {name: count for name, count in used(2).items() if "1h" not in name}
    log = write_lines(tmp_path / "s1.jsonl", [for_an_hour, totals(None), totals({CLAUDE: total})])
    assert cost(log) == pytest.approx(2 * (CALL_USD + 200 * (6 - 3.75) / 1e6))


def test_a_model_that_only_the_totals_know_is_named_if_it_has_no_price(tmp_path, cli):
    log = write_lines(tmp_path / "s1.jsonl", [assistant_line(1), totals({CLAUDE: used(1), "house-model": used(1)})])
    assert "left out of the dollars (house-model" in cli("bill", log).err


def test_a_report_does_not_call_the_replayed_part_the_bill(tmp_path):
    lines = [user_line(), assistant_line(1), assistant_line(2, 9), totals({CLAUDE: used(3)})]
    cachelab.report(write_lines(tmp_path / "s1.jsonl", lines), out=tmp_path / "report.html")
    assert "$0.0023 that could be replayed" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("goes_on_counting", [True, False])
def test_a_printed_result_is_the_sum_of_its_run_or_of_its_session(tmp_path, goes_on_counting):
    for run, calls in enumerate((2, 5 if goes_on_counting else 3)):
        result = {
            "type": "result", "session_id": "s1", "uuid": f"{run:036}", "total_cost_usd": calls * CALL_USD,
            "usage": assistant_line()["message"]["usage"], "modelUsage": {CLAUDE: used(calls)},
        }  # fmt: skip
        write_lines(tmp_path / f"run{run}.json", [result | ({"result_index": 0} if goes_on_counting else {})])
    assert cost(tmp_path) == pytest.approx(5 * CALL_USD)
    write_lines(tmp_path / "s1.jsonl", map(assistant_line, range(5)))
    assert (len(cachelab.bill(tmp_path)), cost(tmp_path)) == (5, pytest.approx(5 * CALL_USD))


@pytest.mark.parametrize("change", [{"model": "claude-haiku-4-5"}, {"model": "gpt-4.1"}, {"provider": "bedrock"}])
def test_the_remainder_moves_to_another_model_or_host_with_the_calls(tmp_path, change):
    lines = [user_line(), assistant_line(1), totals({CLAUDE: used(2)})]
    ledger = cachelab.replay(write_lines(tmp_path / "s1.jsonl", lines), **change)
    call, remainder = ledger.to_dict("records")
    for name in ("model", "input_tokens", "input_usd_per_token", "output_usd"):
        assert remainder[name] == call[name]
    assert f"costs ${2 * CALL_USD:.4f}" in ledger.attrs["summary"]
