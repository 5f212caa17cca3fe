"""The fields of a request that nothing has read. One that could change the reply is refused."""

from __future__ import annotations

from collections.abc import Sequence

from wgfuse.api.errors import ApiError
from wgfuse.api.fields import RequestFields

ONLY_TEXT = "this server reads and writes only text"
OLD_FUNCTIONS = "this server takes `tools`, and not their older form"

# For each reason, its fields, with the values that leave a feature off. The names are those of
# OpenAI, vLLM, llama.cpp and Ollama.
_UNSUPPORTED: dict[str, dict[str, Sequence[object]]] = {
    "only /v1/chat/completions takes tools": {"tools": [], "tool_choice": ["auto"]},
    "only /v1/completions echoes a prompt": {"echo": []},
    OLD_FUNCTIONS: {"functions": [], "function_call": ["auto"]},
    ONLY_TEXT: {"modalities": [["text"]], "audio": [], "images": [], "prompt_embeds": []},
    "this server cannot hold a reply to a format": {
        "response_format": [{"type": "text"}],
        **dict.fromkeys(["format", "grammar", "json_schema", "structured_outputs"], ()),
        **dict.fromkeys(["guided_json", "guided_regex", "guided_choice", "guided_grammar"], ()),
        "structural_tag": [],
    },
    "this server gives no log probabilities": {
        **dict.fromkeys(["logprobs", "prompt_logprobs"], ()),  # 0 asks for the chosen tokens'.
        **dict.fromkeys(["top_logprobs", "n_probs"], (0,)),
        **dict.fromkeys(["logprob_token_ids", "post_sampling_probs"], ()),
    },
    "this server gives no token ids": dict.fromkeys(
        ["return_token_ids", "return_tokens", "return_tokens_as_token_ids"], ()
    ),
    "this server does not rank replies": {
        **dict.fromkeys(["best_of", "length_penalty", "num_beams"], (1,)),
        "use_beam_search": [],
    },
    "this server cannot bias or bar tokens": {
        **dict.fromkeys(["logit_bias", "bad_words", "allowed_token_ids", "logits_processors"], ()),
        **dict.fromkeys(["min_tokens", "no_repeat_ngram_size"], (0,)),
    },
    "this server samples by temperature, top_k, top_p and the three penalties": {
        **dict.fromkeys(["min_p", "top_a", "mirostat", "dynatemp_range"], (0,)),
        **dict.fromkeys(["xtc_probability", "dry_multiplier"], (0,)),
        **dict.fromkeys(["typical_p", "typ_p", "tfs_z"], (1,)),
        "top_n_sigma": [0, -1],
        "min_keep": [0, 1],
        "samplers": [],
        "do_sample": [True],
        "penalize_nl": [True],
        "penalize_newline": [True],
    },
    "this server's penalties look at the whole text": {"repeat_last_n": [-1]},
    "this server ends a reply only at a stop or a number of tokens": {
        "t_max_predict_ms": [0, -1],
        "n_indent": [0],
    },
    "this server leaves a stop string out": {"include_stop_str_in_output": []},
    "this server never cuts a prompt": {"truncate_prompt_tokens": []},
    "this server uses the model's own template": {"chat_template": [], "documents": []},
    "this server leaves a model's reasoning in its reply": {
        "reasoning_format": ["auto"],
        "include_reasoning": [True],
    },
    "this server cannot fill in a gap": {"suffix": []},
    "this server cannot search the web": {"web_search_options": []},
    "this server does not moderate": {"moderation": []},
    "this server has no adapters": {"lora": []},
    "this server cannot set a reply's length by a word": {"verbosity": ["medium"]},
}
_TABLE = {
    name: (reason, neutral) for reason, it in _UNSUPPORTED.items() for name, neutral in it.items()
}

# These cannot change what a reply says.
_HARMLESS = " ".join(
    [
        # The input of the other route.
        "messages prompt",
        # Records and billing.
        "user metadata store service_tier safety_identifier request_id priority usage",
        # Speed, memory and reports of them.
        "prediction prompt_cache_key prompt_cache_retention prompt_cache_options cache_salt",
        "cache_prompt n_cache_reuse id_slot slot_id timings_per_token return_progress keep_alive",
        "backend_sampling num_batch num_gpu main_gpu num_thread use_mmap use_mlock low_vram numa",
        # What to do with a prompt that is too long, which is an error here.
        "num_ctx n_keep num_keep n_discard truncation_side",
        # Details of what is refused unless it is off.
        "mirostat_tau mirostat_eta dynatemp_exponent xtc_threshold dry_base dry_allowed_length",
        "dry_penalty_last_n dry_sequence_breakers early_stopping guided_decoding_backend",
        "guided_whitespace_pattern grammar_lazy grammar_triggers parallel_tool_calls",
        "spaces_between_special_tokens",
        # What a chat front end, such as Open WebUI, notes for itself.
        "id chat_id session_id conversation_id parent_id parent_message model_item features",
        "variables background_tasks params stream_response stream_delta_chunk_size",
        "function_calling reasoning_tags",
    ]
).split()


def check_unread(body: RequestFields) -> None:
    for name in body.unread():
        value = body.get(name)
        if name in _HARMLESS:
            continue
        if name == "web_search_options" and value == {}:  # That asks for a search with no options.
            raise body.unsupported(name, _TABLE[name][0])
        if name in _TABLE:
            body.refuse({name: _TABLE[name]})
        elif value not in (None, [], {}, ""):
            raise ApiError(
                f"`{name[:100]}` is not a field that this server knows here, so it cannot be "
                "honoured. Leave it out, or if it does not matter, start the server with "
                f"`--ignore {name[:100]}`.",
                name[:100],
                code="unknown_parameter",
            )
