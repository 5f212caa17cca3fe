"""What the price reader refuses, and in which words."""

import gzip

import pytest

from wgfuse.workloads.prices import grid, read_prices, reader, tickers

HEAD = "Date,Close\n"
ONE = "2024-01-11,10.5\n"
TWO = "2024-01-16,11.5\n"
ROW_2, ROW_3 = 'row 2, column "Date": ', 'row 3, column "Date": '
CLOSE_3 = 'row 3, column "Close": '
REWRITE = "is not a date. Write it like 2024-01-31, or delete the row."
NO_DATE = "the row has a price but no date. Fill it in, or delete the row."
ONE_MARK = "Use one decimal mark throughout."
COMPLETE = "Complete the row, or delete it."
QUOTE_IT = "Name every column, and put numbers that contain the separator in quotes."
OPEN_QUOTE = "a quote is not closed. Close it, or download the file again if it was cut short."
NO_CLOSE = (
    'is known to hold closes. Name that column "Close". '
    "If the names look garbled, pass encoding (--encoding)."
)
NO_HEADER = (
    "row 1, column 1: there is no header, and the numbers do not show which of them are closes. "
    'Add a header row with "Close" or a ticker above each price.'
)
BARS = "2024-01-11,10,12,9,11\n2024-01-12,11,12,9,10\n2024-01-16,10,11.8,9,11.5\n"


@pytest.fixture
def refusal(tmp_path):
    def refusal(content, **options):
        path = tmp_path / "p.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(ValueError) as caught:
            read_prices(path, **options)
        assert str(caught.value).startswith(("p.csv, ", "p.csv: "))
        return str(caught.value)[7:]

    return refusal


DATES = {
    "Title\n\n" + HEAD + "01/01/2024,1.5\n01/02/2024,1.6\n": (
        'row 5, column "Date": day and month are ambiguous: "01/02/2024" could be 2024-02-01 or '
        "2024-01-02, and no other row settles it. "
        "Pass dayfirst=True or False (--dayfirst or --monthfirst)."
    ),
    HEAD + "21-01-04,1.5\n21-01-05,1.6\n": (
        ROW_2 + 'day and month are ambiguous: "21-01-04" could be 2004-01-21 or 2021-01-04, and no '
        "other row settles it. Pass dayfirst=True or False (--dayfirst or --monthfirst), or write "
        "the years in full."
    ),
    HEAD + "13/02/2024,1.5\n02/14/2024,1.6\n15/02/2024,1.5\n": (
        ROW_3 + '"02/14/2024" cannot have the day first, as "13/02/2024" in row 2 does. '
        "Write all dates in one order."
    ),
    HEAD + "2024-02-30,1.5\n": f'{ROW_2}"2024-02-30" {REWRITE}',
    HEAD + "31/02/2024,1.5\n": f'{ROW_2}"31/02/2024" {REWRITE}',
    HEAD + "soon,10\n" + ONE + TWO: f'{ROW_2}"soon" {REWRITE}',
    "soon,10.25\n" + ONE + TWO: f'row 1, column 1: "soon" {REWRITE}',
    HEAD + ONE + "see below\n" + TWO: f'{ROW_3}"see below" {REWRITE}',
    "Date,A\n" + ONE + "Date,B\n" + TWO: f'{ROW_3}"Date" {REWRITE}',
    HEAD + ",10\n" + ONE: ROW_2 + NO_DATE,
    HEAD + ONE + ",10\n" + TWO: ROW_3 + NO_DATE,
    HEAD + ONE + "today,12.5\n": (
        'row 3: "today,12.5" has prices but no date. Write one like 2024-01-31, or delete the row.'
    ),
    HEAD + "2024-01-11 25:00,1.5\n": (
        ROW_2 + '"2024-01-11 25:00" has no valid time of day. Write it like 16:30:00.'
    ),
    HEAD + ONE + "2024-01,11\n" + TWO: (
        ROW_3 + '"2024-01" is not a date like "2024-01-11" in row 2. Write all dates in one form.'
    ),
    HEAD + "1704153600,1.5\n170424000,1.6\n1704326400,1.7\n": (
        ROW_3 + '"170424000" is not a date like "1704153600" in row 2. Write all dates in one form.'
    ),
    HEAD + "1.70415E+12,1.5\n1.70424E+12,1.6\n": (
        ROW_2 + 'a spreadsheet has rounded the time "1.70415E+12". '
        "Use the file as it was before the spreadsheet opened it."
    ),
    HEAD + ONE + "2024-01-11,10.6\n": (
        CLOSE_3 + '"10.6" is a second price of p for 2024-01-11, after "10.5" in row 2. '
        "Delete one of them."
    ),
}

