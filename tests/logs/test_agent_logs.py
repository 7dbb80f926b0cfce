"""Claude Code, Codex and pi."""

import shutil

import pytest

import cachelab
from cachelab.core.errors import InputError
from cachelab.core.usage import Usage
from cachelab.logs.reading import read_log
from cachelab.logs.times import parse_time
from tests.logs.samples import CLAUDE, assistant_line, at, usages, user_line, write_lines


def test_claude_code_lines_of_one_response_give_its_final_counts(tmp_path):
    split = {"cache_creation": {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150}}
    lines = [
        user_line(0),
        assistant_line(1, 5, usage={"output_tokens": 1} | split),
        user_line(6),
        assistant_line(1, 8, usage={"output_tokens": 300}),
        assistant_line(1, 9, usage={"output_tokens": 1}),
        assistant_line(2, 20, model="<synthetic>"),
    ]
    log = read_log(write_lines(tmp_path / "s1.jsonl", lines))
    [call] = log.calls
    assert call.usage == Usage(1210, 1000, 200, 150, 300)
    assert (call.started_at, call.ended_at, call.line) == (parse_time(at(0)), parse_time(at(9)), 2)
    assert sum(log.skip_counts().values()) == 1


@pytest.mark.parametrize(("shared_id", "stop_reason"), [("relay", None), ("msg_" + "0" * 24, "tool_use")])
def test_a_gateway_that_gives_every_reply_one_id_loses_no_call(tmp_path, shared_id, stop_reason):
    def turns(count, tokens):
        for turn in range(count):
            yield user_line(2 * turn)
            for output in (1, 50):
                line = assistant_line(1, 2 * turn + 1, usage={"input_tokens": tokens + turn, "output_tokens": output})
                yield line | {"message": line["message"] | {"id": shared_id, "stop_reason": stop_reason}}

    for name, count, tokens in (("first", 20, 100), ("fork", 25, 100), ("other", 2, 500)):
        write_lines(tmp_path / f"{name}.jsonl", turns(count, tokens))
    counts = [(usage.uncached_tokens, usage.output_tokens) for usage in usages(tmp_path)]
    assert counts == [(tokens, 50) for tokens in (*range(100, 125), 500, 501)]


def test_a_reply_that_a_tools_result_interrupts_is_one_call_though_its_input_grows(tmp_path):
    lines = [assistant_line(1, 1), user_line(2), assistant_line(1, 3, usage={"input_tokens": 900})]
    assert [usage.uncached_tokens for usage in usages(write_lines(tmp_path / "s1.jsonl", lines))] == [900]


@pytest.mark.parametrize(
    ("model", "inputs", "totals"),
    [
        ("gpt-5.4", [9000, 10_000, 11_000, 12_000], [9000, 10_000, 11_000, 12_000]),
        ("gpt-5.4", [9000, 1000, 1000, 1000], [9000, 10_000, 11_000, 12_000]),
        ("gpt-5.4", [9000, 30_000, 30_000, 30_000], [9000, 39_000, 40_000, 41_000]),
        (CLAUDE, [9000, 10_000, 11_000, 12_000], [9000, 19_000, 21_000, 23_000]),
    ],
    ids=["a proxy's whole input", "uncached input", "long new parts", "Claude's own"],
)
def test_cached_tokens_that_a_proxy_leaves_in_the_input_count_once(tmp_path, model, inputs, totals):
    counts = (
        {"input_tokens": tokens, "cache_read_input_tokens": read, "cache_creation_input_tokens": 0}
        for tokens, read in zip(inputs, (0, 9000, 10_000, 11_000), strict=True)
    )
    lines = [assistant_line(number, model=model, usage=usage) for number, usage in enumerate(counts)]
    assert [usage.input_tokens for usage in usages(write_lines(tmp_path / "s1.jsonl", lines))] == totals


def test_a_sub_agent_is_its_own_conversation_and_its_summary_is_not_counted(tmp_path):
    sub_agent = assistant_line(2, isSidechain=True, agentId="a1")
    progress = {
        "parentUuid": None,
        "type": "progress",
        "sessionId": "s1",
        "data": {"agentId": "a1", "message": sub_agent},
    }
    result = user_line(toolUseResult={"usage": sub_agent["message"]["usage"]})
    write_lines(tmp_path / "s1.jsonl", [assistant_line(1, cwd="/home/ada/shop"), progress, result])
    assert [call.labels["conversation"] for call in read_log(tmp_path).calls] == ["s1", "s1/a1"]
    write_lines(tmp_path / "s1" / "subagents" / "agent-a1.jsonl", [sub_agent])
    calls = sorted(read_log(tmp_path).calls, key=lambda call: call.request_id)
    assert [call.labels["conversation"] for call in calls] == ["s1", "s1/a1"]
    assert calls[0].labels["project"] == "shop"


