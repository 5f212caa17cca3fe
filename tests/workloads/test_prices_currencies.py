"""One asset has one currency."""

import pytest

DAYS = "2024-01-15", "2024-01-16", "2024-01-17"


def lines(header, form, *units):
    rows = (form.format(day=day, unit=unit) for day, unit in zip(DAYS, units, strict=True))
    return "\n".join([*filter(None, [header]), *rows, ""])


@pytest.mark.parametrize(
    "label", ["Currency", "CCY", "currency_code", "Price Currency", "Währung", "通貨", "Unit"]
)
@pytest.mark.parametrize(("one", "other"), [("USD", "EUR"), ("GBP", "GBp"), ("$", "€")])
def test_a_column_that_mixes_currencies_is_named(read, label, one, other):
    with pytest.raises(ValueError) as caught:
        read(lines(f"Date,Close,{label}", "{day},10.5,{unit}", one, one, other))
    assert str(caught.value).endswith(
        f'row 4, column "{label}": "{other}" is another currency than "{one}" in row 2. Convert '
        'the prices to one. If each currency is an asset, name this column "Ticker".'
    )


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("", "{day},10.5,{unit}"),
        ("Currency;Date;Open;High;Low;Close", "{unit};{day};10;11;9;10,5"),
        ("Date,Ticker,Close,Currency", "{day},A,10.5,{unit}\n{day},B,20.5,JPY"),
        ("Date,A,Currency,B,Currency", "{day},10.5,JPY,20.5,{unit}"),
        ("Date,Close", "{day},10.5 {unit}"),
        ("Date,Close", "{day},{unit} 10.5"),
        ("Date,Close", "{day},$10.5 {unit}"),
    ],
)
def test_in_every_layout(read, header, form):
    assert read(lines(header, form, "USD", "usd", "USD")).iloc[:, 0].tolist() == [10.5] * 3
    with pytest.raises(ValueError, match=r"CAD.* another currency than .*USD"):
        read(lines(header, form, "USD", "CAD", "USD"))


@pytest.mark.parametrize(
    "units",
    [
        ("EUR", "€", "Euro"),
        ("USD", "\uff35\uff33\uff24", "Dollar (USD)"),
        ("USD", "", "n/a"),
        ("GBp", "GBX", "gbx"),
        ("$", "US$", "USD"),
    ],
)
def test_one_currency_has_many_spellings(read, units):
    assert len(read(lines("Date,Close,Currency", "{day},10.5,{unit}", *units))) == 3


def test_currencies_that_are_not_those_of_the_prices_may_differ(read):
    for label in "Dividend Currency", "Note":
        assert len(read(lines(f"Date,Close,{label}", "{day},10.5,{unit}", "USD", "EUR", ""))) == 3
    assert len(read("Date,Close,Currency\n2024-01-15,,EUR\n2024-01-16,10.5,USD\n")) == 1
    rates = read(lines("Date,Ticker,Rate", "{day},USD,1.5\n{day},{unit},2.5", *["GBP"] * 3))
    assert rates.columns.tolist() == ["USD", "GBP"]