NUMBERS = {
    "Date;Close\n2024-01-11;1,234\n": (
        'row 2, column "Close": "1,234" is ambiguous: it could be 1.234 or 1234, and nothing in '
        'the file shows its decimal mark. Pass decimal="." or "," (--decimal).'
    ),
    "Date;Close\n2024-01-11;1.25\n2024-01-12;1,25\n": (
        f'{CLOSE_3}"1,25" does not fit the decimal point of "1.25" in row 2. {ONE_MARK}'
    ),
    "Date;Close\n2024-01-11;1.25\n2024-01-12;1,255\n": (
        f'{CLOSE_3}"1,255" reads as 1255, far from "1.25" in row 2. {ONE_MARK}'
    ),
    HEAD + "2024-01-11,$10\n2024-01-12,€9\n": (
        CLOSE_3 + '"€9" is in another currency than "$10" in row 2. Convert the prices to one.'
    ),
}

ROWS = {
    HEAD + ONE + "2024-0": f'row 3: "2024-0" is cut short. {COMPLETE}',
    HEAD + ONE + "2024-01-1": f'row 3: "2024-01-1" is cut short: it has 1 of 2 cells. {COMPLETE}',
    HEAD + ONE + '2024-01-17,"11.': f"row 3: {OPEN_QUOTE}",
    HEAD + ONE + "2024-01-17,1": (
        CLOSE_3 + '"1" seems cut short, after "10.5" in row 2. '
        "Download the file again, or end the line if the price is right."
    ),
    'Date,Close,Note\n2024-01-11,1,"a\n2024-01-12,2,b\n2024-01-13,3,c"\n': f"row 2: {OPEN_QUOTE}",
    "Date,Open,Close,Volume\n2024-01-11,1,2,30\n2024-01-12,2,30\n2024-01-13,1,2,30\n": (
        f'row 3: "2024-01-12,2,30" is cut short: it has 3 of 4 cells. {COMPLETE}'
    ),
    HEAD + "2024-01-11,10,5\n2024-01-12,11,5\n": (
        f'row 2: "2024-01-11,10,5" has 3 cells, where the table has 2 columns. {QUOTE_IT}'
    ),
    HEAD + "2024-01-11,999.5\n2024-01-12,1,011.5\n": (
        f'row 3: "2024-01-12,1,011.5" has 3 cells, where the table has 2 columns. {QUOTE_IT}'
    ),
}

COLUMNS = {
    "Date,Open,Vol\n2024-01-11,2,30\n": f'row 1: none of the columns "Open", "Vol" {NO_CLOSE}',
    "Price,Open\nTicker,A\nDate,\n" + ONE: f'row 1: none of the columns "Open" {NO_CLOSE}',
    "Pvm,Avaus,Ylin,Alin,Loppu\n" + BARS: (
        f'row 1: none of the columns "Avaus", "Ylin", "Alin", "Loppu" {NO_CLOSE}'
    ),
    "Pvm,Loppu,Vaihto\n2024-01-11,11,50000\n2024-01-12,10,310000\n2024-01-16,11.5,9000\n": (
        'row 2, column "Vaihto": its numbers jump about as volumes do. '
        'Name the column "Volume", or with a ticker in capitals if it holds prices.'
    ),
    "2024-01-11,10,5\n2024-01-12,11,25\n2024-01-16,11,75\n": NO_HEADER,
    "2024-01-11,10.1,10.2\n2024-01-12,10.2,10.1\n": NO_HEADER,
    "Date,Close,Close\n2024-01-11,2,3\n": (
        'row 2, column "Close": columns 2 and 3 both hold closes, and nothing names their assets. '
        "Put a ticker above each, or delete one."
    ),
    "Date,A,\n2024-01-11,2,3\n": (
        'row 2, column 3: "3" has no name above it. Name the column, or delete it.'
    ),
    "Date,Ticker,Close\n2024-01-11,A,3\n2024-01-11,,4\n": (
        'row 3, column "Ticker": the price has no ticker. Fill it in, or delete the row.'
    ),
    "Date,Close,Value\n2024-01-11,,300\n": (
        ROW_2 + "every price is missing. Export the prices again."
    ),
    HEAD + "2024-01-11,0.24 Dividend\n": (
        "row 2: it lists dividends or splits, not prices. Export the prices."
    ),
    "Date\n2024-01-11\n": (
        ROW_2 + "there are no prices beside the dates. Export them again, with a column of closes."
    ),
    "Ticker,2024-01-11,2024-01-12,2024-01-16\nA,1.5,1.6,1.7\nB,2.5,2.6,2.7\n": (
        "row 1: the dates run across. Transpose the table, so they run down."
    ),
    "Open,Close\n45000,45100\n45200,45300\n": (
        'row 2: there is no date in "45000,45100", nor a column of dates below it. '
        "Give each row a date like 2024-01-31 and a price, under a header like Date,Close."
    ),
}

