"""The one table of provider names and hosts, and the spellings of a model's name."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from cachelab.core.price_context import price_context


class _Provider(NamedTuple):
    # What other tools call it, besides our own name.
    words: str = ""
    # A pattern for its host names.
    hosts: str = ""
    # Its own address, as its SDK's `base_url`.
    base_url: str | None = None


# A name can hold several of these words, as `anthropic-vertex` does. The first wins, so resellers stand before makers.
_PROVIDERS = {
    "openrouter": _Provider("", r"(.*\.)?openrouter\.ai"),
    "github-copilot": _Provider("github copilot", r"api\.(.*\.)?githubcopilot\.com"),
    "bedrock": _Provider("aws amazon awsbedrock", r"(.*\.)?bedrock.*\.(amazonaws\.com|api\.aws)"),
    "azure": _Provider("az azureopenai foundry", r".*\.(openai|cognitiveservices|services\.ai)\.azure\.com"),
    # Azure's government cloud has prices of its own.
    "azure-government": _Provider("", r".*\.azure\.us"),
    "vertex": _Provider("vertexai aiplatform", r".*aiplatform.*\.googleapis\.com"),
    "groq": _Provider("", r"api\.groq\.com"),
    "together": _Provider("togetherai", r"api\.together\.(xyz|ai)"),
    "fireworks": _Provider("", r"api\.fireworks\.ai"),
    "vllm": _Provider(),
    "llamacpp": _Provider("cpp"),
    "alibaba": _Provider(
        "qwen dashscope", r".*\.aliyuncs\.com", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"
    ),
    "ark": _Provider("volcengine doubao", r"ark\..*\.volces\.com"),
    "qianfan": _Provider("baidu", r"qianfan\.baidubce\.com"),
    "deepseek": _Provider("", r"api\.deepseek\.com", "https://api.deepseek.com"),
    "moonshot": _Provider("kimi moonshotai", r"api\.moonshot\.(ai|cn)", "https://api.moonshot.ai/v1"),
    "mistral": _Provider("mistralai", r"(api|codestral)\.mistral\.ai"),
    "xai": _Provider("x", r"api\.x\.ai"),
    "zai": _Provider("z", r"api\.z\.ai"),
    "gemini": _Provider(
        "google gcp",
        r"(generativelanguage|cloudcode-pa)\.googleapis\.com",
        "https://generativelanguage.googleapis.com/v1beta/openai",
    ),
    "anthropic": _Provider("claude", r"api\.anthropic\.com", "https://api.anthropic.com"),
    "openai": _Provider("chatgpt codex", r"(.*\.)?api\.openai\.com|chatgpt\.com", "https://api.openai.com/v1"),
}
BASE_URLS = {name: provider.base_url for name, provider in _PROVIDERS.items() if provider.base_url}
# A call logged under one of these may be to any maker's model: the first two also name an API, and Copilot resells
# at the maker's price.
OPEN_TO_ANY_MAKER = ("openai", "anthropic", "github-copilot")
# These pass on the maker's price and cache for Claude, GPT and Gemini. Open models they buy from many hosts.
_RESELLERS = ("cline", "cloudflare-ai-gateway", "opencode", "opencode-go", "vercel", "vercel-ai-gateway", "vscode-lm")

_WORDS = {name: {name, *provider.words.split()} for name, provider in _PROVIDERS.items()}
# These name an API or a product, and leave the provider as it is: `openai.responses`, `google-ai-studio`.
_API_WORDS = re.compile(
    "ai|api|beta|chat|cli|code|compat(ible)?|completions?|converse|custom|embeddings?|gen(ai|erative)?|gla|hosted"
    "|inference|llama|mantle|messages|native|proxy|responses|runtime|studio|text|antigravity"
    "|enterprise|cognitive|services"
)
_PROVIDER_WORDS = set().union(*_WORDS.values())
# Gateways and frameworks pass a call on, and bill nothing themselves.
_PASSES_ON = re.compile("litellm|langchain|llama-?index|crewai|strands|gcp-vertex-agent")

_REGION = r"(?:global|regional|us|us-gov|eu|apac|au|jp|in|ca)\."
_VENDOR = r"(?:anthropic|amazon|openai|meta|mistral|qwen|deepseek|moonshotai|google|cohere|ai21|zai|minimax)\."
BEDROCK_ID = re.compile(f"(?:{_REGION})?{_VENDOR}")
# What a client appends to choose a context window, or one of OpenRouter's ways to route.
CLIENT_SUFFIX = re.compile(r"(?:\[\d+[km]\]|:1m|:nitro|:floor|:exacto)+$")
# Bedrock's revision, or Vertex's version.
_HOST_SUFFIX = re.compile(r"(?:-v\d+:\d+|@.*)$")
# What may follow a model's name without making it another model: a date, a revision, a release channel.
_SNAPSHOT = re.compile(
    r"(?:-(?:\d{4}-\d\d-\d\d|\d\d-\d\d(?:\d\d)?|\d{8}|\d{6}|\d{4}|00\d|latest|preview|exp|customtools)"
    r"|(?<=\d)-v\d|:\d|[-:])+$"
)
# Cursor adds the reasoning setting and the window to a name, as in `claude-4.5-opus-high-thinking` and `gpt-5-high`.
_EFFORT = re.compile(
    r"(?:-(?:thinking|none|minimal|low|medium|(?:x|extra-)?high|(?<!codex-)max|(?<=sol-)ultra|1m)){1,3}$"
)
# At other makers such an ending names another model, as in `grok-4-fast`.
_MODE = re.compile(r"(.*\b(?:claude|gpt-\d|o\d).*)[-:](fast|flex)")
# A fine-tuned model's name goes on with its owner and its id.
_FINE_TUNED = re.compile(r"^(ft:[^:]+):.*")
# LangChain and pydantic-ai write `openai:gpt-4o`. Ollama's `mistral:7b` is a model with its tag.
_PROVIDER_AND_COLON = re.compile(r"^([\w-]+):(?=[a-z][\w.]*[-.].*\d|o\d)")
_VERSION_FIRST = re.compile(r"^claude-(\d(?:-\d)?)-(opus|sonnet|haiku)")


@lru_cache(maxsize=1024)
def provider_name(spelling: str | None) -> str | None:
    """Our name for a provider: `aws_bedrock`, `aws.bedrock` and `Amazon Bedrock` are all `bedrock`.

    None for a gateway or a framework. A name with a word of its own, such as `vllm-east`, is a provider of its own.
    """
    name = re.sub(r"[-_. ]+", "-", (spelling or "").strip().lower())
    if not name or _PASSES_ON.match(name):
        return None
    words = {word for word in name.split("-") if not _API_WORDS.fullmatch(word)}
    return next((ours for ours, known in _WORDS.items() if words & known), name) if words <= _PROVIDER_WORDS else name


def host_of(address: str | None) -> str | None:
    """The host name in a URL, without its port or any credentials."""
    try:
        return urlsplit(address if "//" in address else f"//{address}").hostname if address else None
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def provider_at(address: str | None) -> str | None:
    """Who serves a URL or a host name. None for any other host, such as a gateway."""
    host = host_of(address)
    return next((name for name, known in _PROVIDERS.items() if host and re.fullmatch(known.hosts, host)), None)


@lru_cache(maxsize=1024)
def split_route(name: str | None, provider: str | None = None) -> tuple[str | None, str | None]:
    """The provider and the model in a gateway's name, such as `litellm_proxy/anthropic/claude-sonnet-4`."""
    model, seller = (name or "").removeprefix("litellm_proxy/"), provider_name(provider)
    if "claude_platform/" in model:  # Claude Platform on AWS has Anthropic's own prices and cache.
        return "anthropic", model.rpartition("/")[2]
    route, slash, rest = model.partition("/")
    # At a known seller another's prefix is part of the name, as in Groq's `openai/gpt-oss-120b`.
    if slash and provider_name(route) in ((seller,) if seller else _PROVIDERS):
        return provider_name(route), rest.removeprefix("converse/").removeprefix("invoke/")
    return seller, model or None


