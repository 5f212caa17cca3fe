"""The command itself, on a real model."""

import os
import signal

import openai
import pytest
from support.commands import serving
from support.llm_files import save_safetensors, tiny_model
from support.vocabularies import save_tiny_tokenizer

from wgfuse.llm import Model

MESSAGES = [{"role": "user", "content": "Hello there"}]
SETTINGS = {"max_tokens": 12, "temperature": 0.9, "seed": 4}


def test_the_command_answers_as_the_model_does(tmp_path):
    save_tiny_tokenizer(save_safetensors(tiny_model("llama"), tmp_path))
    model = Model.load(tmp_path, device="gpu")
    reply = model.chat(MESSAGES, **SETTINGS)
    text = "".join(reply)
    assert text

    with serving("api", tmp_path, "--device", "gpu", WGFUSE_API_KEY="sesame") as (process, url):
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(base_url=url, api_key="sesame", http_client=direct) as client:
            request = {"model": "any", "messages": MESSAGES, **SETTINGS}
            answer = client.chat.completions.create(**request)
            chunks = list(client.chat.completions.create(**request, stream=True))
            with pytest.raises(openai.AuthenticationError):
                client.with_options(api_key="wrong").models.list()
        assert (answer.model, answer.choices[0].message.content) == (model.name, text)
        assert answer.choices[0].finish_reason == reply.finish_reason
        assert answer.usage.prompt_tokens == reply.prompt_tokens
        assert answer.usage.completion_tokens == len(reply.token_ids)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text

        if os.name == "posix":  # Windows has no such signal to send to one process.
            process.send_signal(signal.SIGINT)
            assert (process.stderr.read(), process.wait()) == ("", 0)