def test_compaction_and_advice_outside_the_top_level_counts_are_billed(tmp_path):
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "cache_read_input_tokens": 0, "output_tokens": 3000},
        {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 900, "output_tokens": 40},
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
    ]
    path = write_lines(tmp_path / "s1.jsonl", [assistant_line(usage={"iterations": iterations})] * 2)
    assert [(call.model, call.usage.input_tokens) for call in read_log(path).calls] == [
        (CLAUDE, 1210), (CLAUDE, 180_000), ("claude-opus-4-7", 900),
    ]  # fmt: skip


def test_claude_code_says_what_else_moves_the_price(tmp_path):
    usage = {
        "speed": "fast",
        "inference_geo": "us",
        "service_tier": "standard",
        "server_tool_use": {"web_search_requests": 2},
    }
    log = read_log(write_lines(tmp_path / "s1.jsonl", [assistant_line(usage=usage)]))
    assert log.calls[0].price_context == {"speed": "fast", "inference_geo": "us"}
    assert log.calls[0].extra_counts == {"web_searches": 2}


@pytest.mark.parametrize("count", [-1, 1.5, "many", 10**30])
def test_an_impossible_count_is_named(tmp_path, count):
    path = write_lines(tmp_path / "s1.jsonl", [user_line(), assistant_line(usage={"input_tokens": count})])
    with pytest.raises(InputError, match=r"s1.jsonl:2: .*input_tokens"):
        read_log(path)


