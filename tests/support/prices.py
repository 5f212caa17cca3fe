"""Four days of known prices, to be written in any form and read back."""

import numpy as np
import pandas as pd

DAYS = pd.DatetimeIndex(["2024-01-11", "2024-01-12", "2024-01-16", "2024-02-01"])
CLOSES = [998.5, 1012.25, 1007.75, 1234.5]
OTHERS = [41.5, 42.25, 40.75, 43.5]
NAN = np.nan


def expect(table, columns, days=DAYS):
    index = pd.DatetimeIndex(days, name="date").as_unit("us")
    wanted = pd.DataFrame(columns, index=index, dtype="float64")
    pd.testing.assert_frame_equal(table, wanted, check_exact=True)
    assert all(type(name) is str for name in table.columns)


def rows(template, comma=False):
    """A line a day: d the date, t its epoch time, o h l c a bar, x and v others' numbers."""
    lines = []
    for at, day in enumerate(DAYS):
        close, opening = CLOSES[at], [990.0, *CLOSES][at]
        numbers = {
            "o": opening,
            "h": max(opening, close) + 3,
            "l": min(opening, close) - 3,
            "c": close,
            "raw": close * 1.25,
            "x": OTHERS[at],
        }
        if comma:
            numbers = {key: f"{value:_.2f}" for key, value in numbers.items()}
            numbers = {k: text.replace(".", ",").replace("_", ".") for k, text in numbers.items()}
        volume = [90210, 431007, 18800, 250113][at]
        lines.append(template.format(d=day, t=int(day.timestamp()), v=volume, n=at, **numbers))
    return "\n".join(lines) + "\n"


D = "{d:%Y-%m-%d}"
BAR = "{o},{h},{l},{c}"
PLAIN = rows(D + ",{c}")
