"""A call that two tools logged under different ids counts once."""

import pytest

import cachelab
from cachelab.logs.reading import REPEATED, read_log
from cachelab.logs.times import parse_time
from tests.logs.samples import CLAUDE, assistant_line, at, chat_response, cost, write_lines
from tests.logs.test_claude_code_totals import CALL_USD, totals, used


def events(*calls, session="s1"):
    """Claude Code's telemetry of calls with the cache counts of `assistant_line`."""
    records = []
    for second, uncached, output in calls:
        counts = {"input_tokens": uncached, "cache_read_tokens": 1000, "cache_creation_tokens": 200}
        fields = counts | {"output_tokens": output, "model": CLAUDE, "session.id": session, "event.name": "api_request"}
        attributes = [{"key": key, "value": {"stringValue": str(value)}} for key, value in fields.items()]
        records.append({"timeUnixNano": str(int(parse_time(at(second)) * 1e9)), "attributes": attributes})
    return [{"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}]


def test_a_transcript_and_its_telemetry_count_once_and_keep_the_transcripts_labels(tmp_path):
    write_lines(tmp_path / "a-telemetry.jsonl", events((6, 10, 5), (10, 10, 5)))
    write_lines(tmp_path / "s1.jsonl", [assistant_line(1), assistant_line(2, 9)])
    assert cost(tmp_path) == pytest.approx(2 * CALL_USD)
    assert read_log(tmp_path).skip_counts() == {REPEATED: 2}
    assert cachelab.bill(tmp_path)["agent"].tolist() == ["main", "main"]


def test_a_call_in_the_telemetry_alone_is_taken_out_of_the_sessions_totals(tmp_path):
    write_lines(tmp_path / "telemetry.jsonl", events((6, 10, 5), (7, 1010, 5)))
    write_lines(tmp_path / "s1.jsonl", [assistant_line(1), totals({CLAUDE: used(2, uncached=3000)})])
    assert cost(tmp_path) == pytest.approx(2 * CALL_USD + 0.009)


def test_a_copy_supplies_the_output_that_a_placeholder_lacks(tmp_path):
    unfinished = assistant_line(1)
    unfinished["message"]["stop_reason"] = None
    write_lines(tmp_path / "telemetry.jsonl", events((6, 10, 1005)))
    write_lines(tmp_path / "s1.jsonl", [unfinished])
    assert cost(tmp_path) == pytest.approx(CALL_USD + 0.015)


def test_one_equal_call_of_another_session_stays(tmp_path):
    write_lines(tmp_path / "telemetry.jsonl", events((6, 10, 5), session="s2"))
    write_lines(tmp_path / "s1.jsonl", [assistant_line(1)])
    assert cost(tmp_path) == pytest.approx(2 * CALL_USD)


@pytest.mark.parametrize(
    ("differences", "calls"),
    [
        ({}, 3),
        ({"model": "gpt-4.1-2025-04-14"}, 3),
        ({"model": "gpt-4o"}, 6),
        ({"model": "gpt-4.1-mini"}, 6),
        ({"timestamp": at(3000)}, 6),
        ({"output_tokens": 51}, 6),
        ({"cached_tokens": 0}, 6),
        ({"request_id": "chatcmpl-" + "b" * 29}, 6),
    ],
)
def test_an_export_beside_a_call_log_repeats_only_the_calls_that_agree_in_all(tmp_path, differences, calls):
    sizes = (2000, 3000, 4000)
    replies = [chat_response(f"chatcmpl-{size:029}", size) for size in sizes]
    write_lines(tmp_path / "calls.jsonl", [{"timestamp": at(1), "response": reply} for reply in replies])
    row = {"timestamp": at(9), "model": "gpt-4.1", "cached_tokens": 1024, "output_tokens": 50} | differences
    rows = [row | {"input_tokens": size, "request_id": f"{row.get('request_id', 'row')}{size}"} for size in sizes]
    write_lines(tmp_path / "export.jsonl", rows)
    assert len(read_log(tmp_path).calls) == calls


def test_many_calls_of_one_size_are_matched_by_time_where_the_periods_overlap(tmp_path):
    write_lines(tmp_path / "s1.jsonl", [assistant_line(number, 10 * number) for number in range(300)])
    write_lines(tmp_path / "telemetry.jsonl", events(*((10 * number + 1, 10, 5) for number in range(200, 300))))
    assert cost(tmp_path) == pytest.approx(300 * CALL_USD)
