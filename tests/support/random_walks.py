"""Random programs of nested loops whose lengths, and whose draws, differ from row to row."""

from support.random_programs import function_from


def _statements(random, depth, looping):
    def name():
        return random.choice("abc")

    def test():
        return random.choice([f"rng.random() < 0.{random.randint(2, 7)}", f"{name()} % 3 == 0"])

    def inside(head, loop):
        return [head, *(f"    {line}" for line in _statements(random, depth - 1, loop))]

    lines = []
    for _ in range(random.randint(1, 3)):
        kinds = ["sum", "draw", "array", "leave"] + ["while", "while", "for", "if"] * (depth > 0)
        match random.choice(kinds):
            case "sum":
                lines.append(f"{name()}, {name()} = ({name()} * 7 + {name()}) % 1009, {name()}")
            case "draw":
                lines.append(f"{name()} = ({name()} + int(64 * rng.random())) % 1009")
            case "array":
                lines.append(f"kept[{name()} % 3] = (kept[{name()} % 3] + {name()}) % 1009")
            case "leave":
                ways = ["break", "continue"] * looping * 2 + ["return a, b, -c, kept"]
                lines.append(f"if {test()} and {name()} % 4 == 1: {random.choice(ways)}")
            case "while":
                lines += inside(f"while rng.random() < 0.{random.randint(4, 7)}:", True)
                lines += inside("else:", looping) if random.random() < 0.2 else []
            case "for":
                count = random.choice(["3", f"{name()} % 4", "row % 5"])
                lines += inside(f"for {name()} in range({count}):", True)
            case "if":
                lines += inside(f"if {test()}:", looping)
                lines += inside("else:", looping) if random.random() < 0.5 else []
    return lines


def random_walk(random):
    """The function, and its source."""
    outer = random.choice(["for _ in range(row % 3 + 20):", "while rng.random() < 0.9:"])
    body = [*_statements(random, 2, True), "while rng.random() < 0.7:"]
    body += [f"    {line}" for line in _statements(random, 1, True)]
    body += _statements(random, 1, True)
    lines = ["a, b, c, kept = row, 1, 2, np.zeros(3, int)", outer, *(f"    {x}" for x in body)]
    lines.append("return a, b, c + int(64 * rng.random()), kept")
    source = "def walk(row, rng):\n" + "".join(f"    {line}\n" for line in lines)
    return function_from(source, "walk"), source
