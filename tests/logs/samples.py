"""Small logs of our own making."""

import json

import cachelab
from cachelab.logs.reading import read_log

CLAUDE = "claude-sonnet-4-5-20250929"


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return path


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))
    return path


def usages(source, **options):
    return [call.usage for call in read_log(source, **options).calls]


def cost(source):
    return cachelab.bill(source)["cost_usd"].sum()


def at(second):
    return f"2026-03-01T10:{int(second // 60):02}:{second % 60:06.3f}Z"


def user_line(second=0, **fields):
    message = {"role": "user", "content": "Hello"}
    return {"parentUuid": None, "sessionId": "s1", "type": "user", "message": message, "timestamp": at(second)} | fields


def assistant_line(number=1, second=5, *, model=CLAUDE, usage=None, **fields):
    counts = {
        "input_tokens": 10,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 200,
        "output_tokens": 5,
    }
    message = {"id": f"msg_{number:024}", "model": model, "role": "assistant", "usage": counts | (usage or {})}
    return user_line(second, type="assistant", message=message) | fields


def chat_response(response_id="chatcmpl-" + "a" * 29, prompt=2000, cached=1024, output=50, model="gpt-4.1"):
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": {"cached_tokens": cached}}
    return {"id": response_id, "object": "chat.completion", "model": model, "choices": [], "usage": usage}
