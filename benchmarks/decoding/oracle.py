"""Checks what a contender made against transformers in float32, on the same weights."""

import copy

import torch

TOLERANCE = 1e-2  # The relative error of a token's logits.
# How far a token's logit may lie below the best, in the logits' standard deviations. A token taken
# at random lies about 4 below.
NEAR_TIES = {"float32": 0.01, "bfloat16": 0.5}


class Wrong(Exception):
    pass


def rounded(oracle, weights):
    """A copy whose matrices hold what "f16" or "int4" keeps of them. The rest leave it as it is."""
    if weights not in ("f16", "int4"):
        return oracle
    oracle = copy.deepcopy(oracle)
    for matrix in (each for each in oracle.parameters() if each.ndim == 2):
        narrow = _q8_0 if matrix is oracle.lm_head.weight else _q4_0
        blocks = matrix.view(-1, 32)
        blocks.copy_(blocks.half() if weights == "f16" else narrow(blocks))
    return oracle


def _q4_0(blocks):
    step = blocks.gather(1, blocks.abs().argmax(1, keepdim=True)) / -8
    codes = (blocks * _inverse(step) + 8.5).trunc().clamp(0, 15)
    return step.half().float() * (codes - 8)


def _q8_0(blocks):
    # PyTorch would multiply by the reciprocal of a plain number, which rounds differently.
    step = blocks.abs().amax(1, keepdim=True) / blocks.new_tensor([127])
    codes = (blocks * _inverse(step)).double()
    return step.half().float() * codes.sign() * (codes.abs() + 0.5).floor()


def _inverse(step):
    return torch.where(step == 0, 0, step.reciprocal())


def logits(oracle, ids):
    return oracle(torch.tensor([ids], device=oracle.device), use_cache=False).logits[0]


def check_logits(oracle, ids, found):
    expected = logits(oracle, ids).cpu()
    error = ((torch.tensor(found) - expected).norm(dim=1) / expected.norm(dim=1)).max().item()
    if not error < TOLERANCE:
        raise Wrong(f"its logits have a relative error of {error:.2g}")
    return error


def check_greedy(oracle, prompt, reply, arithmetic="float32", distinct=False):
    """With `distinct`, each token must be the best of those that the reply has not had yet.

    A random model tends to repeat one token by a wide margin, which would show little.
    """
    rows = logits(oracle, prompt + reply[:-1])[len(prompt) - 1 :]
    spread = rows.std(dim=1)
    for place, token in enumerate(reply if distinct else ()):
        rows[place + 1 :, token] = -torch.inf
    gap = ((rows.amax(1) - rows[range(len(reply)), reply]) / spread).max().item()
    if not gap < NEAR_TIES[arithmetic]:
        raise Wrong(f"it chose a token {gap:.2g} standard deviations below the best")