def codex_counts(tokens):
    return {"input_tokens": tokens, "cached_input_tokens": tokens // 2, "output_tokens": tokens // 10,
            "reasoning_output_tokens": tokens // 20}  # fmt: skip


def rollout(session, started, events, **meta):
    """`events` are (second, input tokens)."""
    lines = [
        {"timestamp": at(started), "type": "session_meta", "payload": {"id": session, **meta}},
        {"timestamp": at(started), "type": "turn_context", "payload": {"model": "gpt-5.4"}},
    ]
    total = 0
    for second, tokens in events:
        total += tokens
        info = {"total_token_usage": codex_counts(total), "last_token_usage": codex_counts(tokens)}
        lines.append({"timestamp": at(second), "type": "event_msg", "payload": {"type": "token_count", "info": info}})
    return lines


def test_codex_totals_are_running_and_reasoning_is_inside_output(tmp_path):
    lines = rollout("a", 0, [(10, 1000), (20, 1000), (30, 2000)])
    lines.insert(3, lines[2] | {"timestamp": at(15)})
    del lines[-1]["payload"]["info"]["last_token_usage"]
    assert usages(write_lines(tmp_path / "a.jsonl", lines)) == [
        Usage(1000, 500, 0, 0, 100), Usage(1000, 500, 0, 0, 100), Usage(2000, 1000, 0, 0, 200),
    ]  # fmt: skip


@pytest.mark.parametrize("record_first", [True, False])
def test_codex_usage_records_do_not_add_to_its_events(tmp_path, record_first):
    meta, turn, *events = rollout("a", 0, [(10, 1000), (20, 1000)])
    lines = [meta, turn]
    for number, event in enumerate(events, 1):
        running = codex_counts(1000 * number)
        payload = {"response_id": f"resp_{number}", "usage": codex_counts(1000), "thread_token_usage": running}
        pair = [event, {"timestamp": event["timestamp"], "type": "token_usage_record", "payload": payload}]
        lines += reversed(pair) if record_first else pair
    lines.append({"timestamp": at(21), "type": "token_usage_record", "payload": {"turn_token_usage": running}})
    calls = read_log(write_lines(tmp_path / "a.jsonl", lines)).calls
    assert [(call.request_id, call.usage.input_tokens) for call in calls] == [("resp_1", 1000), ("resp_2", 1000)]


@pytest.mark.parametrize("parent_is_there", [True, False])
def test_codex_forks_drop_copies_by_lineage_and_keep_equal_real_calls(tmp_path, parent_is_there):
    if parent_is_there:
        write_lines(tmp_path / "z.jsonl", rollout("parent", 0, [(10, 1000), (20, 2000), (150, 3000)]))
    copied_then_own = [(100, 1000), (100, 2000), (120, 3000)]
    write_lines(tmp_path / "a.jsonl", rollout("a", 100, copied_then_own, forked_from_id="parent"))
    source = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
    write_lines(tmp_path / "b.jsonl", rollout("b", 100, copied_then_own, source=source))
    write_lines(tmp_path / "c.jsonl", rollout("unrelated", 0, [(10, 1000)]))
    calls = read_log(tmp_path).calls
    assert sorted(call.usage.input_tokens for call in calls) == [1000, 1000, 2000, *[3000] * (2 + parent_is_there)]
    assert not any(name.startswith("_") for call in calls for name in call.labels)


def test_codex_forks_of_a_missing_parent_share_its_calls_whenever_they_forked(tmp_path):
    for name, began, copied, own in (("a", 100, 2, 7000), ("b", 200, 4, 8000), ("c", 300, 4, 8000)):
        events = [*((began, 1000 * (1 + number)) for number in range(copied)), (began + 20, own)]
        write_lines(tmp_path / f"{name}.jsonl", rollout(name, began, events, forked_from_id="parent"))
    found = [(call.thread, call.usage.input_tokens) for call in read_log(tmp_path).calls]
    parents = [("parent", tokens) for tokens in (1000, 2000, 3000, 4000)]
    assert sorted(found) == [("a", 7000), ("b", 8000), ("c", 8000), *parents]


def test_a_codex_fork_of_a_missing_fork_does_not_repeat_their_ancestor(tmp_path):
    write_lines(tmp_path / "a.jsonl", rollout("root", 0, [(10, 1000), (20, 2000)]))
    lines = rollout("last", 200, [(200, 1000), (200, 2000), (200, 3000), (220, 4000)], forked_from_id="middle")
    lines[1:1] = [rollout(name, 200, [])[0] for name in ("middle", "root")]
    write_lines(tmp_path / "b.jsonl", lines)
    found = [(call.thread, call.usage.input_tokens) for call in read_log(tmp_path).calls]
    assert found == [("root", 1000), ("root", 2000), ("middle", 3000), ("last", 4000)]


def test_a_codex_forks_copy_may_lack_a_call_and_take_seconds_to_write(tmp_path):
    sizes = [1000 * (1 + number) for number in range(30)]
    copied = [(100 + number / 10, tokens) for number, tokens in enumerate(sizes) if number != 3]
    write_lines(tmp_path / "a.jsonl", rollout("a", 100, [*copied, (120, 500)], forked_from_id="parent"))
    assert [call.thread for call in read_log(tmp_path).calls] == ["parent"] * 29 + ["a"]
    write_lines(tmp_path / "b.jsonl", rollout("parent", 0, list(enumerate(sizes))))
    assert sorted(usage.input_tokens for usage in usages(tmp_path)) == [500, *sizes]


def test_codex_counts_that_another_rate_limit_sends_again_are_no_call(tmp_path):
    lines = rollout("a", 0, [(10, 1000), (20, 2000), (30, 3000)])
    lines[4:4] = [lines[2] | {"timestamp": at(21)}, lines[3] | {"timestamp": at(22)}]
    assert [usage.input_tokens for usage in usages(write_lines(tmp_path / "a.jsonl", lines))] == [1000, 2000, 3000]


def pi_session(name, *messages, first_second=0):
    """`messages` are (role, input tokens)."""
    lines = [{"type": "session", "id": name, "cwd": "/"}]
    for second, (role, tokens) in enumerate(messages, first_second):
        usage = {"input": tokens, "output": 0, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": tokens * 3e-6}}
        message = {"role": role, "model": CLAUDE, "usage": usage}
        lines.append({"type": "message", "id": str(second), "timestamp": at(second), "message": message})
    return lines


def test_a_pi_sub_agent_counts_once_with_or_without_its_own_session(tmp_path):
    turns = [("assistant", 9000), ("toolResult", 700), ("toolResult", 50)]
    write_lines(tmp_path / "main.jsonl", pi_session("main", *turns))
    write_lines(tmp_path / "fork.jsonl", pi_session("fork", *turns))
    assert sorted(usage.input_tokens for usage in usages(tmp_path)) == [50, 700, 9000]

    write_lines(tmp_path / "main/run/run-0/session.jsonl", pi_session("a", ("assistant", 300), first_second=10))
    forked = [*pi_session("b", turns[0]), *pi_session("b", ("assistant", 400), first_second=20)[1:]]
    write_lines(tmp_path / "main/forks/b.jsonl", forked)
    assert sorted(usage.input_tokens for usage in usages(tmp_path)) == [50, 300, 400, 9000]


@pytest.mark.parametrize("folder", ["s1/tool-results", "subagent-artifacts"])
def test_what_an_agents_tools_gave_back_is_no_log_unless_it_is_asked_for(tmp_path, folder):
    project = tmp_path / "project"
    write_lines(project / "s1.jsonl", [assistant_line()])
    write_lines(project / folder / "out.txt", [{"model": CLAUDE, "input_tokens": 5, "output_tokens": 1}])
    log = read_log(shutil.make_archive(tmp_path / "logs", "zip", tmp_path, "project"))
    assert (len(log.calls), log.skip_counts()) == (1, {"file of an agent's tool outputs": 1})
    log = read_log(project)
    assert (len(log.calls), log.skip_counts()) == (1, {"folder of an agent's tool outputs": 1})
    assert [usage.input_tokens for usage in usages(project / folder)] == [5]


def test_pi_bills_summaries_keep_alives_and_the_calls_of_tools(tmp_path):
    usage = {"input": 10_000, "output": 0, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 0.5}}
    answer = {"type": "message", "message": {"role": "assistant", "model": "claude-sonnet-4-6", "usage": usage}}
    entries = [
        {"type": "session", "cwd": "/"},
        answer,
        {"type": "message", "message": {"role": "toolResult", "usage": usage}},
        {"type": "usage", "kind": "cache_warm", "provider": "anthropic", "model": "claude-sonnet-4-6", "usage": usage},
        {"type": "model_change", "provider": "anthropic", "modelId": "claude-haiku-4-5"},
        {"type": "compaction", "usage": usage},
        answer,
    ]
    lines = [entry | {"id": str(second), "timestamp": at(second)} for second, entry in enumerate(entries)]
    for name in ("a", "branch"):
        write_lines(tmp_path / f"{name}.jsonl", lines)
    ledger = cachelab.bill(tmp_path)
    assert list(ledger["conversation"]) == ["0", "0/tool", "0/cache_warm", "0/compaction", "0"]
    assert list(ledger["cost_usd"]) == pytest.approx([0.03, 0.5, 0.03, 0.01, 0.03])
    assert read_log(tmp_path).calls[-1].evidence.refreshed_at == parse_time(at(3))


def test_a_pi_branch_repeats_its_parents_calls(tmp_path):
    def answer(second, tokens):
        usage = {"input": tokens, "output": 0, "cacheRead": 2 * tokens, "cacheWrite": tokens, "cost": {"total": 0.5}}
        message = {"role": "assistant", "model": CLAUDE, "usage": usage, "timestamp": parse_time(at(second)) * 1000}
        return {"type": "message", "timestamp": at(second + 2), "message": message}

    write_lines(tmp_path / "a.jsonl", [{"type": "session", "id": "a", "cwd": "/home/ada"}, answer(0, 10), answer(5, 0)])
    write_lines(tmp_path / "b.jsonl", [{"type": "session", "id": "b", "cwd": "/"}, answer(0, 10), answer(9, 10)])
    calls = read_log(tmp_path).calls
    assert [(call.usage.input_tokens, call.logged_cost_usd) for call in calls] == [(40, 0.5), (40, 0.5)]
    assert calls[0].labels == {"conversation": "a", "project": "~"}


def test_rows_that_sum_a_sessions_runs_do_not_add_to_its_transcript(tmp_path):
    def run(second, tokens, output):
        usage = {"input": tokens, "output": output, "cacheRead": 0, "cacheWrite": 0, "total": tokens + output}
        event = {"type": "model.completed", "ts": at(second), "sessionId": "s", "modelId": CLAUDE}
        return event | {"schemaVersion": 1, "seq": second, "provider": "anthropic", "data": {"usage": usage}}

    lines = pi_session("s", *(("assistant", tokens) for tokens in (1000, 2000, 3000, 4000, 5000)))
    for line, output in zip(lines[1:], (10, 20, 40, 80, 160), strict=True):
        line["message"]["usage"]["output"] = output
    write_lines(tmp_path / "s.jsonl", lines)
    write_lines(tmp_path / "s.trajectory.jsonl", [run(2, 3000, 30), run(5, 12_000, 280), run(9, 700, 50)])
    assert [usage.input_tokens for usage in usages(tmp_path)] == [1000, 2000, 3000, 4000, 5000, 700]


def test_an_older_codex_leaves_the_writes_of_gpt_5_6_unknown(tmp_path):
    lines = rollout("a", 0, [(10, 1000)])
    lines[1]["payload"]["model"] = "gpt-5.6-sol"
    assert usages(write_lines(tmp_path / "a.jsonl", lines)) == [Usage(1000, 500, None, None, 100)]
