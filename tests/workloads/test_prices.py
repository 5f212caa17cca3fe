# ruff: noqa: RUF001
"""Price files as sites, brokers and spreadsheets write them, each read to known values."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from wgfuse import WgfuseWarning
from wgfuse.workloads.prices import read_prices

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


@pytest.fixture
def read(tmp_path):
    def read(content, name="stem.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prices(path, **options)

    return read


D = "{d:%Y-%m-%d}"
BAR = "{o},{h},{l},{c}"
PLAIN = rows(D + ",{c}")

# The asset's name, the lines above the rows, and a row.
ONE_ASSET = {
    "yahoo": (
        "stem",
        "Date,Open,High,Low,Close,Adj Close,Volume",
        D + ",{o},{h},{l},{raw},{c},{v}",
    ),
    "yahoo page": ("stem", "Date\tClose*\tAdj Close**", "{d:%b %d, %Y}\t{raw:,}\t{c:,}"),
    "spelled out": ("stem", "Date,Close,Close (dividend adjusted)", D + ",{raw},{c}"),
    "empty adjusted": ("stem", "Date,Close,Adj Close", D + ",{c},"),
    "yfinance": ("ACME", "Price,Close,Volume\nTicker,ACME,ACME\nDate,,", D + ",{c},{v}"),
    "yfinance close": ("NA", "Price,Close\nTicker,NA\nDate,", D + ",{c}"),
    "yfinance number": ("7203", "Price,Close,Open\nTicker,7203,7203\nDate,,", D + ",{c},{o}"),
    "yfinance history": (
        "stem",
        "Date,Open,High,Low,Close,Volume,Dividends,Stock Splits",
        D + " 00:00:00-05:00," + BAR + ",{v},0.0,0.0",
    ),
    "nasdaq": ("stem", "Date, Close/Last, Volume, Open", "{d:%m/%d/%Y}, ${c}, {v}, ${o}"),
    "stooq": ("stem", "Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie", D + "," + BAR),
    "stooq bulk": (
        "ACME.US",
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
        "ACME.US,D,{d:%Y%m%d},000000," + BAR + ",{v},0",
    ),
    "fred": ("SP500", "observation_date,SP500", D + ",{c}"),
    "fred api": (
        "stem",
        "realtime_start,realtime_end,date,value",
        "2024-05-01,2024-05-01," + D + ",{c}",
    ),
    "alpha vantage": (
        "stem",
        "timestamp,close,adjusted_close,split_coefficient",
        D + ",{raw},{c},1.0",
    ),
    "numbered fields": ("stem", "date,1. open,4. close,5. adjusted close", D + ",{o},{raw},{c}"),
    "tiingo": ("stem", "date,close,adjClose,adjHigh,divCash", D + "T00:00:00.000Z,{raw},{c},{h},0"),
    "polygon": ("stem", "v,vw,o,h,l,c,t,n", "{v},{x}," + BAR + ",{t}000,7"),
    "coingecko": (
        "stem",
        "snapped_at,price,market_cap,total_volume",
        D + " 00:00:00 UTC,{c},{v},{v}",
    ),
    "coinmarketcap": (
        "stem",
        "timeOpen;timeClose;open;high;low;close;volume;marketCap",
        '"' + D + 'T00:00:00.000Z";"' + D + 'T23:59:59.999Z";{o};{h};{l};{c};{v};{v}',
    ),
    "crypto download": (
        "BTC/USD",
        "https://example.com\nunix,date,symbol,open,high,low,close,Volume BTC,Volume USD",
        "{t}," + D + " 00:00:00,BTC/USD," + BAR + ",{x},{v}",
    ),
    "binance seconds": ("stem", "", "{t}," + BAR + ",{v},{t}"),
    "binance ms": ("stem", "", "{t}000," + BAR + ",{v},{t}999,{v},7,{x},{x},0"),
    "binance us": ("stem", "", "{t}000000," + BAR + ",{v}"),
    "binance ns": ("stem", "", "{t}000000000," + BAR + ",{v}"),
    "binance header": (
        "stem",
        "Open time,Open,High,Low,Close,Close time,Ignore",
        "{t}000," + BAR + ",{t}999,0",
    ),
    "kraken": ("stem", "", "{t}," + BAR + ",{x},{v}"),
    "coinbase": ("stem", "", "{t},{l},{h},{o},{c},{x}"),
    "bare yahoo": ("stem", "", D + ",{raw},{raw},{raw},{raw},{c},{v}"),
    "bare pair": ("stem", "", D + ",{c}"),
    "bare volume": ("stem", "", D + ",{c},{v}"),
    "bare ticker": ("ACME", "", "ACME,{d:%Y%m%d}," + BAR + ",{v}"),
    "metatrader 4": ("stem", "", "{d:%Y.%m.%d},00:00," + BAR + ",{v}"),
    "metatrader 5": (
        "stem",
        "<DATE>\t<TIME>\t<CLOSE>\t<TICKVOL>",
        "{d:%Y.%m.%d}\t00:00:00\t{c}\t{v}",
    ),
    "tradingview": ("stem", "time,open,high,low,close,Plot,Volume MA", "{t}," + BAR + ",{x},{v}"),
    "google sheets": ("stem", "Date,Close", "{d.month}/{d.day}/{d.year} 16:00:00,{c}"),
    "bloomberg": (
        "IBM US Equity",
        "Security,IBM US Equity\nStart Date,1/11/2024\nCurrency,USD\n\nDate,PX_LAST,PX_VOLUME",
        "{d:%m/%d/%Y},{c},{v}",
    ),
    "nse": (
        "stem",
        "Date,PREV. CLOSE,ltp,close,vwap,52W H,VALUE",
        "{d:%d-%b-%Y},{o},{h},{c},{x},{h},{v}",
    ),
    "quantmod": ("ACME", '"Index" "ACME.Close" "ACME.Adjusted"', D + " {raw} {c}"),
    "r table": ("stem", '"Open";"Close"', '"' + D + '";{o};{c}'),
    "pandas index": ("ACME", ",ACME", D + ",{c}"),
    "pandas row numbers": ("ACME", ",Date,ACME", "{n}," + D + ",{c}"),
    "pandas twice": ("ACME", ",Unnamed: 0,Date,ACME", "{n},{v}," + D + ",{c}"),
    "savetxt": ("stem", "# time,close", "{t:.18e},{c:.18e}"),
    "date last": ("stem", "Volume|Close|Date", "{v}|{c}|" + D),
    "titles": (
        "stem",
        "Prices, as of today\n2024-03-01\nExported,2024-03-01\nRows,4\n\nDate,Close",
        D + ",{c}",
    ),
    "ticker title": ("ACME", "Symbol: ACME\nDate,Close", D + ",{c}"),
    "sep line": ("ACME", "sep=;\nDate;ACME", D + ";{c}"),
    "units": ("ACME", "Date,ACME\n,USD", D + ",{c}"),
    "unit in label": ("stem", "Date,Open (USD),Close (USD)", D + ",{o},{c}"),
    "groups": ("stem", ",Prices,,Trading\nDate,Open,Close,Volume", D + ",{o},{c},{v}"),
    "margins": ("ACME", ",,,,\n,Date,,ACME,", "," + D + ",,{c},\n"),
    "extras": (
        "ACME",
        "Date,ACME,Volume,Change %,Daily return,Notes,Seen by",
        D + ",{c},{v},1.5,0.1,7,Jo",
    ),
    "ticker as close": ("ACME", "Date,Open,High,Low,ACME", D + "," + BAR),
    "indicators": ("stem", "Date,Close,SMA_20,Prev Close,Target", D + ",{c},{x},{o},{x}"),
}


@pytest.mark.parametrize("source", ONE_ASSET)
@pytest.mark.parametrize("newest_first", [False, True])
def test_one_asset(read, source, newest_first):
    name, header, template = ONE_ASSET[source]
    lines = rows(template).splitlines(keepends=True)
    expect(read(header + "\n" + "".join(lines[:: -1 if newest_first else 1])), {name: CLOSES})


TWO_ASSETS = {
    "wide": ("Date,{A},{B}", D + ",{c},{x}"),
    "wide with a title": ("Adjusted close\nDay,{A},{B}", D + ",{c},{x}"),
    "wide with sectors": (",Tech,Energy\nDate,{A},{B}", D + ",{c},{x}"),
    "wide with volumes": ("Date,{A},{A} Volume,{B},{B} Volume", D + ",{c},{v},{x},{v}"),
    "trailing comma": ("Date,{A},{B},", D + ",{c},{x},"),
    "fields over tickers": (
        "Price,Adj Close,Adj Close,Close,Close,Volume,Volume\nTicker,{A},{B},{A},{B},{A},{B}\nDate",
        D + ",{c},{x},{raw},{h},{v},{v}",
    ),
    "tickers over fields": (
        "Ticker,{A},{A},{B},{B}\nPrice,Open,Close,Open,Close\nDate,,,,",
        D + ",{o},{c},{h},{x}",
    ),
    "unnamed levels": (",Close,Close,Low,Low\n,{A},{B},{A},{B}\nDate,,,,", D + ",{c},{x},{l},{l}"),
    "merged tickers": (",{A},,{B},\nDate,Open,Close,Open,Close", D + ",{o},{c},{h},{x}"),
    "merged fields": (",Close,,Volume,\nDate,{A},{B},{A},{B}", D + ",{c},{x},{v},{v}"),
    "suffixes": ("Date,{A}_Open,{A}_Close,{B}_Open,{B}_Close", D + ",{o},{c},{h},{x}"),
    "prefixes": ("Date,Close {A},Close {B}", D + ",{c},{x}"),
    "tuples": ("Date,\"('Close', '{A}')\",\"('Close', '{B}')\"", D + ",{c},{x}"),
    "blocks": ("{A},,,{B},\nDate,PX_LAST,,Date,PX_LAST", D + ",{c},," + D + ",{x}"),
    "descriptions": ("Name,One,Two\nCode,{A},{B}\nCurrency,U$,U$", D + ",{c},{x}"),
    "long": ("date,ticker,close", D + ",{A},{c}\n" + D + ",{B},{x}"),
    "long reordered": ("close,volume,Symbol,date", "{c},{v},{A}," + D + "\n{x},{v},{B}," + D),
    "long bars": ("date,open,close,Name", D + ",{o},{c},{A}\n" + D + ",{o},{x},{B}"),
    "long unknown words": ("wann,was,wieviel", D + ",{A},{c}\n" + D + ",{B},{x}"),
    "long bare": ("", "{A}," + D + ",{c}\n{B}," + D + ",{x}"),
}


@pytest.mark.parametrize("layout", TWO_ASSETS)
@pytest.mark.parametrize("names", [("ACME", "BRK-B"), ("LOW", "OPEN"), ("NA", "0700.HK")])
def test_two_assets(read, layout, names):
    header, template = (
        text.replace("{A}", names[0]).replace("{B}", names[1]) for text in TWO_ASSETS[layout]
    )
    expect(read(header + "\n" + rows(template)), dict(zip(names, [CLOSES, OTHERS], strict=True)))


@pytest.mark.parametrize(
    "names",
    [
        ("7203", "6758"),
        ("USD", "JPY"),
        ("COIN", "TIME"),
        ("NAV", "C"),
        ("DIV", "NAV.L"),
        ("Close Brothers", "Low Vol ETF"),
        ("Growth", "Value"),
        ("Fund", "Benchmark"),
        ("asset1", "asset2"),
        ("price1", "price2"),
        ("T. Rowe Price", "S&P 500 Total Return"),
    ],
)
def test_names_that_look_like_other_things(read, names):
    wanted = dict(zip(names, [CLOSES, OTHERS], strict=True))
    first, second = names
    expect(read(f"Date,{first},{second}\n" + rows(D + ",{c},{x}")), wanted)
    expect(read(f",{first},{second}\n" + rows(D + ",{c},{x}")), wanted)
    expect(read("date,ticker,close\n" + rows(f"{D},{first},{{c}}\n{D},{second},{{x}}")), wanted)


@pytest.mark.parametrize("spell", [str.upper, str.lower])
def test_header_words_among_many_tickers(read, spell):
    words = "ALTO C DAY H HIGH L LOW MAX MIN O PX SON SYM T V AA AB AC AD AE"
    names = [spell(word) for word in words.split()]
    text = ",".join(["date", *names]) + "\n" + rows(D + ",{c}" * len(names))
    expect(read(text), dict.fromkeys(names, CLOSES))


def test_a_few_tickers_in_lower_case(read):
    names = ["ma", "v", "low", "msft"]
    text = ",".join(["date", *names, "sma20"]) + "\n" + rows(D + ",{c}" * 5)
    with pytest.warns(WgfuseWarning, match='column "sma20" is left out'):
        expect(read(text), dict.fromkeys(names, CLOSES))


def test_a_column_like_prices_is_not_left_out_in_silence(read):
    text = "Date,Apple,Microsoft,Open Text,Volume\n" + rows(D + ",{c},{x},{o},{v}")
    with pytest.warns(WgfuseWarning, match='column "Open Text" is left out') as caught:
        expect(read(text), {"Apple": CLOSES, "Microsoft": OTHERS})
    assert [warning.filename for warning in caught] == [__file__]


def test_row_numbers_under_the_name_of_a_level(read):
    text = "Price,Date,Close,Close\nTicker,,A,B\n" + rows("{n}," + D + ",{c},{x}")
    expect(read(text), {"A": CLOSES, "B": OTHERS})


@pytest.mark.parametrize("freq", ["B", "D"])
def test_londons_midnights_in_utc(read, freq):
    days = pd.date_range("2023-03-01", "2023-11-30", freq=freq)
    closes = pd.Series(100.5 + np.arange(len(days)), days.tz_localize("Europe/London"), name="A")
    text = closes.tz_convert("UTC").to_csv(index_label="Date")
    expect(read(text), {"A": closes.to_numpy()}, days.to_numpy())


def test_crsp_is_keyed_by_its_lasting_number(read):
    text = rows("10107,{d:%Y%m%d},A,{c},{v},0.01\n14593,{d:%Y%m%d},A,{x},{v},-0.02")
    expect(read("PERMNO,date,TICKER,PRC,VOL,RET\n" + text), {"10107": CLOSES, "14593": OTHERS})


def test_wide_without_a_header(read):
    expect(read(rows(D + ",{c},{x}")), {"stem_1": CLOSES, "stem_2": OTHERS})


@pytest.mark.parametrize(
    "header",
    [
        "Datum,Zuletzt,Eröffn.,Hoch,Tief,Vol.,+/- %",
        "Date,Dernier,Ouv., Plus Haut,Plus Bas,Vol.,Variation %",
        "Fecha,Último,Apertura,Máximo,Mínimo,Vol.,% var.",
        "Data,Último,Abertura,Máxima,Mínima,Vol.,Var%",
        "Data,Ultimo,Apertura,Massimo,Minimo,Vol.,Var. %",
        "Tarih,Şimdi,Açılış,Yüksek,Düşük,Hac.,Fark %",
        "Дата,Цена,Откр.,Макс.,Мин.,Объём,Изм. %",
        "日期,收盘,开盘,高,低,交易量,涨跌幅",
        "日付け,終値,始値,高値,安値,出来高,変化率 %",
        "날짜,종가,시가,고가,저가,거래량,변동 %",
        "Datum,Schlusskurs in €,Erster,Hoch,Tief,Stücke,Änderung",
        "Date,Cours de clôture ajusté,Cours de clôture,Haut,Bas,Volume,%",
    ],
)
def test_languages(read, header):
    text = rows('"{d:%d.%m.%Y}","{c}","{o}","{h}","{l}","1,5M","-0,25%"', comma=True)
    expect(read(f"\ufeff{header}\n{text}"), {"stem": CLOSES})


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


def test_spellings_of_a_ticker(read):
    text = "date,ticker,close\n2024-01-11,ab.,1\n2024-01-12,AB,2\n2024-01-16,AB,3\n"
    expect(read(text), {"AB": [1, 2, 3]}, DAYS[:3])
    text = "date,ticker,close\n2024-01-11,BCpC,1\n2024-01-11,BCPC,2\n"
    expect(read(text), {"BCpC": [1], "BCPC": [2]}, DAYS[:1])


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


def test_an_asset_with_no_price_is_left_out(read):
    expect(read("Date,A,GONE\n" + rows(D + ",{c},N/A")), {"A": CLOSES})


def test_blocks_keep_their_own_dates(read):
    text = (
        "A,,B,\nDate,Close,Date,Close\n01/11/2024,1.5,01/12/2024,5.5\n"
        "01/12/2024,2.5,01/16/2024,6.5\n,,02/01/2024,7.5\n"
    )
    expect(read(text), {"A": [1.5, 2.5, NAN, NAN], "B": [NAN, 5.5, 6.5, 7.5]})


def test_trailing_empty_cells_may_be_left_off(read):
    text = "Date,A,B\n2024-01-11,1\n2024-01-12,2\n2024-01-16,3,7\n2024-02-01,4,8\n"
    expect(read(text), {"A": [1, 2, 3, 4], "B": [NAN, NAN, 7, 8]})


@pytest.mark.parametrize(
    "extra",
    ["", "   ", ",,", "Date,Open,Close", "2024-01-12,0.24 Dividend", "2024-01-12,4:1 Stock Split,"],
)
def test_rows_without_prices_inside_the_table(read, extra):
    lines = rows(D + ",{o},{c}").splitlines()
    expect(read("\n".join(["Date,Open,Close", *lines[:2], extra, *lines[2:]])), {"stem": CLOSES})


@pytest.mark.parametrize(
    "footer", ["Source: a site", "\nSaved,2024-03-01\n", "Total,4253.0\n", "4 rows\n", "```"]
)
def test_footers(read, footer):
    expect(read("Date,Close\n" + PLAIN + footer), {"stem": CLOSES})


def test_a_repeated_row_counts_once(read):
    expect(read(PLAIN + PLAIN), {"stem": CLOSES})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, encoding, line_end):
    text = "Datum;Société\n" + rows("{d:%d.%m.%Y};{c} €", comma=True)
    expect(read(text.replace("\n", line_end).encode(encoding)), {"Société": CLOSES})


def test_other_code_pages_by_name(read):
    text = "Дата;Откр.;Цена\n" + rows(D + ";{o};{c}")
    expect(read(text.encode("cp1251"), encoding="cp1251"), {"stem": CLOSES})
    with pytest.raises(ValueError, match=r"row 1: .* another code page.*--encoding"):
        read(text.encode("cp1251"))


@pytest.mark.parametrize("name", ["BRK.B.csv.gz", "BRK.B.CSV", "BRK.B.gz", "BRK.B"])
def test_gzip_under_any_name(read, name):
    expect(read(gzip.compress(PLAIN.encode()), name), {"BRK.B": CLOSES})


def test_importing_needs_no_extra():
    extras = "{'pandas', 'openpyxl', 'babel', 'chardet'}"
    code = f"import sys, wgfuse.workloads.prices; print({extras} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
