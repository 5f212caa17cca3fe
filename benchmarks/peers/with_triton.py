"""`acrobot-euler` as one Triton kernel. A program keeps a block of rows' weights in registers."""

import torch
import triton
import triton.language as tl

DT, PI = tl.constexpr(0.05), tl.constexpr(3.14159265358979)


@triton.jit
def wrap(angle):
    return angle - 2 * PI * tl.floor((angle + PI) * (0.5 / PI))


# Told that `rows` is a multiple of 16, Triton would give each thread four rows, for wider loads.
@triton.jit(do_not_specialize=["rows"])
def acrobot_euler(genes, scores, rows, STEPS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), rows - 1)
    unit, own = tl.arange(0, 16)[None, :], genes + row[:, None]
    w1 = [tl.load(own + (6 * unit + j) * rows) for j in (0, 1, 2, 3, 4, 5)]
    b1 = tl.load(own + (96 + unit) * rows)
    w2 = [tl.load(own + (112 + 16 * k + unit) * rows) for k in (0, 1, 2)]
    b2 = [tl.load(genes + row + (160 + k) * rows) for k in (0, 1, 2)]

    zero = tl.zeros([BLOCK], tl.float32)
    a, b, p, q, total = zero + 0.05, zero - 0.03, zero, zero, zero
    for _ in range(STEPS):
        sin_a, cos_b, sin_b = tl.sin(a), tl.cos(b), tl.sin(b)
        observation = (tl.cos(a), sin_a, cos_b, sin_b, p, q)
        hidden = b1
        for j in tl.static_range(6):
            hidden += w1[j] * observation[j][:, None]
        hidden = 2 * tl.sigmoid(2 * hidden) - 1  # tanh, from the hardware's fast exponential.
        x = tl.sum(w2[0] * hidden, 1) + b2[0]
        y = tl.sum(w2[1] * hidden, 1) + b2[1]
        z = tl.sum(w2[2] * hidden, 1) + b2[2]
        torque = tl.where(z > tl.maximum(x, y), 1.0, tl.where(y > x, 0.0, -1.0))

        d1, d2, f2 = 3.5 + cos_b, 1.25 + 0.5 * cos_b, 4.9 * tl.sin(a + b)
        f1 = -0.5 * q * q * sin_b - p * q * sin_b + 14.7 * sin_a + f2
        dq = (torque + f1 * d2 / d1 - 0.5 * p * p * sin_b - f2) / (1.25 - d2 * d2 / d1)
        dp = -(d2 * dq + f1) / d1
        p, q = tl.clamp(p + DT * dp, -4 * PI, 4 * PI), tl.clamp(q + DT * dq, -9 * PI, 9 * PI)
        a, b = wrap(a + DT * p), wrap(b + DT * q)
        total += -tl.cos(a) - tl.cos(a + b)
    tl.store(scores + row, total / STEPS)


def kernel(case, block, warps):
    """With fewer rows to a block than threads, several threads share a row's hidden units."""
    _, (genes,), _ = case.problem()
    rows, steps = case.size
    genes = torch.from_numpy(genes).to("cpu" if case.tiny else "cuda").T.contiguous()
    scores = torch.full_like(genes[0], torch.nan)
    launch = acrobot_euler[(triton.cdiv(rows, block),)]

    def run(calls):
        for _ in range(calls):
            launch(genes, scores, rows, steps, block, num_warps=warps)
        return scores.cpu().numpy()

    return run
