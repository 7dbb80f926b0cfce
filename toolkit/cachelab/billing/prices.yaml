# What genai-prices 0.4.2 lacks or gets wrong, as of 2027-01-02. Rows apply in order; docs/prices.md has the format.
format_version: 1
# On 2027-01-02: the rate at which LiteLLM 1.115.1 converts Ark's yuan prices (6.96 to the dollar).
usd_per_yuan: 0.14375

prices:
  # Claude
  - &mythos {provider: anthropic, source: LiteLLM 1.115.1, confidence: seen in source,
             model: claude-mythos-5, input: 10, output: 50}
  - {<<: *mythos, model: claude-mythos-5-1, input: 10, cache_read: 0.25, output: 50}
  - model: claude-sonnet-5-5
    from: 2026-09-28
    until: 2026-10-07
    cache_read: 0.2
    source: users' price tables and reports of the cut on 2026-10-07; genai-prices has only the later price
    confidence: reported
  - model: claude-*
    times_input: {cache_read: 0.1, cache_write: 1.25, cache_write_long: 2}
    if_unlisted: true
    source: &claude https://platform.claude.com/docs/en/about-claude/pricing
    confidence: documented
  - provider: &claude_sellers [anthropic, bedrock, vertex, azure]
    model: [claude-sonnet-4, claude-sonnet-4-0, claude-4-sonnet, claude-sonnet-4-5]
    long_context: &past_200k {above: 200000, input: 2, output: 1.5}
    source: genai-prices lists this tier for Sonnet 4.5 at Anthropic and Vertex only
    confidence: assumed
  - provider: *claude_sellers
    model: [claude-sonnet-4-6, claude-opus-4-6]
    until: 2026-03-13
    long_context: *past_200k
    source: genai-prices lists this tier at Anthropic only
    confidence: assumed
  - provider: anthropic
    model: [claude-opus-4-6, claude-opus-4-7]
    when: {speed: fast}
    multiply: 6
    if_unlisted: true
    source: https://platform.claude.com/docs/es/build-with-claude/fast-mode (4.6); genai-prices' OpenRouter rows (both)
    confidence: documented
  - provider: anthropic
    when: {service_tier: priority}
    multiply: 1
    if_unlisted: true
    source: Priority Tier is capacity bought by contract, so its tokens are shown at list price
    confidence: assumed
  - provider: [anthropic, azure]
    model: ["claude-*-4-[6-9]", "claude-*[a-z]-[5-9]*"]
    when: {inference_geo: us}
    multiply: 1.1
    source: *claude
    confidence: documented
  - provider: vertex
    model: ["claude-*-4-[5-9]", "claude-*[a-z]-[5-9]*", gemini-4-*, gemini-helium]
    when: {endpoint: regional}
    multiply: 1.1
    source: https://cloud.google.com/vertex-ai/generative-ai/pricing
    confidence: documented
  - when: {refusal: free}
    multiply: 0
    source: https://platform.claude.com/docs/en/build-with-claude/refusals-and-fallback/pricing
    confidence: documented

  # OpenAI
  - {provider: openai, when: {service_tier: incentivized}, multiply: 0, confidence: reported,
     source: "the usage API's name for the free tokens of accounts that share data, as users' invoices show"}
  - {provider: openai, when: {completion_window: 2h}, multiply: 0.7, confidence: documented,
     source: &background "https://developers.openai.com/api/docs/guides/background"}
  - {provider: openai, when: {completion_window: 8h}, multiply: 0.6, source: *background, confidence: documented}
  - model: [gpt-5.6*, gpt-6*]
    times_input: {cache_write: 1.25, cache_write_long: 2.5}
    if_unlisted: true
    source: https://developers.openai.com/api/docs/guides/prompt-caching, and LiteLLM 1.115.1
    confidence: documented
  - provider: [openai, azure]
    model: ["gpt-5.[4-9]*", gpt-6*]
    when: {endpoint: regional}
    multiply: 1.1
    source: LiteLLM 1.115.1, regional_processing_uplift_multiplier
    confidence: seen in source
  - {provider: openai, model: "ft:gpt-4o*", times_input: {cache_read: 0.5}, if_unlisted: true,
     source: LiteLLM 1.115.1, confidence: seen in source}

  # Gemini
  - provider: vertex
    model: gemini-2.5-pro
    from: 2026-12-01
    input: 1.25
    cache_read: 0.125
    output: 10
    tiers: [{above: 200000, input: 2.5, output: 15}]
    source: genai-prices' note that Vertex does not reroute this model to 3.8 Flash
    confidence: seen in source
  - provider: vertex
    model: gemini-2.5-pro
    from: 2026-12-01
    when: {processing: batch}
    input: 0.625
    cache_read: 0.125
    output: 5
    tiers: [{above: 200000, input: 1.25, cache_read: 0.25, output: 7.5}]
    source: the model's batch prices before the rerouting, in genai-prices
    confidence: assumed
  - provider: vertex
    model: [gemini-4-hydrogen, gemini-4-neon, gemini-helium]
    from: 2027-01-12
    times_input: {cache_write: 1.25}
    source: genai-prices' note on Vertex's price page
    confidence: seen in source
  - model: [gemini-2.5-pro, gemini-3-pro, gemini-3.1-pro]
    storage_per_hour: 4.5
    source: &gemini https://ai.google.dev/gemini-api/docs/pricing
    confidence: documented
  - {model: [gemini-2.5-flash, gemini-3.8-flash], storage_per_hour: 1, source: *gemini, confidence: documented}
  - {model: gemini-3.8-flash, until: 2027-01-01, storage_per_hour: 0.5, source: *gemini, confidence: documented}
  - model: [gemini-2.0-flash, gemini-2.5-flash-lite, gemini-3-flash, gemini-3.1-flash-lite, gemini-3.5-flash]
    storage_per_hour: 1
    source: the price of the other Flash models
    confidence: assumed

  # DeepSeek. These hours replace genai-prices' own, which ignore the date and the day of the week.
  - provider: deepseek
    model: &deepseek_v4 [deepseek-flash, deepseek-v4-flash, deepseek-v4-pro]
    from: 2026-08-17
    until: 2026-08-23
    hours_utc: &peak ["01:00-04:00", "06:00-10:00"]
    multiply: 2
    source: genai-prices' note that weekends became off-peak on 2026-08-23
    confidence: seen in source
  - provider: deepseek
    model: *deepseek_v4
    from: 2026-08-23
    hours_utc: *peak
    weekdays_only: true
    holidays: [2026-09-25, 2026-10-01, 2026-10-02, 2026-10-05, 2026-10-06, 2026-10-07, 2027-01-01]
    multiply: 2
    source: https://api-docs.deepseek.com/quick_start/pricing (Chinese working days); dates as in the holidays package
    confidence: documented

  # Kimi's rented cache of 2024. The day it ended is not published, so the rent has no end here.
  - provider: moonshot
    model: moonshot-v1-128k
    until: 2025-01-01
    currency: CNY
    input: 60
    output: 60
    source: copies of Moonshot's price list of 2024, such as sternelee/qwik-chat's src/providers/moonshot.ts
    confidence: reported
  - provider: moonshot
    model: moonshot-v1-128k
    currency: CNY
    cache_read: 0
    creation: 24
    storage_per_hour: 600
    fee_per_hit: 0.02
    source: &kimi_rent https://m.ithome.com/html/786834.htm
    confidence: reported
  - provider: moonshot
    model: moonshot-v1-128k
    from: 2024-08-07
    currency: CNY
    storage_per_hour: 300
    source: *kimi_rent
    confidence: reported

  # Alibaba, international prices
  - {provider: alibaba, model: qwen4-max, input: 1.5, cache_read: 0.075, cache_write: 1.875, cache_write_long: 3,
     output: 4.5, source: &litellm LiteLLM 1.115.1, confidence: seen in source}
  - {provider: alibaba, model: qwen3.8-max, input: 2, cache_read: 0.25, output: 6, source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.8-flash, input: 0.15, cache_read: 0.016, cache_write: 0.2, output: 0.47,
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.7-max, input: 2.5, output: 7.5, source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.7-plus, input: 0.4, output: 1.6, tiers: [{above: 256000, input: 1.2, output: 4.8}],
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.7-flash, input: 0.03, output: 0.13, source: *litellm, confidence: seen in source,
     tiers: [{above: 32000, input: 0.1, output: 0.4}, {above: 256000, input: 0.2, output: 0.8}]}
  - {provider: alibaba, model: qwen3.6-plus, input: 0.5, output: 3, tiers: [{above: 256000, input: 2, output: 6}],
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.6-flash, input: 0.25, output: 1.5, tiers: [{above: 256000, input: 1, output: 4}],
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.5-plus, input: 0.4, output: 2.4, tiers: [{above: 256000, input: 0.5, output: 3}],
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3.5-flash, input: 0.1, output: 0.4, source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen3-max, input: 1.2, output: 6, source: *litellm, confidence: seen in source,
     tiers: [{above: 32000, input: 2.4, output: 12}, {above: 128000, input: 3, output: 15}]}
  - {provider: alibaba, model: qwen3-coder-plus, input: 1, cache_read: 0.1, output: 5, source: *litellm, confidence: seen in source,
     tiers: [{above: 32000, input: 1.8, output: 9}, {above: 128000, input: 3, output: 15}, {above: 256000, input: 6, output: 60}]}
  - {provider: alibaba, model: qwen3-coder-flash, input: 0.3, output: 1.5, source: *litellm, confidence: seen in source,
     tiers: [{above: 32000, input: 0.5, output: 2.5}, {above: 128000, input: 0.8, output: 4}, {above: 256000, input: 1.6, output: 9.6}]}
  - {provider: alibaba, model: qwen-max, input: 1.6, output: 6.4, source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen-plus, input: 0.4, output: 1.2, tiers: [{above: 256000, input: 1.2, output: 3.6}],
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen-flash, input: 0.05, output: 0.4, tiers: [{above: 256000, input: 0.25, output: 2}],
     source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen-turbo, input: 0.05, output: 0.2, source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen-plus, when: {thinking: "on"}, output: 4, source: *litellm, confidence: seen in source}
  - {provider: alibaba, model: qwen-turbo, when: {thinking: "on"}, output: 0.5, source: *litellm, confidence: seen in source}
  - provider: alibaba
    model: [qwen-*, qwen3-*, "qwen3.[5-7]-*"]
    when: {cache: explicit}
    times_input: {cache_read: 0.1}
    source: &alibaba https://help.aliyun.com/zh/model-studio/context-cache
    confidence: documented
  - provider: alibaba
    times_input: {cache_read: 0.2, cache_write: 1.25}
    if_unlisted: true
    source: *alibaba
    confidence: documented
  - provider: alibaba
    when: {processing: batch}
    times_input: {cache_read: 1}
    multiply: 0.5
    source: *alibaba
    confidence: documented

  # Azure's own prices for open models, where genai-prices gives the maker's
  - &azure {provider: azure, source: *litellm, confidence: seen in source,
            model: deepseek-v3, input: 1.14, output: 4.56}
  - {<<: *azure, model: deepseek-r1, input: 1.35, output: 5.4}
  - {<<: *azure, model: deepseek-v3.1, input: 1.23, output: 4.94}
  - {<<: *azure, model: deepseek-v3.2, input: 0.58, output: 1.68}
  - {<<: *azure, model: deepseek-v3.2-speciale, input: 0.58, output: 1.68}
  - {<<: *azure, model: deepseek-v4-flash, input: 0.19, cache_read: 0.028, output: 0.51}
  - {<<: *azure, model: deepseek-v4-pro, input: 1.74, cache_read: 0.145, output: 3.48}
  - {<<: *azure, model: deepseek-v4.1-flash, input: 0.3, cache_read: 0.006, output: 1.2}
  - {<<: *azure, model: gpt-oss-120b, input: 0.15, output: 0.6}
  - {<<: *azure, model: grok-3, input: 3, output: 15}
  - {<<: *azure, model: grok-3-mini, input: 0.25, output: 1.27}
  - {<<: *azure, model: grok-4, input: 3, output: 15}
  - {<<: *azure, model: grok-4-1-fast-non-reasoning, input: 0.2, output: 0.5}
  - {<<: *azure, model: grok-4-1-fast-reasoning, input: 0.2, output: 0.5}
  - {<<: *azure, model: grok-4-20-non-reasoning, input: 1.25, cache_read: 1.25, output: 2.5}
  - {<<: *azure, model: grok-4-20-reasoning, input: 1.25, cache_read: 1.25, output: 2.5}
  - {<<: *azure, model: grok-4-fast-non-reasoning, input: 0.2, output: 0.5}
  - {<<: *azure, model: grok-4-fast-reasoning, input: 0.2, output: 0.5}
  - {<<: *azure, model: grok-4.3, input: 1.25, cache_read: 0.2, output: 2.5, tiers: [{above: 200000, input: 2.5, output: 5}]}
  - {<<: *azure, model: grok-4.6, input: 2, cache_read: 0.5, output: 6, tiers: [{above: 200000, input: 4, output: 12}]}
  - {<<: *azure, model: grok-4.7, input: 2, cache_read: 0.5, output: 6, tiers: [{above: 200000, input: 4, output: 12}]}
  - {<<: *azure, model: grok-code-fast-1, input: 0.2, output: 1.5}
  - {<<: *azure, model: kimi-k2-thinking, input: 0.6, output: 2.5}
  - {<<: *azure, model: kimi-k2.5, input: 0.6, cache_read: 0.1, output: 3}
  - {<<: *azure, model: kimi-k2.6, input: 0.95, cache_read: 0.16, output: 4}
  - {<<: *azure, model: kimi-k2.7-code, input: 0.95, cache_read: 0.19, output: 4}
  - {<<: *azure, model: kimi-k3.1-pro, input: 2.3, cache_read: 0.23, output: 11.5}
  - {<<: *azure, model: deepseek-v4-flash-0731, input: 0.44, cache_read: 0.014, output: 1.32}
  # LiteLLM puts a data zone before the name.
  - {provider: azure, model: [us/*, eu/*], multiply: 1.1, source: *litellm, confidence: seen in source}
  - {provider: azure, model: eu/gpt-6*, multiply: 1.090909090909, source: "LiteLLM 1.115.1 lists 1.2x in all", confidence: seen in source}

  # Bedrock
  - &nova {provider: bedrock, source: *litellm, confidence: seen in source,
           model: eu.amazon.nova-lite*, input: 0.078, cache_read: 0.0195, output: 0.312}
  - {<<: *nova, model: eu.amazon.nova-micro*, input: 0.046, cache_read: 0.0115, output: 0.184}
  - {<<: *nova, model: eu.amazon.nova-pro*, input: 1.05, cache_read: 0.2625, output: 4.2}
  - {<<: *nova, model: eu.amazon.nova-2-lite*, input: 0.429, cache_read: 0.10725, output: 3.597}
  - {<<: *nova, model: apac.amazon.nova-lite*, input: 0.063, cache_read: 0.01575, output: 0.252}
  - {<<: *nova, model: apac.amazon.nova-micro*, input: 0.037, cache_read: 0.00925, output: 0.148}
  - {<<: *nova, model: apac.amazon.nova-pro*, input: 0.84, cache_read: 0.21, output: 3.36}
  - {<<: *nova, model: [apac.amazon.nova-2-lite*, jp.amazon.nova-2-lite*], input: 0.396, cache_read: 0.099, output: 3.311}
  - {provider: bedrock, when: {service_tier: flex}, multiply: 0.5, source: *litellm, confidence: seen in source}
  - {provider: bedrock, when: {service_tier: priority}, multiply: 1.75, source: *litellm, confidence: seen in source}
  # GovCloud costs 1.2x the global price. From Claude 4.5 on, the listed regional price is already 1.1x.
  - {provider: bedrock, model: [us-gov*claude*, us-gov*nova*, us-gov*gpt*, us-gov*nemotron*], multiply: 1.2,
     source: *litellm, confidence: seen in source}
  - {provider: bedrock, model: ["us-gov*claude-*-4-[5-9]*", "us-gov*claude-*[a-z]-[5-9]*"], multiply: 0.909090909091,
     source: *litellm, confidence: seen in source}

  # Mistral's aliases, which genai-prices leaves at an older version. The days on which they moved are not published.
  - {provider: mistral, model: mistral-large-latest, from: 2025-12-02, input: 0.5, cache_read: 0.05, output: 1.5,
     source: "the price of Large 3 (mistral-large-2512) in genai-prices, from its release", confidence: assumed}
  - &mistral {provider: mistral, from: 2026-10-29, source: *litellm, confidence: seen in source,
              model: mistral-large-latest, input: 0.7, cache_read: 0.07, output: 2.1}
  - {<<: *mistral, model: magistral-medium-latest, input: 1.5, cache_read: 0.15, output: 7.5}
  - {<<: *mistral, model: magistral-small-latest, input: 0.15, cache_read: 0.015, output: 0.6}

  # Ark and Qianfan
  - {provider: ark, model: doubao-seed-2-1-pro, input: 0.8625, cache_read: 0.1725, output: 4.3125,
     source: *litellm, confidence: seen in source}
  - {provider: ark, model: doubao-seed-2-1-turbo, input: 0.43125, cache_read: 0.08625, output: 2.15625,
     source: *litellm, confidence: seen in source}
  - {provider: ark, model: doubao-seed-2-1-lite, input: 0.115, cache_read: 0.023, output: 0.38813,
     source: *litellm, confidence: seen in source}
  - {provider: ark, currency: CNY, storage_per_hour: 0.017,
     source: "https://docs.volcengine.com/docs/ark/context-cache", confidence: documented}
  - {provider: qianfan, model: ernie-5.1, currency: CNY, input: 4, cache_read: unknown, output: 18,
     source: &qianfan "transcriptions of https://cloud.baidu.com/doc/qianfan/s/wmh4sv6ya", confidence: reported}
  - {provider: qianfan, model: glm-5.3, currency: CNY, input: 8, cache_read: 2, output: 28,
     source: *qianfan, confidence: reported}
  - {provider: qianfan, currency: CNY, storage_per_hour: 0.017,
     source: "https://cloud.baidu.com/doc/qianfan-docs/s/Lmhuc7c2o", confidence: documented}

  # Cursor. Since Auto's flat rate ended, a request costs what the model that served it does.
  - {provider: cursor, model: auto, until: 2026-08-24, input: 1.25, cache_read: 0.25, output: 6,
     source: "https://cursor.com/docs/models-and-pricing; others report when it ended", confidence: reported}
  - &composer {provider: cursor, source: "OpenUsage's copy of https://cursor.com/docs/models-and-pricing",
               confidence: reported, model: composer-1, input: 1.25, cache_read: 0.125, output: 10}
  - {<<: *composer, model: composer-1.5, input: 3.5, cache_read: 0.35, output: 17.5}
  - {<<: *composer, model: composer-2, input: 0.5, cache_read: 0.2, output: 2.5}
  - {<<: *composer, model: composer-2-fast, input: 1.5, cache_read: 0.35, output: 7.5}

  # Batch, for models whose entry has none
  - provider: [anthropic, openai, azure, gemini, vertex, bedrock, mistral, groq]
    when: {processing: batch}
    multiply: 0.5
    if_unlisted: true
    source: the batch price of these providers' other models
    confidence: assumed
  - provider: moonshot
    when: {processing: batch}
    multiply: 0.6
    if_unlisted: true
    source: https://platform.kimi.ai/docs/guide/context-caching
    confidence: documented
