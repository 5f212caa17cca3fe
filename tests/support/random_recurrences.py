"""Random programs in which a cell needs its neighbours. Not all of them can be skewed."""

from support.random_programs import function_from

LETTERS = 12  # In a row of the batch. Each is an integer from 0 to 3.


class _Writer:
    def __init__(self, random, faults):
        self._random, self._pick, self._faults = random, random.choice, faults
        self.style = self._pick(["table", "table", "transposed", "two rows", "one row"])
        self._far = self._pick([0, 0.1, 0.4])
        self._mirrored, self._upwards = self._sometimes(0.15), self._sometimes(0.15)
        self._tables = "AB" if self.style in ("table", "transposed") and self._sometimes() else "A"

    def _sometimes(self, chance=0.25):
        return self._random.random() < chance

    def _some(self, choices, chance):
        return [line for line in choices if self._sometimes(chance)]

    def _cell(self, row, column, table=None):
        """Rows and columns count in the order of the loops, which may run either way."""
        table = table or self._pick(self._tables)
        column = f"m - 1 - ({column})" if self._mirrored else column
        if self.style == "one row":
            return f"A[{column}]"
        if self.style == "two rows":
            return f"{'new' if row == 'i' else 'A'}[{column}]"
        row = f"n - 1 - ({row})" if self._upwards else row
        return f"{table}[{row}, {column}]" if self.style == "table" else f"{table}[{column}, {row}]"

    def made(self):
        shape = {"table": "(n, m)", "transposed": "(m, n)"}.get(self.style, "m")
        lines = [f"{table} = np.full({shape}, p[{at}])" for at, table in enumerate(self._tables)]
        return [*lines, f"for j in range(m): {self._cell('0', 'j', 'A')} = j * p[2]"]

    def _neighbour(self):
        near = [("i - 1", "j"), ("i - 1", "j - 1"), ("i", "j - 1"), ("i", "j")]
        far = [("i - 1", "j + 1"), ("i", "j + 1"), ("i + 1", "j"), ("i + 1", "j - 1")]
        far += [("i - 2", "j + 1"), ("i", "j - 2"), ("i - 1", "j - 2"), ("i - 1", "0")]
        return self._cell(*self._pick(far if self._sometimes(self._far) else near))

    def _update(self, table):
        cell, left, other = self._cell("i", "j", table), self._cell("i", "j - 1"), self._neighbour
        return self._pick(
            [
                [f"{cell} = ({left} * 3 + {other()} + {other()} + p[i]) % 101"],
                [f"{cell} = min({left} + 1, {other()} + 2, {other()} + (p[i] != p[j]))"],
                [f"if p[i] == p[j]: {cell} = {other()} + 1", f"else: {cell} = max({left}, j)"],
                [f"if (i * j + p[2]) % 4: {cell} = ({left} + {other()}) % 7"],
                [f"{cell}, run = (run + {other()}) % 9, {other()}"],
                [f"for t in range(p[j]): {cell} = ({left} + {other()} + t) % 11"],
            ]
        )

    def _sweep(self):
        cell = self._cell("i", "j")
        ends = ["2, m - 1"] * 4 + ["2, m - 1 - p[i] % 2", "max(2, i - 2), min(m - 1, i + 4)"]
        body = ["if (i + j) % 5 == p[0]: continue"] * self._sometimes(0.1)
        body += [line for table in self._tables for line in self._update(table)]
        totals = [
            f"total += {cell}",
            f"top = max(top, {cell})",
            f"if {cell} == 3: last = i * m + j",
        ]
        totals += [f"if {cell} % 5 {self._pick(['>', '>='])} best: best, at = {cell} % 5, (i, j)"]
        body += self._some([*totals, f"run += {cell} % 3"], 0.2)
        if self._faults:
            risks = [f"total += 9 // int({cell} + i - 9)", f"top = max(top, p[{cell} % 7 + j - 2])"]
            body += self._some([*risks, f"assert {cell} + j != 8"], 0.7)
        return [f"for j in range({self._pick(ends)}):", *(f"    {line}" for line in body)]

    def nest(self):
        cell = self._cell
        body = [self._pick(["new = A.copy()", "new = np.zeros(m, int)"])] * (
            self.style == "two rows"
        )
        body.append(self._pick(["run = i", "run = i", f"run = {cell('i - 1', '1')}"]))
        before = [f"{cell('i', '1')} = i", f"{cell('i', '0')} = {cell('i - 1', '0')} + p[i]"]
        before += ["edge += p[i]", f"if p[i]: {cell('i', '1')} = edge", f"{cell('i', 'm - 1')} = 5"]
        body += self._some(before, 0.25) + self._sweep()
        body += self._sweep() if self._sometimes(0.15) else []
        after = ["ends[i] = run", f"ends[i] += ends[i - 1] + {cell('i', 'm - 2')}", "k += run"]
        after += ["assert run != 7"] * 3 * self._faults
        body += self._some(after, 0.15) + self._some(["edge = run", "if run == 5: break"], 0.04)
        body += ["A = new"] * (self.style == "two rows")
        stop = self._pick(["n - 1"] * 4 + ["n - 1 - p[3] % 2", "2 * p[4]"])
        return [f"for i in range(2, {stop}):", *(f"    {line}" for line in body)]

    def result(self):
        cell = self._cell("n - 2", "j", "A") if self.style != "two rows" else "A[j]"
        whole = f"k += ({self._pick(self._tables)} ** 2).sum()"
        return self._pick([f"for j in range(m): k = (k * 5 + {cell}) % 1009", whole])


def random_recurrence(random, faults=False):
    """A function of one row of `LETTERS` integers, and its source. With `faults`, it may raise."""
    writer = _Writer(random, faults)
    made, nest = writer.made(), writer.nest()
    lines = [*made, *nest, writer.result()]
    if random.random() < 0.25:
        once = random.choice([0, len(made)])
        lines[once:] = ["for _ in range(2):", *(f"    {line}" for line in lines[once:])]
    width = f"{random.randint(8, LETTERS)}" + " - p[1] % 2" * (random.random() < 0.2)
    start = [f"n, m, ends = 9, {width}, np.zeros(9, int)", "at = 0, 0"]
    start.append("k = total = top = best = last = edge = run = 0")
    lines = [*start, *lines, "return k, total, top, best, at, last, edge, run, ends"]
    source = "def table(p):\n" + "".join(f"    {line}\n" for line in lines)
    return function_from(source, "table"), source