FILES = {
    b"": "it is empty. Export the prices again.",
    gzip.compress(ONE.encode(), mtime=0)[:-9]: (
        "the gzip data is damaged or cut short. Download it again."
    ),
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1": (
        "this is an old .xls workbook, or one with a password. "
        "Save it as .xlsx or CSV, with no password."
    ),
}


@pytest.mark.parametrize(
    ("content", "message"),
    (DATES | NUMBERS | ROWS | COLUMNS | FILES).items(),
    ids=lambda value: ascii(value)[:40],
)
def test_messages(refusal, content, message):
    assert refusal(content) == message


@pytest.mark.parametrize("cell", ["0", "0.00", "-3.5", "\u22123.5", "($3.50)", "$-3.5", "3.5-"])
def test_a_price_that_is_not_positive(refusal, cell):
    assert refusal(f"{HEAD}{ONE}2024-01-12,{cell}\n{TWO}") == (
        f'{CLOSE_3}the price "{cell}" is not positive. '
        "Correct it, or leave the cell empty if there is no price."
    )


@pytest.mark.parametrize("cell", ["inf", "#REF!", "###", "1.2K", "5%", "about 10", "1_0", "10²"])
def test_a_price_that_is_no_number(refusal, cell):
    assert refusal(f"{HEAD}{ONE}2024-01-12,{cell}\n{TWO}") == (
        f'{CLOSE_3}"{cell}" is not a price. Correct it, or leave the cell empty if there is none.'
    )


@pytest.mark.parametrize("cell", ["10.2", "10.", "10"])
def test_a_last_price_that_lost_its_decimals(refusal, cell):
    text = HEAD + "".join(f"2024-01-{day:02},10.25\n" for day in range(1, 21))
    assert refusal(f"{text}2024-01-21,{cell}") == (
        f'row 22, column "Close": "{cell}" seems cut short, after "10.25" in row 21. '
        "Download the file again, or end the line if the price is right."
    )


def test_options_that_the_file_contradicts(refusal):
    assert refusal(HEAD + "01/13/2024,1.5\n", dayfirst=True) == (
        ROW_2 + '"01/13/2024" cannot have the day first, as dayfirst=True says. '
        "Leave that option out."
    )
    assert refusal(HEAD + ONE, decimal=",") == (
        f'row 2, column "Close": "10.5" does not fit the decimal comma of decimal=",". {ONE_MARK}'
    )
    assert refusal(ONE, sheet="A") == "this is not a workbook. Leave out sheet (--sheet)."
    for encoding in "ascii", "nonsense":
        assert refusal("€" + ONE, encoding=encoding) == (
            f"it cannot be read as {encoding} text. Save it as CSV in UTF-8, "
            'or pass its encoding, as in encoding="cp1251" (--encoding cp1251).'
        )


def test_arguments(tmp_path):
    with pytest.raises(ValueError, match=r"""^decimal must be "\." or ",", not ';'\.$"""):
        read_prices(tmp_path / "absent.csv", decimal=";")
    with pytest.raises(FileNotFoundError):
        read_prices(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("module", "limit", "value", "words"),
    [
        (grid, "MAX_BYTES", 200, "200 bytes when unpacked"),
        (grid, "MAX_LINE", 16, "16 characters in one line"),
        (grid, "MAX_ROWS", 20, "20 rows"),
        (grid, "MAX_COLUMNS", 2, "2 columns"),
        (grid, "MAX_CELLS", 62, "62 cells"),
        (tickers, "MAX_COLUMNS", 1, "1 assets"),
        (reader, "MAX_CELLS", 3, "3 cells with one column an asset"),
    ],
)
def test_limits(refusal, monkeypatch, module, limit, value, words):
    text = "Date,Ticker,Close\n" + "2024-01-11,A,1\n2024-01-12,B,2\n" * 10
    monkeypatch.setattr(module, limit, value)
    assert refusal(gzip.compress(text.encode())) == (
        f"it holds more than {words}. Split it into smaller files."
    )
