"""Writes random functions with stencils, reductions, scans, gathers and draws.

Some of their loops are parallel, and some only look it. Every number stays a small whole one, so
sums are exact in any order. `FAULTS` raise in some passes of some rows.
"""

import re

from support.random_programs import function_from

WIDTH = 48  # Of a row.

START = """\
def program(row, rng):
    n, h, w = {n}, {h}, {w}
    k, j, x, y = int(row[0]) % n, 0, row[1], 0.0
    u, v, z = row[:n].copy(), row[-n:] * 2, np.zeros(n)
    f, g = row[: h * w].reshape(h, w).copy(), np.ones((h, w))
    c = np.zeros(3)
    for step in range({steps}):
"""

STENCILS = [
    "A[1:-1] = (A[2:] + A[:-2] - B[1:-1]) % 7",
    "A = (np.roll(A, D) + B) % 5",
    "A[1:] += A[:-1] % 2",
    "A, B, C = B, C, A",
    "A[0], A[-1] = A[1], B[-2]",
    "for i in range(1, n - 1):\n    A[i] = (B[i - 1] + B[(i + D) % n] + A[i]) % 6",
    "for i in range(D, n):\n    A[i] = (A[i - D] + 1) % 9",
    "for i in range(n // 2):\n    A[2 * i] = A[2 * i + 1] + 1",
    "for i in range(n // 2):\n    A[i], A[n - 1 - i] = A[n - 1 - i], A[i]",
    "for i in range(k, n):\n    A[i] = B[i - k] + A[k] % 2",
    "for i in range(k + 1, n):\n    A[i] -= A[k] % 3",
    "for i in range(k - 3, n - 1):\n    A[i] = B[i] + i",
    "F[1:-1, 1:-1] = (F[2:, 1:-1] + F[1:-1, :-2] + G[1:-1, 1:-1]) % 5",
    "F = (np.roll(F, 1, 0) + np.roll(G, -1, 1) + F) % 4",
    "G = F.copy()\nF[1:-1, 1:-1] = (G[:-2, 1:-1] + G[1:-1, 2:]) % 7",
    "F[0, :] = S\nF[:, -1] = F[:, -2]",
    "F += G % 2\nG = (G - F) % 3",
    "for a in range(1, h):\n    for b in range(w):\n        F[a, b] = (F[a - 1, b] + G[a, b]) % 5",
    "for a in range(h):\n    for b in range(1, w):\n        F[a, b] = (F[a, b - 1] + 1) % 5",
    "for a in range(1, h):\n    for b in range(w - 1):\n        F[a, b] = F[a - 1, b + 1] + 1",
    "for a in range(3):\n    for b in range(a):\n        F[a, b] = F[b, a] = a + G[a, b]",
    "F = (F @ G.T @ F) % 5",
    "A = B[(C % n).astype(int)]",
    "A[(B % n).astype(int)] = C",
    "A = np.sort(B)",
    "A = np.argsort(B, kind='stable') * 1.0",
]
REDUCTIONS = [
    "S = (A * B).sum() % 11 + F.sum() % 3",
    "S, T = F.max(), A[k:].min()",
    "k, j = int(np.argmin(A)), int(np.argmax(F))",
    "S = float(np.any(A > 5)) + np.all(G > 0) + (F > 2).sum()",
    "S = np.prod(np.where(A > 3, -1.0, 1.0))",
    "A[:w] = F.sum(axis=0) % 7\nB[:h] = G.max(axis=1)",
    "for i in range(n):\n    if A[i] <= S:\n        S, k = A[i], i",
    "for i in range(n):\n    if B[i] > 0 and A[i] > S:\n        S, T, j = A[i], B[i], i",
    "for i in range(n):\n    if A[i] > 2:\n        j = i",
    "for i in range(n):\n    if A[i] < S:\n        j += 1\n        S = A[i]",
    "for i in range(n):\n    if A[i] < S:\n        k = i\n    if B[i] > 0:\n"
    "        S = min(S, A[i])",
    "for i in range(n):\n    if A[i] == 1:\n        continue\n    S -= B[i]\n    j += i\nS %= 7",
    "for i in range(n):\n    S = 0.0 if A[i] > 4 else S + 1",
    "for i in range(n):\n    S = B[i] - S\nS %= 9",
    "for i in range(n):\n    for b in range(i):\n        if A[i] > B[b]:\n            j += 1",
    "for a in range(h):\n    for b in range(w):\n        if F[a, b] >= S:\n"
    "            S, j = F[a, b], b",
    "for i in range(n):\n    c += row[i : i + 3] * A[i]\nc %= 5",
    "for i in range(n):\n    c[int(A[i]) % 3] += B[i]\nc %= 5",
    "for i in range(n):\n    B[int(A[i]) % 9] += C[i]\nB %= 5",
    "top = np.zeros(5)\nfor i in range(n):\n    m = int(A[i]) % 5\n    top[m] = max(top[m], C[i])\n"
    "B[:5] = top",
    "A[:7] = np.bincount((B % 7).astype(int), weights=C, minlength=7)[:7] % 8",
    "for i in range(n):\n    m = int(A[i]) % 6\n    while m > 1:\n        m -= 2\n        j += m",
    "counts = np.zeros(6, int)\nfor e in A:\n    counts[int(e) % 6] += 1\nB[:6] = counts",
    "for a in range(3):\n    t = (A + a) % 4\n    c[a] = (t[1:] * t[:-1]).sum() % 7\n"
    "    S += t.max()",
    "for a in range(2):\n    F[a] = (F[a, ::-1] + np.cumsum(A)[a]) % 5",
    "S = max(A[i] - B[i] for i in range(n))",
    "A[:8] = np.bincount((B % 8).astype(int), minlength=8)[:8]",
    "for i in range(n):\n    if A[i] == 3:\n        k = i\n        break",
    "if A.sum() % 5 == 0:\n    break",
    "while A.max() > 3:\n    A = A // 2",
]
SCANS = [
    "A = np.cumsum(B) % 7",
    "A = np.maximum.accumulate(B) - B",
    "A[k:] = np.cumsum(B[k:]) % 5",
    "F = np.cumsum(G, axis=D % 2) % 4",
    "S = A[B > 1].sum() % 7 + len(F[G > 1])",
    "for i in range(n):\n    S += A[i]\n    T = max(T, S)\n    B[i] = (T - S) % 8\n"
    "S, T = S % 5, T % 5",
    "for i in range(n):\n    S += A[i]\n    A[i] = S % 4\nS %= 5",
    "for i in range(n):\n    B[i], S = S, A[i]",
    "for i in range(n):\n    S += S < A[i]",
    "S = sum([e for e in A if e > 1]) % 7",
]
LAST_VALUES = [
    "for i in range(n):\n    if A[i] > 2:\n        S = A[i]\n    B[i] = S",
    "for i in range(n):\n    T += j * A[i]\n    if B[i] > 4:\n        j = 1\n    elif B[i] < 1:\n"
    "        j = 0\nT %= 7",
    "for i in range(n):\n    if j == 0 and A[i] > 4:\n        j = 1\n    elif A[i] < 1:\n"
    "        j = 0\n    B[i] = j",
    "for i in range(n):\n    if A[i] >= S:\n        S, j = A[i], i\n    B[i] = i - j",
    "for i in range(n):\n    T += A[i] - 2\n    if T > S:\n        S, j = T, i\n"
    "    k = max(k, (i - j) % n)\nS, T = S % 5, T % 5",
    "for i in range(n):\n    if A[i] > S:\n        S, T = A[i], T + 1\n    B[i] = T",
    "seen = False\nfor i in range(n):\n    seen = seen or A[i] == 5\n    B[i] = seen",
]
LATCHES = [
    "S = min(e - k for e in A)",
    "S = max((A[i] * B[i] % 9 for i in range(k, n) if C[i] > 4), default=-1.0)",
    "k = min(range(n), key=lambda i: abs(A[i] - D))",
    "j = max((i for i in range(n) if B[i] != 1), key=lambda i: A[i], default=0)",
    "S, j = min((A[i], i) for i in range(n))",
    "S = min(abs(A[a] - B[b]) + a for a in range(n) for b in range(a))",
    "best = None\nfor i in range(n):\n    if A[i] < 3:\n        continue\n"
    "    if best is None or B[i] < best:\n        best, k = B[i], i",
    "first = True\nfor i in range(k):\n    if first or A[i] > S:\n        S = A[i]\n"
    "    first = False",
    "first = k > 3\nfor i in range(n):\n    if first or A[i] > S:\n        S = A[i]\n"
    "    if B[i] > 4:\n        first = False\nj += first",
    "first = True\nfor i in range(n):\n    if first or A[i] > S:\n        S = A[i]\n"
    "    first = B[i] > 4",
]
SEARCHES = [
    "for i in range(n):\n    S += A[i]\n    if S < 25:\n        B[i] = S % 8\n    else:\n"
    "        break\nS %= 5",
    "for i in range(n):\n    if A[i] > 2:\n        j += 1\n        if j >= 4 * D:\n"
    "            k = i\n"
    "            break",
    "for i in range(n):\n    T = max(T, A[i])\n    if T - A[i] > 5 + D:\n        break\n"
    "    S += T\nS %= 5",
    "for e in A:\n    if e == S + 1:\n        break\n    S = e",
    "for i in range(n):\n    S += A[i]\n    if S > 30:\n        break\n    if S < 3:\n"
    "        S += 2\nS %= 5",
    "j += any(e > 5 + D for e in A) + all(A[i] != B[i] for i in range(k, n))",
    "for i in range(n):\n    S += A[i]\n    B[i] = i\n    if C[i] == 7:\n        j = i\n"
    "        break\n    T = max(T, C[i])\nelse:\n    j = -1\nS %= 7",
    "for i in range(n):\n    if A[i] > 3:\n        if B[i] < 2:\n            continue\n"
    "        S = B[i]\n        break\n    j += 1",
    "for i in range(n):\n    if A[i] > 5:\n        break\n"
    "    S += B[int(A[i]) % 9 + 90 * (A[i] > 5)]",
    "for i in range(n + 5):\n    if i == n - k - 1 or A[i] == 7:\n        j = i\n        break",
    "def find(v):\n    for a in range(n):\n        for b in range(a):\n"
    "            if v[a] + v[b] == 11 + D:\n                return a, b\n    return 0, 0\n"
    "k, j = find(A)",
    "for i in range(n):\n    S += A[i]\n    if S > 20:\n        k = i\n        break\nS %= 5",
    "for i in range(1, n):\n    A[i] = (A[i] + 1) % 8\n    if A[i - 1] == 7:\n        break",
    "for i in range(n):\n    if A[i] > 5:\n        break\n    m = int(A[i]) % 6\n"
    "    while m > 1:\n        m -= 2\n    if m == 1 and B[i] > 5:\n        j = i\n        break",
]
APPENDS = [
    "kept = [e + k for e in A if e > D]\nfor i, e in enumerate(kept):\n    B[i] = e % 8",
    "m = 0\nfor e in A:\n    if e > 2:\n        B[m] = e\n        m += 1\nj = m",
    "m = 0\nfor e in A:\n    if e < 1:\n        continue\n    m += 1\n    B[m - 1] = e",
    "m = 0\nfor e in A:\n    B[m] = e\n    if e > 2:\n        m += 1",
    "m = 0\nfor i in range(n):\n    if A[i] > 2:\n        B[m] = i\n        m += int(C[i] > 1)",
    "m = 0\nfor e in A:\n    if e > 2:\n        A[m] = e - 1\n        m += 1",
    "m = -4\nfor e in A:\n    if e > -2:\n        B[m] = e\n        m += 1",
    "m = 0\nfor i in range(n // 2):\n    if A[i] > 1:\n        B[m], B[m + 1] = i, A[i]\n"
    "        m += 1 + D // 2",
    "m = 0\nfor i in range(h):\n    if A[i] > 1:\n        F[m, 0], F[m, 3] = i, A[i]\n"
    "        m += 1",
    "kept = [(0, 0)]\nfor a in range(n):\n    for b in range(3):\n        if A[a] > B[b]:\n"
    "            kept.append((a, b))\nk, j = kept[len(kept) // 2]",
    "kept = [1.0]\nfor e in A:\n    if e > kept[-1] - 2:\n        kept.append(e)\n"
    "S = sum(kept) % 7",
    "kept = [1.0]\nfor e in A:\n    if e > 1:\n        kept.append(e)\n    elif len(kept) > 1:\n"
    "        kept.pop()\nS = sum(kept) % 7",
]
RECURRENCES = [
    "on = k > 5\nfor i in range(n):\n    if on and A[i] < 1 or not on and B[i] > 4:\n"
    "        on = not on\n    S += on * C[i]\nS %= 7",
    "for i in range(n):\n    if S <= 0 and A[i] > 4:\n        S = 1.0\n"
    "    elif S > 0 and B[i] < 2:\n"
    "        S = -1.0 if C[i] > 3 else 0.0\n    T = S * A[i] - T\nT %= 7",
    "for i in range(n):\n    B[i] = S % 6\n    S = (A[i] % 3 - 1) * S + C[i]\nS %= 5",
    "for i in range(k, n):\n    j = j + 1 if A[i] > 1 else 0\n    T = max(T, j)",
    "for i in range(n):\n    if A[i] > 1:\n        S += 2 * (B[i] - S)\n    T += S\n"
    "S, T = S % 5, T % 5",
    "for i in range(1, n):\n    A[i] = B[i] - A[i - 1]\nA %= 7",
    "for i in range(n):\n    S = A[i] - S\n    T = S * S % 3 - T\n    B[i] = T % 8\n"
    "S, T = S % 5, T % 5",
    "for i in range(n):\n    S = abs(A[i] - T) - S\n    T = A[i]\n    j += S > 0\nS %= 5",
    "S = min(abs(A[0]) + 1, 1.0)\nfor i in range(n):\n    S = 4 * S - 3\n    B[i] = S",
    "for i in range(n):\n    S, T = T - S + A[i], -S\nS, T = S % 5, T % 5",
    "for i in range(n):\n    S = A[i] - S if S > 0 else S + 2\nS %= 5",
]
DRAWS = [
    "A = np.floor(5 * rng.random(n))",
    "F = (F + rng.integers(3, size=(h, w))) % 6",
    "A = rng.choice(B, n)\nS = np.floor(9 * rng.random())",
    "for i in range(n):\n    for _ in range(D):\n        j += rng.random() < 0.5",
    "for i in range(n):\n    if A[i] > 1:\n        B[i] = rng.integers(4)",
    "S = float(rng.poisson(2.0))\nA = np.floor(3 * rng.random(n))",
]
FAULTS = [
    "for i in range(n):\n    S += B[int(A[i]) * 9] + 4 // (int(C[i]) - 7)\nS %= 5",
    "for i in range(n):\n    assert A[i] != 7 - step\n    if B[i] == 6:\n        raise KeyError",
    "for i in range(n):\n    m = int(A[i]) % 8\n    while m != 1:\n        assert m != 7\n"
    "        m = 1 + 1 // m * 0 if m < 3 else m - 1",
    "for a in range(h):\n    e = A[a * int(S)]\n    for b in range(w):\n"
    "        assert F[a, b] != 5 - e",
    "A = B[(C * 5).astype(int)]",
    "assert S != 3",
    "for i in range(n):\n    assert A[i] != 6\n    if 7 // (int(B[i]) - 5) == 3:\n        break",
    "for i in range(n):\n    j += 1\n    assert j != 9 or C[i] < 2\n    if B[i] == 7:\n"
    "        break",
    "S = max(e for e in A if e > 5 + D)",
    "m = 0\nfor e in A:\n    if e > D:\n        G[0, m] = e\n        m += 1",
    "for i in range(n):\n    S = A[i] - S\n    assert S != 9\n    T = B[i + D]",
]


