"""What frameworks save, in the shapes that their current versions write: the same three calls cost the same."""

import json
import sys
from importlib import import_module

import pandas as pd
import pytest

import cachelab
from cachelab.logs.reading import read_log
from tests.logs.samples import at, cost, write_json, write_lines
from tests.logs.test_own_logs import CALLS, MODEL, USD, claude

# The 22,400 written tokens at $6 a million, not $3.75.
LONG_USD = USD + 22_400 * 2.25e-6


def langchain_message(u, r, w, o):
    split = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": w}
    details = {"cache_read": r, "cache_creation": 0, **split}
    return {
        "content": "A private answer",
        "response_metadata": {"model_name": MODEL, "usage": claude(u, r, w, o) | {"cache_creation": split}},
        "usage_metadata": {"input_tokens": u + r + w, "output_tokens": o, "input_token_details": details},
    }


@pytest.mark.parametrize("holder", ["data", "kwargs"])
@pytest.mark.parametrize("is_flattened", [False, True])
def test_langchains_messages_have_each_count_twice_and_are_read_from_one_copy(tmp_path, holder, is_flattened):
    messages = [{holder: {"content": "A question"}}, *({holder: langchain_message(*call)} for call in CALLS)]
    ledger = cachelab.bill(pd.json_normalize(messages) if is_flattened else write_json(tmp_path / "a.json", messages))
    assert ledger["cost_usd"].sum() == pytest.approx(LONG_USD)
    assert "private" not in ledger.to_csv()


def test_a_trajectory_keeps_litellms_replies_among_its_messages(tmp_path):
    def message(u, r, w, o):
        split = {"ephemeral_1h_input_tokens": w, "ephemeral_12h_input_tokens": None}
        details = {"cached_tokens": r, "cache_creation_tokens": w, "cache_creation_token_details": split}
        usage = {"prompt_tokens": u + r + w, "completion_tokens": o, "prompt_tokens_details": details}
        return {"role": "assistant", "extra": {"response": {"model": MODEL, "usage": usage}}}

    messages = [{"role": "user", "content": "A task"}, *(message(*call) for call in CALLS), {"role": "exit"}]
    assert cost(write_json(tmp_path / "run.traj.json", {"info": {}, "messages": messages})) == pytest.approx(LONG_USD)


def test_a_table_may_have_a_column_for_each_long_lifetime():
    rows = {"model": [MODEL, "gpt-6.2-sol"], "input_tokens": 1000, "cache_write_tokens": 1000, "output_tokens": 0}
    ledger = cachelab.bill(
        pd.DataFrame(rows | {"cache_write_1h_tokens": [1000, 0], "cache_write_12h_tokens": [0, 1000]})
    )
    assert ledger["cost_usd"].tolist() == pytest.approx([0.006, 0.005])


def test_dspys_history_prints_its_replies_as_text(tmp_path):
    def entry(u, r, w, o):
        details = {"cached_tokens": r, "cache_creation_tokens": w}
        usage = {"prompt_tokens": u + r + w, "completion_tokens": o, "prompt_tokens_details": details}
        return {"kwargs": {}, "response": "Response(<...>)", "timestamp": at(0), "model": MODEL, "usage": usage}

    assert cost(write_lines(tmp_path / "history.jsonl", [entry(*call) for call in CALLS])) == pytest.approx(USD)


