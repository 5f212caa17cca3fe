"""Writes random functions that work on whole arrays, in loops that a team can split.

Every number stays a small whole one, so sums are exact in any order.
"""

from support.random_programs import function_from

LONGEST = 19
ROW = 5 * LONGEST

START = """\
def program(row, data):
    n, k, x, y = {n}, int(row[0]) % {n}, row[1], 0.0
    u, v, w = row[:n].copy(), np.zeros(n), row[n : 2 * n] * 2
    m = row[2 * n : 5 * n].reshape(n, 3).copy()
    for step in range({steps}):
"""

STATEMENTS = [
    "A = (A + B * C) % 7",
    "A = np.where(B > 2, C, -A)",
    "A[:] = np.minimum(B, row[:n]) + step",
    "A[:H] = B[:H] - 1",
    "A[:k] = 3",
    "A[H:] = B[: n - H] + 0",
    "A[(k + step) % n] = S",
    "A = B[::-1] + 1",
    "A = (m @ B[:3]) % 5",
    "A = np.roll(B, 1) - np.cumsum(C) % 3",
    "A[:3] = (B @ m) % 9",
    "A += (B > S) & (C < 4)",
    "m = (m + A[:, None] * row[:3]) % 6",
    "m[:, 1] = A",
    "m[k] = S",
    "S = (A @ B + T) % 11",
    "S = A[:k].sum() % 13",
    "S = (m * m).sum() % 5",
    "S = A[(k + 1) % n] + B[-1]",
    "S = np.sum(data[k:] * T) % 8",
    "k = int(np.argmax(A))",
    "for i in range(n):\n    if A[i] > 1:\n        S -= B[i]",
    "for i in range(k):\n    S += data[i] * A[i] % 4",
    "for i in range(n):\n    gap = m[i] - row[:3]\n    A[i] = (gap @ gap + S) % 9",
    "for i in range(n):\n    if B[i] % 2:\n        A[i] = C[k] % 5",
    "for i in range(n):\n    S = (S + A[i]) % 7\n    B[i] = S",
    "for i in range(n):\n    for j in range(i):\n        S += A[i] > B[j]",
    "for i in range(1, n):\n    A[i] = A[i - 1] % 3 + 1",
    "if S > T:\n    A = B % 4\nelse:\n    T = C.sum() % 3",
    "if (S + k) % 5 == 0:\n    break",
]


def random_arrays(random):
    """A function of a row of `ROW` floats and of `LONGEST` shared ones or more, and its source."""
    n = random.choice([3, 5, 8, 13, 16, LONGEST])
    lines = []
    for statement in random.sample(STATEMENTS, random.randint(3, 6)):
        names = [*random.sample("uvw", 3), *random.sample("xy", 2), str(random.randint(1, n - 1))]
        lines += statement.translate(dict(zip(b"ABCSTH", names, strict=True))).splitlines()
    source = START.format(n=n, steps=random.choice([1, 3, 20]))
    source += "".join(f"        {line}\n" for line in lines) + "    return k, x, y, u, v, w, m\n"
    return function_from(source, "program"), source