def random_fields(random, faults=False):
    """A function of a row of `WIDTH` floats and a stream, and its source."""
    kinds = [STENCILS, STENCILS, REDUCTIONS, REDUCTIONS, SCANS, DRAWS]
    kinds += random.sample([LAST_VALUES, LATCHES, SEARCHES, APPENDS, RECURRENCES], 2)
    kinds = random.sample(kinds, random.randint(2, 4)) + [FAULTS] * 2 * faults
    lines = []
    for kind in random.sample(kinds, len(kinds)):
        names = [*random.sample("uvz", 3), *random.sample("fg", 2), *random.sample("xy", 2)]
        table = dict(zip(b"ABCFGSTD", [*names, str(random.randint(1, 3))], strict=True))
        lines += _renamed(random.choice(kind), table).splitlines()
    sizes = {
        "n": random.choice([9, 16, 21, 40]),
        "h": random.choice([3, 6]),
        "w": random.choice([4, 7, 8]),
    }
    source = START.format(**sizes, steps=random.choice([1, 2, 3]))
    source += "".join(f"        {line}\n" for line in lines)
    source += "    return k, j, x * 1.0, y * 1.0, u, v, z, f, g, c\n"
    return function_from(source, "program"), source


def _renamed(statement, table):
    """`.T` is no variable."""
    return re.sub(r"(?<!\.)\b[A-Z]\b", lambda name: name[0].translate(table), statement)
