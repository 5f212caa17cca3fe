"""Writes random functions whose lists grow, whose arrays change shape, and which use `None`."""

from support.random_programs import START, Writer, function_from

PRELUDE = """\
from collections import deque

class Box:
    def __init__(self, n):
        self.n, self.log = n, []

    def note(self, k):
        self.n = (self.n + k) % 9
        self.log.append(k)
        return len(self.log)

def digest(items):
    total = 0
    for item in items:
        total = (3 * total + int(item)) % 1009
    return total

"""
STRUCTURES = """\
    s, t, line = [], [a] * 20, deque([1], maxlen=b % 4 + 1)
    pairs, kept, grid = [], [], [[0] * 3 for _ in range(18)]
    last, mode, box, spare, z = None, "up", Box(c), None, np.array([a, b, 3, 4])
"""
DIGESTS = (
    "digest(s), digest(t), digest(line), digest(z), digest(box.log), box.n, len(mode), "
    "digest(i + len(k) for i, k in pairs), digest(r.sum() for r in kept), "
    "digest(map(sum, grid)), -1 if last is None else last, spare.n if spare else -1"
)


class StructureWriter(Writer):
    def __init__(self, random):
        super().__init__(random)
        self.result = f"{self.result}, {DIGESTS}"
        self.sharing = self.pick([[], ["s = t", "spare = box", "kept.append(u)", "z = z[1:]"]])

    def integer(self, depth=2):
        if depth == 0 or self.between(0, 2):
            return super().integer(depth)
        pick, inner, name = self.pick, self.integer(depth - 1), self.pick("st")
        return pick(
            [
                f"len({pick(['s', 't', 'line', 'z', 'pairs'])})",
                f"({name}[{inner} % len({name})] if {name} else 0)",
                f"({name}[-1] if len({name}) > 0 else 1)",
                f"sum({name}[{inner} : {self.integer(0)} : {pick([1, 2, -1])}]) % 20",
                f"max({name}, default={inner})",
                f"({name}.pop({pick(['', '0'])}) if {name} else 2)",
                "(line[0] if line else 3)",
                "(last or 4)",
                f"({inner} if last is None else last)",
                f"box.note({inner} % 5)",
                f"{{'up': 1, 'down': {inner}, 'still': 3}}[mode]",
                f"grid[{inner} % 18][{self.integer(0)} % 3]",
                "(pairs[-1][0] if pairs else 5)",
                f"int(z[z > {inner}].sum()) % 20",
            ]
        )

    def condition(self, depth=1):
        if self.between(0, 3):
            return super().condition(depth)
        k = self.integer(0)
        tests = ["s", "last is None", "spare", f"(last is not None and last > {k})", f"{k} in t"]
        return self.pick([*tests, "mode == 'up'", f"len(s) < {k}", f"(last is None or last < {k})"])

    def simple(self):
        if self.between(0, 3) == 0:
            return super().simple()
        pick, name = self.pick, self.pick("st")
        k, j = f"{self.integer(1)} % 11", self.integer(0)
        return pick(
            [
                *[f"{name}.append({k})"] * 4,
                f"{name}.extend([{k}, {j}])",
                f"{name}.insert({j}, {k})",
                f"{name} += {pick('st')}[:3]",
                f"{name} = {pick('st')}[{j}:]",
                f"{name} = [e + 1 for e in {pick('st')} if e % 3 != {j} % 3]",
                f"{name} = {pick(['[]', f'[{j}]', f'[{j}] * ({k})', 'list(line)'])}",
                f"if {name}: {name}[{j} % len({name})] = {j}",
                f"{name}.reverse()",
                "s, t = t, s",
                f"line.{pick(['append', 'append', 'appendleft'])}({k})",
                "if line: line.popleft()",
                f"last = {pick([k, k, 'None'])}",
                f"if last is not None: last = (last + {j}) % 7",
                f"mode = {pick(['up', 'down', 'still'])!r}",
                f"pairs.append(({k}, mode))",
                f"pairs = pairs[{j}:]",
                f"kept.append({pick(['u.copy()', 'v + 1'])})",
                "if kept: w = kept.pop() % 5",
                f"grid[{j} % 18][{self.integer(0)} % 3] = {j}",
                f"spare = {pick(['None', f'Box({k})'])}",
                f"if spare: spare.note({j})",
                f"box = Box({k})",
                f"z = {pick([f'np.append(z, {k})', 'z[1:] + z[:-1]', f'z[z != {j}]', '+u'])} % 9",
                f"z[z > {j}] = {j}",
                *self.sharing,
            ]
        )


def random_structures(random):
    """A function of one row of three integers, and its source."""
    writer = StructureWriter(random)
    for _ in range(2):
        writer.block(1)
    source = PRELUDE + START + STRUCTURES + "\n".join([*writer.lines, f"    {writer.result}\n"])
    return function_from(source, "program"), source
