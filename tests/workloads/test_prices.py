# ruff: noqa: RUF001
"""Price files as sites, brokers and spreadsheets write them, each read to known values."""

import gzip
import subprocess
import sys

import pytest
from support.prices import BAR, CLOSES, DAYS, NAN, OTHERS, PLAIN, D, expect, rows

from wgfuse import WgfuseWarning
from wgfuse.workloads.prices import read_prices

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


def test_a_column_like_prices_is_not_left_out_in_silence(tmp_path):
    text = "Date,Apple,Microsoft,Open Text,Volume\n" + rows(D + ",{c},{x},{o},{v}")
    (path := tmp_path / "wide.csv").write_text(text)
    with pytest.warns(WgfuseWarning, match='column "Open Text" is left out') as caught:
        expect(read_prices(path), {"Apple": CLOSES, "Microsoft": OTHERS})
    assert [warning.filename for warning in caught] == [__file__]


def test_row_numbers_under_the_name_of_a_level(read):
    text = "Price,Date,Close,Close\nTicker,,A,B\n" + rows("{n}," + D + ",{c},{x}")
    expect(read(text), {"A": CLOSES, "B": OTHERS})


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


def test_spellings_of_a_ticker(read):
    text = "date,ticker,close\n2024-01-11,ab.,1\n2024-01-12,AB,2\n2024-01-16,AB,3\n"
    expect(read(text), {"AB": [1, 2, 3]}, DAYS[:3])
    text = "date,ticker,close\n2024-01-11,BCpC,1\n2024-01-11,BCPC,2\n"
    expect(read(text), {"BCpC": [1], "BCPC": [2]}, DAYS[:1])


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
