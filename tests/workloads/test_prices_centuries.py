"""Two-digit years, read in 2026."""

import pandas as pd
import pytest

from wgfuse.workloads.prices import centuries, dates


@pytest.fixture(autouse=True)
def in_2026(monkeypatch):
    for module in centuries, dates:
        monkeypatch.setattr(module, "latest_year", lambda: 2027)


def file_of(days):
    return "Date,Close\n" + "".join(f"{day},10.5\n" for day in days)


@pytest.mark.parametrize(
    ("days", "years"),
    [
        ("12/30/26 12/31/27 12/31/28 12/31/29", [1926, 1927, 1928, 1929]),
        ("12/31/27 12/31/28", [1927, 1928]),
        ("12/31/98 12/31/99 12/31/00", [1998, 1999, 2000]),
        ("12/31/25 12/31/26 12/31/27", [2025, 2026, 2027]),
        ("12/31/30 12/31/70 12/31/20", [1930, 1970, 2020]),
        ("12/31/1925 12/31/26 12/31/27", [1925, 1926, 1927]),
        ("12/31/27 12/31/28 12/31/2029", [2027, 2028, 2029]),
    ],
)
def test_years_stay_together(read, days, years):
    for step in 1, -1:
        assert read(file_of(days.split()[::step])).index.year.tolist() == years


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y", "%d.%m.%y"])
@pytest.mark.parametrize(
    ("first", "last"), [(1926, 2025), (1920, 1940), (1950, 2026), (1928, 2026)]
)
def test_a_long_history_comes_back_as_it_was(read, form, first, last):
    days = pd.date_range(f"{first}-01-01", f"{last}-12-31", freq="QE")
    for step in 1, -1:
        assert read(file_of(days[::step].strftime(form))).index.tolist() == days.tolist()


def test_a_long_table_goes_back_many_years_at_each_ticker(read):
    spans = {"NEW": range(2000, 2027), "OLD": range(1940, 2027)}
    rows = (f"12/31/{year % 100:02},{name},10.5\n" for name in spans for year in spans[name])
    assert read("Date,Ticker,Close\n" + "".join(rows)).index.year.tolist() == [*spans["OLD"]]


@pytest.mark.parametrize("days", ["12/31/26 12/31/28 12/31/27", "12/31/24 12/31/25 12/31/29"])
def test_a_century_in_doubt_is_refused(read, days):
    with pytest.raises(ValueError, match=r"century of .* is in doubt: .* Write the years in full"):
        read(file_of(days.split()))
