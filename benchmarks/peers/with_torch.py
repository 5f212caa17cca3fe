"""Eager PyTorch: the whole batch at once, one step at a time."""

import torch

from peers.dynamics import START, STEPS, advance, observe, split


def batched_product(w, x, b):
    return torch.baddbmm(b[..., None], w, x[..., None])[..., 0]


def multiply_and_sum(w, x, b):
    return (w * x[:, None]).sum(-1) + b


@torch.inference_mode()
def rollout(weights, layer=multiply_and_sum, disturb=None):
    w1, b1, w2, b2 = weights
    state = tuple(torch.full_like(b1[:, 0], value) for value in START)
    total = torch.zeros_like(state[0])
    for _ in range(STEPS):
        observation = observe(torch, *state)
        outputs = layer(w2, torch.tanh(layer(w1, torch.stack(observation, 1), b1)), b2)
        state, height = advance(torch, state, observation, outputs.argmax(1) - 1)
        total += height
        if disturb:
            state = tuple(map(disturb, state))
    return total / STEPS


def forms(genes):
    weights = [part.contiguous() for part in split(torch.from_numpy(genes).cuda())]
    for layer in batched_product, multiply_and_sum:
        yield layer.__name__.replace("_", " "), lambda f=layer: rollout(weights, f).cpu().numpy()
