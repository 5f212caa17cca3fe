"""Each contender has `replies`, to be checked, and `time`."""

import statistics
import time

import numpy as np

RUN_SECONDS = 0.5  # Runs go on for about so long.
MOST_RUNS = 25
WARM_SECONDS = 1.0  # Or longer, if that is what one run takes.


def runs_for(seconds):
    return int(np.clip(RUN_SECONDS / seconds, 3 if seconds < 2 else 2, MOST_RUNS))


class Ours:
    distinct = True
    arithmetic = "float32"

    def __init__(self, folder, quantize, schedule):
        from wgfuse.llm import Model

        self.model = Model.load(folder, quantize, schedule=schedule, progress=False)

    def logits(self, ids):
        return self.model.logits(ids)

    def replies(self, prompts, count):
        started = time.perf_counter()
        options = {"temperature": 0, "presence_penalty": 1000, "stop_ids": []}
        made = self.model.generate_ids_batch(prompts, max_tokens=count, **options)
        self._seconds = time.perf_counter() - started
        return made

    def time(self, prompt_tokens, count, sequences=1, warm_up=WARM_SECONDS):
        """`replies` must have done the same work."""
        sizes = {"prompt_tokens": prompt_tokens, "sequences": sequences, "warm_up": warm_up}
        found = self.model.benchmark(runs_for(self._seconds), count, **sizes)
        return {
            "rate": found.tokens_per_second,
            "first": found.first_token_seconds,
            "dispatches": found.dispatches_per_token,
            "buffers": found.device_bytes,
            "device": str(found.device),
        }


class Peer:
    """A subclass has `vocabulary`, and `generate(prompts, count, first)`, which takes and gives
    tensors, and calls `first` once it has asked for the first tokens."""

    distinct = False

    def replies(self, prompts, count):
        return self._run(prompts, count)[0]

    def time(self, prompt_tokens, count, sequences=1, warm_up=WARM_SECONDS):
        def run():
            size = sequences, prompt_tokens
            return self._run(np.random.default_rng().integers(self.vocabulary, size=size), count)[
                1:
            ]

        warm = time.perf_counter() + warm_up
        timings = [run()]
        if time.perf_counter() < warm + RUN_SECONDS:  # A long run is its own warm-up.
            while time.perf_counter() < warm:
                run()
            timings = [run()]
        timings += [run() for _ in range(runs_for(sum(timings[0])) - 1)]
        first, rest = map(statistics.median, zip(*timings, strict=True))
        return {"rate": sequences * (count - 1) / rest, "first": first}

    def _run(self, prompts, count):
        import torch

        from decoding.shapes import torch_device

        times = [time.perf_counter()]

        def first():
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times.append(time.perf_counter())

        with torch.no_grad():
            made = self.generate(torch.tensor(prompts, device=torch_device()), count, first).cpu()
        return made.tolist(), times[1] - times[0], time.perf_counter() - times[1]