@pytest.mark.parametrize("has_bodies", [True, False])
def test_mlflows_traces(tmp_path, has_bodies):
    def span(number, u, r, w, o):
        counts = claude(u + r + w, r, w, o) | {"cache_creation_input_tokens_above_1hr": w}
        own = {"spanType": "CHAT_MODEL", "llm.model": MODEL, "chat.tokenUsage": counts}
        if has_bodies:
            usage = claude(u, r, w, o) | {"cache_creation": {"ephemeral_1h_input_tokens": w}}
            own["spanInputs"] = {"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello"}]}
            own["spanOutputs"] = {"model": MODEL, "stop_reason": "end_turn", "usage": usage}
        attributes = {f"mlflow.{name}": json.dumps(value) for name, value in own.items()}
        return {"trace_id": "t", "span_id": f"s{number}", "parent_span_id": "root", "attributes": attributes}

    root = {"trace_id": "t", "span_id": "root", "attributes": {"mlflow.spanType": '"AGENT"'}}
    trace = {"info": {}, "data": {"spans": [root, *(span(number, *call) for number, call in enumerate(CALLS))]}}
    log = write_lines(tmp_path / "traces.jsonl", [trace])
    assert cost(log) == pytest.approx(LONG_USD)
    assert [call.prompt is not None for call in read_log(log).calls] == [has_bodies] * 3


def inspect_event(u, r, w, o, model=f"anthropic/{MODEL}", includes_cache=False, **more):
    usage = {"input_tokens": u + (r + w) * includes_cache, "output_tokens": o, "total_tokens": u + r + w + o}
    usage |= {"input_tokens_cache_read": r, "input_tokens_cache_write": w}
    return {"event": "model", "model": model, "timestamp": at(0), "output": {"usage": usage}, **more}


def inspect_sample(*events):
    return {"epoch": 1, "target": "", "scores": {"match": {"value": float("nan")}}, "events": list(events)}


