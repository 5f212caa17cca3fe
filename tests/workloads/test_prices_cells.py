# ruff: noqa: RUF001
"""Dates, times and numbers as people write them, each read to a known value."""

import numpy as np
import pandas as pd
import pytest
from support.prices import CLOSES, DAYS, NAN, PLAIN, expect


@pytest.mark.parametrize("freq", ["B", "D"])
def test_londons_midnights_in_utc(read, freq):
    days = pd.date_range("2023-03-01", "2023-11-30", freq=freq)
    closes = pd.Series(100.5 + np.arange(len(days)), days.tz_localize("Europe/London"), name="A")
    text = closes.tz_convert("UTC").to_csv(index_label="Date")
    expect(read(text), {"A": closes.to_numpy()}, days.to_numpy())


@pytest.mark.parametrize(
    ("cell", "day"),
    [
        *[
            (cell, "2024-03-15")
            for cell in (
                "2024/3/15|15.03.24|3/15/24|15-03-2024|20240315|45366|45366.0|15MAR2024|15-Mar-24"
                "|March 15th, 2024|Friday, March 15, 2024|Fr, 15.03.2024|15. März 2024|15-Mrz-24"
                "|15 mars 2024|15 de marzo de 2024|15 марта 2024 г.|15 marca 2024|15 Mart 2024"
                "|2024年3月15日|2024年03月15日(金)|2024. 3. 15.|2024- 03- 15|２０２４/０３/１５"
                "|3/15/2024 4:00 PM|15/03/2024 16.00.00|2024-03-15T23:30:00-08:00|1710460800.0"
                "|20240315 093000|20240315  09:30:00 US/Eastern|202403150930|Fri, 15 Mar 2024 "
                "16:00:00 GMT|15.03.2024 00:00:00.000 GMT+0100|2024. 3. 15 오후 4:00:00"
            ).split("|")
        ],
        ("mar, 2 ene 2024", "2024-01-02"),
        ("1 juil. 2024", "2024-07-01"),
        ("01.02.2024", "2024-02-01"),
        ("01/01/2024", "2024-01-01"),
        ("12/31/68", "1968-12-31"),
        ("2024-03", "2024-03-01"),
        ("Mar 2024", "2024-03-01"),
        ("2024M03", "2024-03-01"),
    ],
)
def test_dates(read, cell, day):
    expect(
        read(f"Date;Close\n{cell};1.5\n", dayfirst=True if cell == "15.03.24" else None),
        {"stem": [1.5]},
        [day],
    )


@pytest.mark.parametrize("form", ["%y-%m-%d", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y"])
def test_two_digit_years_take_the_order_that_keeps_rows_together(read, form):
    days = pd.bdate_range("2021-01-04", periods=30)
    text = "".join(f"{day:{form}},{at + 1.5}\n" for at, day in enumerate(days))
    expect(read(text), {"stem": np.arange(30) + 1.5}, list(days))


@pytest.mark.parametrize("form", ["%m/%d/%Y", "%d/%m/%Y"])
def test_more_than_a_year_of_months_shows_the_order(read, form):
    days = list(pd.date_range("2022-06-01", periods=13, freq="MS"))
    expect(read("".join(f"{day:{form}},1.5\n" for day in days)), {"stem": [1.5] * 13}, days)


def test_daily_bars_that_start_the_evening_before_keep_their_times(read):
    times = list(pd.date_range("2024-01-14 15:00", periods=5))
    text = "".join(f"{time.timestamp():.0f},1.5\n" for time in times)
    expect(read(text), {"stem": [1.5] * 5}, times)


def test_options_settle_what_the_file_does_not(read):
    text = "Date;Close\n01/02/2024;1,234\n"
    expect(read(text, dayfirst=True, decimal=","), {"stem": [1.234]}, ["2024-02-01"])
    expect(read(text, dayfirst=False, decimal="."), {"stem": [1234]}, ["2024-01-02"])
    expect(read(PLAIN, dayfirst=True), {"stem": CLOSES})


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["1735603200000", "1735689600000000"], ["2024-12-31", "2025-01-01"]),
        (
            ["-86400", "0", "946684800", "946771200"],
            ["1969-12-31", "1970-01-01", "2000-01-01", "2000-01-02"],
        ),
        (
            ["199411200000", "199497600000", "199584000000"],
            ["1976-04-27", "1976-04-28", "1976-04-29"],
        ),
        (["45366.375", "45366.5"], ["2024-03-15 09:00", "2024-03-15 12:00"]),
        (["3/15/2024 12:30 AM", "3/15/2024 12:30 PM"], ["2024-03-15 00:30", "2024-03-15 12:30"]),
        (["2024-03-08 00:00:00-05:00", "2024-03-11 00:00:00-04:00"], ["2024-03-08", "2024-03-11"]),
        (["2024-03-08 00:00:00+09:00", "2024-03-11 00:00:00+09:00"], ["2024-03-08", "2024-03-11"]),
        (
            ["2024-03-08 09:30-05:00", "2024-03-08 09:31-05:00"],
            ["2024-03-08 09:30", "2024-03-08 09:31"],
        ),
        (
            ["2024-11-03 01:30-04:00", "2024-11-03 01:30-05:00"],
            ["2024-11-03 05:30", "2024-11-03 06:30"],
        ),
    ],
)
def test_times(read, cells, days):
    text = "".join(f"{cell},{at + 1.5}\n" for at, cell in enumerate(cells))
    expect(read("time,close\n" + text), {"stem": np.arange(len(days)) + 1.5}, days)


