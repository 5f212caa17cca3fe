"""transformers in bf16, three ways."""

import torch
import transformers

from decoding.contenders import Peer
from decoding.shapes import torch_device


class Eager(Peer):
    """`generate`, as it comes."""

    arithmetic = "bfloat16"

    def __init__(self, folder):
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16)
        self.model = model.to(torch_device())
        self.model.generation_config.eos_token_id = None
        self.vocabulary = model.config.vocab_size

    def generate(self, prompts, count, first, **options):
        def watch(ids, scores):
            if ids.shape == prompts.shape:
                first()
            return scores

        options |= {"attention_mask": torch.ones_like(prompts), "logits_processor": [watch]}
        made = self.model.generate(prompts, max_new_tokens=count, do_sample=False, **options)
        return made[:, prompts.shape[1] :]


class Compiled(Eager):
    """Given a static cache, `generate` compiles its step, and replays it as a CUDA graph.

    That reads the whole cache at every step, so it is just long enough for one kind of work.
    """

    def __init__(self, folder, prompt_tokens, count):
        super().__init__(folder)
        self.cache = transformers.StaticCache(self.model.config, prompt_tokens + count)
        for _ in range(2):
            self.replies([[1] * prompt_tokens], 4)

    def generate(self, prompts, count, first):
        self.cache.reset()
        return super().generate(prompts, count, first, past_key_values=self.cache)


class Loop(Compiled):
    """The compiled step in a bare loop, which never waits for the GPU, and so cannot stop early."""

    def __init__(self, *arguments):
        self.compiled = torch.compile(self.step, mode="reduce-overhead", fullgraph=True)
        super().__init__(*arguments)

    def step(self, ids, positions):
        found = self.model(
            ids, position_ids=positions, past_key_values=self.cache, logits_to_keep=1
        )
        return found.logits.argmax(-1)

    def generate(self, prompts, count, first):
        self.cache.reset()
        length = prompts.shape[1]
        positions = torch.arange(length + count, device=prompts.device)[None]
        made = [self.step(prompts, positions[:, :length])]
        first()
        position = positions[:, length : length + 1].reshape(1).clone()[None]
        for _ in range(count - 1):
            made.append(self.compiled(made[-1], position).clone())
            position += 1
        return torch.cat(made, 1)
