"""Random programs that fill tables row by row. Some read too much of a table to let it shrink."""

from support.random_programs import function_from


class _Writer:
    def __init__(self, random):
        self._random, self._pick = random, random.choice
        self.width = self._pick([1, 4, 5, 5])
        self.rows = 36 if self.width == 1 else 10
        self.tables = self._pick(["A", "A", "A", "AB"])
        self._style = self._pick(["rows", "rows", "columns", "lists"])
        self.may_vary = self._style != "lists"  # Those would be unrolled, which is slow.
        self._backwards = self._sometimes()

    def _sometimes(self, chance=0.25):
        return self._random.random() < chance

    def _cell(self, row, column, table=None):
        """`row` counts in the order of the main loop, which may run up the table."""
        table = table or self._pick(self.tables)
        row = f"n - 1 - ({row})" if self._backwards and row != ":" else row
        if self.width == 1:
            return f"{table}[{row}]"
        forms = {"rows": "{}[{}, {}]", "columns": "{0}[{2}, {1}]", "lists": "{}[{}][{}]"}
        return forms[self._style].format(table, row, column)

    def made(self, table):
        fill = self._pick(["0", "3", "p[1]"])
        if self._style == "lists":
            one = f"[{fill}] * m"
            return f"{table} = " + (
                f"[{fill}] * n" if self.width == 1 else f"[{one} for _ in range(n)]"
            )
        shape = "n" if self.width == 1 else "(n, m)" if self._style == "rows" else "(m, n)"
        return f"{table} = np.full({shape}, {fill})"

    def initialiser(self):
        cell, pick = self._cell, self._pick
        edge, early = pick(["0", "0", "m - 1"]), pick(["0", "0", "1", "4"])
        rows = pick(
            ["range(n)", "range(1, n)", "range(2, 7)", "range(n - 1, 0, -1)", "range(0, n, 2)"]
        )
        choices = [
            [f"{cell(early, edge)} = p[0]"],
            [f"for j in range(m): {cell(early, 'j')} = j * p[2] + 1"],
            [f"for j in range(1, m): {cell(early, 'j')} = {cell(early, 'j - 1')} + p[0]"],
            [f"for i in {rows}: {cell('i', edge)} = i + k"],
            [f"for i in {rows}: {cell('i', edge)} = 60 // (i + int(p[0]) + 6)"],
            [f"for i in {rows}: {cell('i', edge)} = i * i if i > p[1] else -i"],
            [f"for i in range(1, n): {cell('i', edge)} = {cell('i - 1', edge)} + p[1]"],
            [f"for i in {rows}:", "    k += i", f"    {cell('i', edge)} = k"],
            [f"for i in {rows}: {cell('i', edge)} = q[i % 3]", "q[1] += 5"],
            [f"for i in range(m): {cell('i', '0')} = {cell('0', 'i')} = i + 7"],
            [f"for i in {rows}:", "    if i == p[2]: break", f"    {cell('i', edge)} = 9"],
            [f"for i in {rows}:", "    for j in range(m):", f"        {cell('i', 'j')} = i - j"],
            [f"if p[0] > 0: {cell(early, edge)} = 11"],
            [f"k += {cell(early, edge)}"],
        ]
        if self._style != "lists":
            choices.append([f"{cell(':', edge)} = np.arange(n)"])
        return pick(choices)

    def main_loop(self):
        cell, pick = self._cell, self._pick
        back = pick([1, 1, 2, 3])

        def read():
            rows = ["i"] + [f"i - {self._random.randint(1, back)}"] * 4
            row = pick(
                ["0", "i // 2", "i - 4", "i + 1", "i - 1 - j % 2"]
                if self._sometimes(0.06)
                else rows
            )
            return cell(
                row, pick(["j", "j", "j - 1", "j - 1", "0", "(j + p[0]) % m", "max(j - i % 2, 0)"])
            )

        def update():
            target = cell("i", "j")
            return pick(
                [
                    f"{target} = ({read()} * 3 + {read()} + i) % 101",
                    f"{target} = min({read()} + 1, {read()} + j, {read()} - 2)",
                    f"{target} = {read()} + 1 if (i + j + p[1]) % 3 else max({read()}, {read()})",
                    f"if (i * j + p[2]) % 4: {target} += {read()} % 7",
                    f"k = max(k, {read()}); {target} = {read()} + p[0]",
                ]
            )

        columns = ["range(m)", "range(m)", "range(m - 1, -1, -1)"]
        columns += ["range(1, m)", "range(max(0, i - 6), min(m, i))"] * (self.width > 1)
        body = [f"for j in {pick(columns)}:"]
        body += ["    if (i + j) % 5 == p[0]: continue"] * self._sometimes(0.15)
        body += [f"    {update()}" for _ in range(len(self.tables) + self._sometimes())]
        if self._sometimes():
            leave = f"if i == p[2] + 3: {pick(['break', 'continue', 'return k'])}"
            body.insert(pick([0, len(body)]), pick([leave, f"{cell('i', '0')} = i"]))
        stop = pick(["n"] * 6 + ["n - 1", "min(n, p[0] + 5)"])
        return [f"for i in range({back}, {stop}):", *(f"    {line}" for line in body)]

    def later_read(self):
        cell = self._cell
        row = self._pick(
            ["n - 1"] * 8 + ["n - 2", "n - 2", "n - 3", "n - 1 - p[0] % 2", "1", "p[1] % n"]
        )
        return f"for j in range(m): k = (k * 5 + {cell(row, 'j')}) % 1009"


def random_table(random):
    """A function of one row of three small integers, and its source. It may raise."""
    writer = _Writer(random)
    lines = [writer.made(table) for table in writer.tables]
    for _ in range(random.randint(0, 3)):
        lines += writer.initialiser()
    lines += writer.main_loop()
    lines += [writer.later_read() for _ in range(random.choice([0, 1, 1, 1, 2]))]
    if random.random() < 0.2:
        lines = ["for _ in range(2):", *(f"    {line}" for line in lines)]
    rows = random.choice([f"{writer.rows}"] * 2 + [f"{writer.rows - 2} + p[2] % 3"])
    width = f"{writer.width}" + " - p[1] % 2" * (
        writer.width > 1 and writer.may_vary and random.random() < 0.4
    )
    lines = [f"n, m, k, q = {rows}, {width}, 1, p * 2", *lines, "return k"]
    source = "def table(p):\n" + "".join(f"    {line}\n" for line in lines)
    return function_from(source, "table"), source
