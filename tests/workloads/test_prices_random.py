"""Random tables in random dialects: the reader gives the table back, or says what is ambiguous."""

import csv
import io
from dataclasses import dataclass
from datetime import date, timedelta

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wgfuse.workloads.prices import read_prices

TICKERS = ["ACME", "NA", "LOW", "OPEN", "T", "7203", "0700.HK", "^GSPC", "BRK-B", "Nestlé SA"]
DAY_FIRST = {"%d/%m/%Y": True, "%d.%m.%Y": True, "%d-%m-%y": True, "%m/%d/%Y": False}
DATES = [*DAY_FIRST, "%Y-%m-%d", "%Y%m%d", "%b %d, %Y", "%d-%b-%y", "%Y-%m-%d 00:00:00+09:00"]


@dataclass
class Dialect:
    layout: str
    separator: str
    date: str
    marks: tuple[str, str]
    currency: str
    missing: str
    title: str
    footer: str
    newest_first: bool
    quoting: int

    def number(self, value):
        if pd.isna(value):
            return self.missing
        decimal, thousands = self.marks
        digits = f"{value:_}".removesuffix(".0").replace(".", decimal).replace("_", thousands)
        return self.currency.format(digits)

    def write(self, table):
        names = list(table.columns)
        header = {
            "wide": [["Date", *names]],
            "long": [["Close", "Date", "Ticker", "Volume"]],
            "bars": [
                ["Price", *["Volume"] * len(names), *["Close"] * len(names)],
                ["Ticker", *names, *names],
            ],
        }[self.layout]
        body = []
        for day, *closes in table.iloc[:: -1 if self.newest_first else 1].itertuples():
            when, cells = day.strftime(self.date), [self.number(close) for close in closes]
            body += {
                "wide": [[when, *cells]],
                "long": [[cell, when, name, "70"] for name, cell in zip(names, cells, strict=True)],
                "bars": [[when, *["70"] * len(names), *cells]],
            }[self.layout]
        text = io.StringIO()
        csv.writer(text, delimiter=self.separator, quoting=self.quoting).writerows(header + body)
        return self.title + text.getvalue() + self.footer


dialects = st.builds(
    Dialect,
    layout=st.sampled_from(["wide", "long", "bars"]),
    separator=st.sampled_from(",;\t|"),
    date=st.sampled_from(DATES),
    marks=st.sampled_from([(".", ""), (".", ","), (".", "'"), (",", ""), (",", " ")]),
    currency=st.sampled_from(["{}", "${}", "{} €", "CHF {}"]),
    missing=st.sampled_from(["", "null", "#N/A", "-"]),
    title=st.sampled_from(["", "Closing prices, daily\n\n", "Exported;2024-03-01\n"]),
    footer=st.sampled_from(["", "\nSource: a site\n"]),
    newest_first=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)


@st.composite
def tables(draw):
    names = draw(st.lists(st.sampled_from(TICKERS), min_size=1, max_size=4, unique=True))
    start = draw(st.dates(date(1990, 1, 1), date(2023, 1, 1)))
    offsets = sorted(draw(st.sets(st.integers(0, 45), min_size=1, max_size=12)))
    columns = {}
    for name in names:
        level, scale = draw(st.integers(100, 90_000)), draw(st.sampled_from([1, 100, 1000]))
        closes = st.integers(level, level * 5 // 4).map(lambda ticks: ticks / scale)
        columns[name] = [draw(closes), *(draw(st.none() | closes) for _ in offsets[1:])]
    days = pd.DatetimeIndex([start + timedelta(offset) for offset in offsets], name="date")
    return pd.DataFrame(columns, index=days.as_unit("us"), dtype="float64")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("prices") / "random.csv"


@settings(max_examples=150)
@given(table=tables(), dialect=dialects)
def test_a_table_comes_back(path, table, dialect):
    path.write_bytes(dialect.write(table).encode())
    options = {}
    while True:
        try:
            found = read_prices(path, **options)
            break
        except ValueError as error:
            if "day and month are ambiguous" in str(error) and "dayfirst" not in options:
                assert table.index.day.max() <= 12 or "%y" in dialect.date
                options["dayfirst"] = DAY_FIRST[dialect.date]
            elif "shows its decimal mark" in str(error) and "decimal" not in options:
                fractions = [repr(value).partition(".")[2] for value in table.stack().dropna()]
                assert all(fraction == "0" or len(fraction) == 3 for fraction in fractions)
                options["decimal"] = dialect.marks[0]
            else:
                raise
    pd.testing.assert_frame_equal(found, table.dropna(how="all"), check_exact=True)


@settings(max_examples=60)
@given(table=tables(), dialect=dialects, data=st.data())
def test_damage_gives_a_sound_table_or_a_refusal(path, table, dialect, data):
    content = bytearray(dialect.write(table).encode())
    at = data.draw(st.integers(0, len(content)))
    content[at : at + data.draw(st.integers(0, 20))] = data.draw(
        st.binary(max_size=3) | st.text('09,;."\n-e:', max_size=3).map(str.encode)
    )
    path.write_bytes(content)
    try:
        found = read_prices(path)
    except ValueError as error:
        assert type(error) is ValueError and str(error).startswith("random.csv")
    else:
        assert found.index.is_unique and found.index.is_monotonic_increasing
        assert found.notna().any(axis=1).all() and not (found <= 0).any(axis=None)