@pytest.mark.parametrize("clocks", [("09:30", "10:00:00"), ("93000", "100000")])
def test_a_column_of_clock_times(read, clocks):
    text = "<DATE>,<TIME>,<CLOSE>\n20240315,{},1.5\n20240315,{},2.5\n".format(*clocks)
    expect(read(text), {"stem": [1.5, 2.5]}, ["2024-03-15 09:30", "2024-03-15 10:00"])


@pytest.mark.parametrize(
    "cell",
    [
        *["1234.5", "1,234.5", "1.234,5", "1 234,5", "1\u00a0234,50", "1\u202f234.5", "1'234.50"],
        *["1’234.5", "$1,234.50", "1.234,50 €", "R$ 1.234,50", "USD 1234.5", "1234,5 zł"],
        *["Fr. 1'234.50", "1.2345e3", "1,2345E+03", "+1234.5", "１２３４．５"],
    ],
)
def test_numbers(read, cell):
    expect(read(f"Date;Close\n2024-01-11;{cell}\n"), {"stem": [1234.5]}, DAYS[:1])


@pytest.mark.parametrize(
    ("text", "closes"),
    [
        ("Date;Close\n@;1,23,456.5\n@;₹12,34,567\n", [123456.5, 1234567]),
        ("Date;Close\n@;1,234\n@;1,5\n", [1.234, 1.5]),
        ("Date;Close\n@;1.234\n@;999,5\n", [1234, 999.5]),
        ("Date;Close\n@;0,999\n@;1,001\n", [0.999, 1.001]),
        ("Date;Close\n@;998\n@;1,002\n", [998, 1002]),
        ("Date;Close\n@;12\n@;12,125\n", [12, 12.125]),
        ("Date,Close\n@,1.234\n@,1.235\n", [1.234, 1.235]),
        ('Date,Price,Change %\n@,"42.150","0,5%"\n@,"42.300","0,4%"\n', [42150, 42300]),
        ("Date\tClose\tVol\n@\t148.123\t51234\n@\t148.456\t60001\n", [148.123, 148.456]),
    ],
)
def test_evidence_for_the_decimal_mark(read, text, closes):
    text = text.replace("@", "2024-01-11", 1).replace("@", "2024-01-12")
    expect(read(text), {"stem": closes}, DAYS[:2])


@pytest.mark.parametrize(
    "mark", ["", ".", "-", "—", "null", "NaN", "n/a", "#N/A", "#N/A N/A", "ND"]
)
def test_missing_prices(read, mark):
    text = f"Date,A,B\n2024-01-10,{mark},{mark}\n2024-01-11,1.5,{mark}\n2024-01-12,{mark},2.5\n"
    expect(read(text), {"A": [1.5, NAN], "B": [NAN, 2.5]}, DAYS[:2])
