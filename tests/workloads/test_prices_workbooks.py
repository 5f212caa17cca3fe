"""Prices in xlsx workbooks."""

import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest

from wgfuse.workloads.prices import grid, read_prices

HEADER = ["Date", "Close"]
TABLE = [HEADER, [date(2024, 1, 12), 1.234], [date(2024, 1, 16), 1.235]]
CLOSES = {"2024-01-12": 1.234, "2024-01-16": 1.235}


@pytest.fixture
def save(tmp_path):
    def save(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def rewrite(path, old, new):
    """Change the first sheet's XML, to get what openpyxl does not write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"].replace(b"<v></v>", b"<v />")  # With lxml or not.
    assert old in sheet
    parts["xl/worksheets/sheet1.xml"] = sheet.replace(old, new)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def read(path, **options):
    table = read_prices(path, **options)
    assert table.index.dtype == "datetime64[us]"
    return table.set_axis(table.index.astype(str)).to_dict()


def refusal(path, **options):
    with pytest.raises(ValueError) as caught:
        read_prices(path, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "rows",
    [
        TABLE,
        TABLE[1:],
        [HEADER, [45303, 1.234], [45307.0, 1.235]],
        [HEADER, ["12.01.2024", "1,234 €"], ["16.01.2024", 1.235]],
        [HEADER, [datetime(2024, 1, 12, 16), 1.234], [20240116, 1.235]],
        [["Closing prices"], [], *([None, None, *row] for row in TABLE), [], ["Source: a site"]],
    ],
)
def test_kinds_of_cell(save, rows):
    assert read(save(Prices=rows)) == {"book": CLOSES}


def test_dates_and_times_in_two_columns(save):
    rows = [["Date", "Time", "Close"], *([date(2024, 1, 12), time(9, m), m] for m in (30, 31))]
    assert read(save(Prices=rows)) == {
        "book": {"2024-01-12 09:30:00": 30, "2024-01-12 09:31:00": 31}
    }


def test_merged_header_cells_and_numeric_tickers(save):
    def merge(book):
        book.active.merge_cells("B1:C1")
        book.active.merge_cells("D1:E1")

    rows = [
        [None, 7203, None, 6758],
        ["Date", "Open", "Close", "Open", "Close"],
        [date(2024, 1, 12), 1, 2, 3, 4],
    ]
    assert read(save(merge, Prices=rows)) == {"7203": {"2024-01-12": 2}, "6758": {"2024-01-12": 4}}


def test_a_column_formatted_as_percentages_is_no_asset(save):
    def percentages(book):
        for cell in book.active["C"]:
            cell.number_format = "0.0%"

    rows = [["Date", "ACME", "Move"], *([*row, 0.01] for row in TABLE[1:])]
    assert read(save(percentages, Prices=rows)) == {"ACME": CLOSES}


def test_formulas(save):
    path = save(Prices=[*TABLE[:2], [date(2024, 1, 16), "=B2+0.001"]])
    assert refusal(path) == (
        'book.xlsx, row 3, column "Close": the formula has no saved result. '
        "Open the file in a spreadsheet and save it."
    )
    assert read(rewrite(path, b"</f><v />", b"</f><v>1.235</v>")) == {"book": CLOSES}


def test_a_wrong_extent_loses_no_rows(save):
    assert read(rewrite(save(Prices=TABLE), b'ref="A1:B3"', b'ref="A1:B2"')) == {"book": CLOSES}


def test_notes_and_hidden_sheets_are_passed_over(save):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    notes = [["About these prices"], ["Saved", date(2024, 3, 1), 2]]
    assert read(save(hide, Notes=notes, Old=TABLE, Prices=TABLE)) == {"book": CLOSES}


def test_choosing_a_sheet(save):
    path = save(A=TABLE, B=[*TABLE, [date(2024, 1, 17), 0]])
    assert read(path, sheet="A") == {"book": CLOSES}
    choice = 'Pass one of "A", "B" as sheet (--sheet).'
    assert refusal(path) == f"book.xlsx: several sheets hold dates and numbers. {choice}"
    assert refusal(path, sheet="C") == f'book.xlsx: no sheet is named "C". {choice}'
    assert refusal(path, sheet="B").startswith('book.xlsx, sheet "B", row 4, column "Close": ')


def test_dates_that_a_spreadsheet_swapped(save):
    days = [date(2024, 11, 1), date(2024, 12, 1), "15/01/2024", date(2024, 1, 2)]
    assert refusal(save(Prices=[HEADER, *([day, 1.5] for day in days)])) == (
        'book.xlsx, row 2, column "Date": day and month of "2024-11-01" are ambiguous: a '
        'spreadsheet seems to have swapped them, and left "15/01/2024" in row 4 as text. '
        "Use the file as it was before the spreadsheet opened it."
    )


def test_damaged_workbooks(save):
    message = (
        "book.xlsx: this is a damaged workbook, or a zip file of another kind. "
        "Unpack it, or save it again as .xlsx or CSV."
    )
    assert refusal(rewrite(save(Prices=TABLE), b"</sheetData>", b"<")) == message
    path = save(Prices=TABLE)
    path.write_bytes(path.read_bytes()[:-100])
    assert refusal(path) == message


def test_the_limit_counts_unpacked_bytes(save, monkeypatch):
    path = save(Prices=TABLE)
    monkeypatch.setattr(grid, "MAX_BYTES", 10_000)
    assert path.stat().st_size < 10_000
    assert refusal(path) == (
        "book.xlsx: it holds more than 10,000 bytes when unpacked. Split it into smaller files."
    )