def follows_maker(provider: str | None, model: str) -> bool:
    """Whether the maker's price and cache rules apply where this provider has none of its own for the model."""
    is_closed_model = bare_model_name(model).startswith(("claude", "gemini", "gpt-4", "gpt-5", "gpt-6"))
    return provider in OPEN_TO_ANY_MAKER or (provider in _RESELLERS and is_closed_model)


def split_mode(
    name: str | None, provider: str | None = None, is_sum: bool = False
) -> tuple[str | None, dict[str, str] | None]:
    """The model and the price context in an agent's name for a mode, such as `gpt-5.4-fast` or `o3-flex`."""
    # OpenRouter lists each mode as a model, with a price of its own.
    match = _MODE.fullmatch(name or "") if provider != "openrouter" else None
    model, mode = match.groups() if match else (name or None, None)
    speed, tier = (mode, None) if "claude" in str(model) else (None, "priority" if mode == "fast" else mode)
    return model, price_context(tier, speed, aggregate="short" if is_sum else None)


def model_id(model: str) -> str:
    """A model as an API spells it, from what people and apps write: `Sonnet 4.5 (Thinking)`, `openai:gpt-4o`."""
    name = re.sub(r"[\s()]+", "-", CLIENT_SUFFIX.sub("", model.strip().lower())).strip("-")
    if (prefixed := _PROVIDER_AND_COLON.match(name)) and provider_name(prefixed[1]) in _PROVIDERS:
        name = name.replace(":", "/", 1)
    return _FINE_TUNED.sub(r"\1", re.sub(r"^(?=(opus|sonnet|haiku|fable)-\d)", "claude-", name))


@lru_cache(maxsize=4096)
def bare_model_name(model: str) -> str:
    """The maker's own name for a model, date included: `us.anthropic.claude-x-20251001-v1:0` is `claude-x-20251001`."""
    name = _HOST_SUFFIX.sub("", model_id(model).rpartition("/")[2])
    if prefix := BEDROCK_ID.match(name):
        name = name[prefix.end() :]
    if name.startswith(("claude", "gpt-5", "gpt-6", "gemini-3", "gemini-4", "grok-4")):
        name = _EFFORT.sub("", name)
    # Gateways write `claude-4.5-haiku` for `claude-haiku-4-5`, and Anthropic itself did so before version 4.
    return _VERSION_FIRST.sub(r"claude-\2-\1", name.replace(".", "-")) if name.startswith("claude") else name


@lru_cache(maxsize=4096)
def base_name(model: str) -> str:
    """One name for all of a model's snapshots: `claude-haiku-4-5-20251001` and `claude-4.5-haiku` share theirs."""
    return _SNAPSHOT.sub("", bare_model_name(model)).replace(".", "-")
