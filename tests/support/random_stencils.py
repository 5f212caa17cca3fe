"""Random programs that step fields on a grid. Not all of them can be cut into tiles.

Their numbers are whole, so every order of evaluation gives the same bits.
"""

from support.random_programs import function_from

_PLANE = [
    "u[1:-1, 1:-1] += v[2:, 1:-1] - u[:-2, 1:-1] + u[1:-1, 2:] - v[1:-1, :-2]",
    "u[1:, :] -= u[:-1, :]",
    "u = np.roll(u, 1, 0) - np.roll(v, -1, 1) + t",
    "v = np.roll(np.roll(u, -1, 0), 1, 1) + v * (v < u)",
    "u, v = v, u",
    "h = np.pad(u, 1, mode='edge'); v = h[2:, 1:-1] - h[1:-1, :-2]",
    "h = np.pad(v, 1); u += h[:-2, 2:]",
    "e += u[:, 1:] - u[:, :-1]; v[:, 1:-1] += e[:, 1:] - e[:, :-1]",
    "u[0, :] = t; u[-1, :] = p[1]",
    "v[:, 0] = v[:, 1]; v[:, -1] = v[:, -2]",
    "u[0, :] = u[-1, :]",
    "u[n // 2, 3] += clock; v[1, 1] = u[2, 1]",
    "clock += p[0]; u += clock * start",
    "u[1:-1:2, 1:-1] += u[2::2, 1:-1]",
    "u[v > 2] = 1",
    "for i in range(n):\n for j in range(m): v[i, j] = u[(i + 1) % n, j - 1] - v[i, j]",
    "for i in range(1, n):\n for j in range(m - 2):\n  if u[i, j] > 0: v[i, j] -= u[i - 1, j + 2]",
    "for j in range(m): u[1, j] += start[j % 2, j]",
]
_NEVER = ["u[1:, :] += v[:1, :]", "v = v[::-1] + u", "u -= u[3, 3]", "clock += u[2, 2]"]
_LINE = [
    "u[1:-1] += u[2:] - v[:-2]",
    "v = np.roll(u, 1) - v",
    "u, v = v, u",
    "u[0] = u[1]; u[-1] = t",
    "for i in range(2, m): v[i] += u[i - 2] + start[i]",
    "clock += p[0]; u[5] += clock",
]
_FAULTS = {
    False: "for i in range(n):\n for j in range(m): assert u[i, j] != p[2]; v[i, j] += 1",
    True: "for j in range(m): assert u[j] != p[2]; v[j] += 1",
}


def random_stencil(random, faults=False):
    """A function of three integers and of a number of steps, with its source."""
    flat, kind = random.random() < 0.2, random.choice(["float", "float", "int"])
    n, m = (1, random.randint(16, 24)) if flat else (random.choice([8, 10]), random.randint(8, 9))
    shape = "m" if flat else "(n, m)"
    lines = [
        f"n, m, kind, clock = {n}, {m}, {kind}, 0",
        f"start = (np.arange(n * m) * (7 + p[0]) % 11 - 5).reshape({shape}).astype(kind)",
        f"u, v, e = start + p[1], np.ones({shape}, kind), np.zeros((n, m - 1), kind)",
        "for t in range(steps):",
    ]
    step = random.sample(_LINE if flat else _PLANE, random.randint(1, 3))
    step += random.sample(_NEVER, not flat and random.random() < 0.2)
    if faults:
        fault = _FAULTS[flat] if random.random() < 0.8 else "assert t != p[2]"
        step.insert(random.randint(0, len(step)), fault)
    lines += [f"    {line}" for statement in step for line in statement.splitlines()]
    lines.append(f"return {random.choice(['u, v, e, clock', 'u, v', 'u.sum()'])}")
    source = "def field(p, steps):\n" + "".join(f"    {line}\n" for line in lines)
    return function_from(source, "field"), source
