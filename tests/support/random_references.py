"""Writes random functions that change objects, arrays and lists which the data picks."""

from support.random_programs import Writer, function_from

START = """\
class Box:
    def __init__(self, n):
        self.n, self.cells, self.log = n, np.array([n, 1]), [0]

    def add(self, k):
        self.n = (self.n + k) % 19
        return self.n

def program(row):
    a, b, c = int(row[0]), int(row[1]), int(row[2])
    boxes = [Box(1), Box(2), Box(a)]
    r, s, held = boxes[0], Box(b), None
    u, p = s.cells, r.log
"""
RESULT = "return a, b, c, [x.n for x in boxes], r.n, s.n, s.cells + 0, u + 0, len(p), sum(r.log)"


class ReferenceWriter(Writer):
    def __init__(self, random):
        super().__init__(random)
        self.result = "return a, b, c, [0, 0, 0], 0, 0, np.zeros(2, int), u + 0, 0, 0"

    def box(self):
        return self.pick(["r", "s", "boxes[1]", f"boxes[{self.pick('abc')} % 3]"])

    def integer(self, depth=1):
        plain = self.pick([*"abc", *self.counters, str(self.between(-5, 9))])
        return self.pick([plain, f"{self.box()}.n", "int(u[0])", "p[-1]"]) if depth else plain

    def condition(self, depth=1):
        order = f"{self.integer()} {self.pick('<>')} {self.integer(0)}"
        return self.pick([order, order, f"r is {self.box()}", "held is None"])

    def simple(self):
        pick, box, integer = self.pick, self.box, self.integer
        return self.one_of(
            lambda: f"{pick('abc')} = {box()}.add({integer()})",
            lambda: f"{pick('rs')} = {box()}",
            lambda: f"{box()}.n = {integer()} % 11",
            lambda: f"{box()}.cells[{integer(0)} % 2] = {integer()}",
            lambda: f"{box()}.log.append({integer()})",
            lambda: pick([f"u = {box()}.cells", f"p = {box()}.log", "r, s = s, r"]),
            lambda: pick(["u[0] += 1", "u ^= 3", f"p[0] = {integer()}"]),
            lambda: pick([f"held = {box()}", "held = None", "if held: held.n += 1"]),
            lambda: pick([f"s = Box({integer()})", f"boxes[1] = {box()}", f"{box()}.cells = u"]),
        )


def random_references(random):
    """A function of one row of three integers, and its source."""
    writer = ReferenceWriter(random)
    writer.block(1)
    writer.block(1)
    source = START + "\n".join([*writer.lines, f"    {RESULT}\n"])
    return function_from(source, "program"), source