class TestInspect:
    def log(self, tmp_path, *events):
        return write_json(tmp_path / "log.json", {"eval": {}, "plan": {}, "samples": [inspect_sample(*events)]})

    @pytest.mark.parametrize("includes_cache", [False, True])
    def test_each_model_event_is_billed_unless_inspect_had_the_answer(self, tmp_path, includes_cache):
        first, second, third = (inspect_event(*call, includes_cache=includes_cache) for call in CALLS)
        others = [{"event": "tool", "events": [third]}, first | {"cache": "read"}, first | {"output": {}}]
        assert cost(self.log(tmp_path, first, second, *others)) == pytest.approx(USD)

    def test_a_logged_reply_gives_the_lifetime_and_the_config_a_batch(self, tmp_path):
        usage = claude(0, 0, 1000, 0) | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}
        long = inspect_event(0, 0, 1000, 0, call={"response": {"usage": usage}})
        ledger = cachelab.bill(self.log(tmp_path, long, inspect_event(1000, 0, 0, 0, config={"batch": True})))
        assert ledger["cost_usd"].tolist() == pytest.approx([0.006, 0.0015])

    @pytest.mark.parametrize(
        ("name", "provider", "model"),
        [
            (f"anthropic/vertex/{MODEL}", "vertex", MODEL),
            ("openai/azure/gpt-4.1", "azure", "gpt-4.1"),
            ("openai-api/deepseek/deepseek-flash", "deepseek", "deepseek-flash"),
            ("google/gemini-2.5-pro", "gemini", "gemini-2.5-pro"),
        ],
    )
    def test_a_models_name_gives_its_host(self, tmp_path, name, provider, model):
        [call] = read_log(self.log(tmp_path, inspect_event(*CALLS[0], model=name))).calls
        assert (call.provider, call.model) == (provider, model)

    def test_an_archive_is_packed_with_zstandard_and_its_summaries_count_for_nothing(self, tmp_path):
        zipfile = import_module("zipfile" if sys.version_info >= (3, 14) else "backports.zstd.zipfile")
        with zipfile.ZipFile(tmp_path / "run.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
            archive.writestr("summaries.json", json.dumps([{"model": MODEL, "input_tokens": 9}]))
            for number, call in enumerate(CALLS):
                archive.writestr(f"samples/{number}_epoch_1.json", json.dumps(inspect_sample(inspect_event(*call))))
        assert cost(tmp_path) == pytest.approx(USD)
        assert not read_log(tmp_path).skipped


def test_qwen_code_prints_claude_codes_lines_with_an_input_that_includes_the_cache(tmp_path):
    usage = {"input_tokens": 7000, "output_tokens": 300, "cache_read_input_tokens": 6000, "total_tokens": 7300}
    line = {"type": "assistant", "session_id": "s", "message": {"id": "a", "model": "gpt-4.1", "usage": usage}}
    assert cost(write_lines(tmp_path / "out.jsonl", [line])) == pytest.approx(0.002 + 0.003 + 0.0024)


class TestLogsWithoutAModel:
    def test_codexs_printed_totals_count_once_and_at_the_price_of_short_prompts(self, tmp_path, cli):
        for run in (1, 2):
            usage = {"input_tokens": 400_000 * run, "cached_input_tokens": 300_000 * run, "output_tokens": 1000 * run}
            events = [{"type": "thread.started", "thread_id": "t" * 36}, {"type": "turn.completed", "usage": usage}]
            write_lines(tmp_path / f"{run}.jsonl", events)
        assert "(no model named). Name the model with --default-model." in cli("bill", tmp_path).err
        # 200,000 at $2.50, 600,000 read at $0.25 and 2,000 of output at $15 a million.
        assert "$0.6800" in cli("bill", tmp_path, "--default-model", "gpt-5.4").out

    @pytest.mark.parametrize("period", [{}, {"since": "2026-01-01"}])
    def test_a_tables_own_models_stand_and_every_command_agrees(self, period):
        frame = pd.DataFrame({"model": [None, "gpt-4o"], "input_tokens": 2000, "output_tokens": 0, "timestamp": at(0)})
        frame["cached_tokens"] = 0
        for command in (cachelab.bill, cachelab.replay):
            ledger = command(frame, default_model="gpt-4.1", **period)
            assert ledger["cost_usd"].tolist() == pytest.approx([0.004, 0.005])


def test_a_history_that_is_saved_after_each_turn_counts_once_and_an_equal_run_again(tmp_path):
    replies = [{"role": "assistant", "model": MODEL, "usage": claude(*call)} for call in CALLS]
    snapshots = [{"messages": replies[:count]} for count in (1, 2, 3)]
    assert cost(write_lines(tmp_path / "grown.jsonl", snapshots)) == pytest.approx(USD)
    assert cost(write_lines(tmp_path / "twice.jsonl", snapshots[2:] * 2)) == pytest.approx(2 * USD)


def test_a_message_saved_in_two_files_is_known_by_its_replys_id(tmp_path):
    messages = [langchain_message(*call) for call in CALLS]
    for number, message in enumerate(messages):
        message["response_metadata"]["id"] = f"msg_{number:024}"
    write_json(tmp_path / "early.json", [{"data": message} for message in messages[:2]])
    write_json(tmp_path / "late.json", [{"kwargs": message} for message in messages])
    assert cost(tmp_path) == pytest.approx(LONG_USD)


@pytest.mark.parametrize(("output_tokens", "usd"), [(2000, 1.03), (1000, 2.0225)])
def test_a_run_that_sums_its_turns_pays_no_price_of_long_prompts(tmp_path, output_tokens, usd):
    turn = {"message": {"usage": {"prompt_tokens": 200_000, "completion_tokens": 1000}}}
    usage = {"promptTokens": 400_000, "completionTokens": output_tokens}
    log = write_lines(tmp_path / "run.json", [{"model": "gpt-5.4", "usage": usage, "history": [turn, turn]}])
    # $2.50 and $15 a million or, for one call of over 272,000 tokens, $5 and $22.50.
    assert cost(log) == pytest.approx(usd)


def test_the_text_of_a_trajectorys_steps_is_no_label(tmp_path):
    steps = [{"message": "A private answer", "model_name": MODEL, "metrics": claude(*call)} for call in CALLS]
    ledger = cachelab.bill(write_json(tmp_path / "trajectory.json", {"session_id": "s", "steps": steps}))
    assert ledger["cost_usd"].sum() == pytest.approx(USD)
    assert "private" not in ledger.to_csv()
