import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import wgfuse
from wgfuse.workloads import backtest as bt
from wgfuse.workloads.backtest.sources import from_table
from wgfuse.workloads.backtest.stops import stops_in

PRICES = bt.synthetic(seed=1, steps=300, assets=4)
GENES = np.random.default_rng(0).uniform(-1, 1, (16, 246)).astype(np.float32).astype(float)
QUICK = {"population": 16, "generations": 5, "seed": 0, "device": "gpu"}


def ragged(closes):
    """One asset is listed late, one is delisted, and one has gaps."""
    closes = closes.copy()
    closes[:40, 0] = closes[250:, 1] = closes[10::7, 2] = np.nan
    return closes


def test_the_published_size():
    assert bt.POLICY == (8, 16, 6) and len(bt.BOUNDS) == 246
    assert bt.market_of(bt.synthetic().closes).returns.shape == (1500, 16)


@pytest.mark.parametrize(("dtype", "error"), [(None, 1e-4), ("float64", 1e-13)])
def test_the_kernel_scores_as_cpython_does(device, dtype, error):
    market = bt.market_of(ragged(PRICES.closes))
    expected = [bt.replay(genes, market).score for genes in GENES]
    scores = bt.backtest.map(GENES, market, device=device, dtype=dtype)
    assert scores.dtype == (dtype or "float32")
    np.testing.assert_allclose(scores, expected, rtol=0, atol=error)
    assert np.ptp(expected) > 0.1


@pytest.mark.parametrize("genes", GENES[:4], ids=range(4))
def test_the_equity_is_that_of_a_ledger_of_shares_and_cash(genes):
    closes, fee = ragged(PRICES.closes), 0.002
    run = bt.replay(genes, bt.market_of(closes), fee)
    marks = pd.DataFrame(closes).ffill().fillna(1).to_numpy()
    shares, cash, equity = np.zeros(4), 1.0, []
    for mark, close, weights in zip(marks, closes, run.weights, strict=False):
        equity.append(cash + shares @ mark)
        trades = weights * equity[-1] - shares * mark
        assert np.allclose(trades[np.isnan(close)], 0, atol=1e-12), "no price, no trade"
        left = equity[-1] - fee * abs(trades).sum()
        shares, cash = weights * left / mark, (1 - weights.sum()) * left
        assert cash > -1e-12 and shares.min() >= 0
    equity = np.array([*equity, cash + shares @ marks[-1]])
    np.testing.assert_allclose(run.equity, equity, rtol=1e-10)
    deepest = 1 - (equity / np.maximum.accumulate(equity)).min()
    assert run.score == pytest.approx(np.log(equity[-1]) - deepest)
    assert run.turnover.sum() > 0.1


@settings(max_examples=25)
@given(st.integers(0, 297), st.integers(0, 15), st.booleans())
def test_changing_future_prices_changes_no_earlier_decision(day, seed, gaps):
    closes, random = ragged(PRICES.closes), np.random.default_rng(seed)
    other = closes.copy()
    other[day + 1 :] = np.exp(random.normal(4, 1, other[day + 1 :].shape))
    other[day + 1 :, 3] = np.nan if gaps else other[day + 1 :, 3]
    first, second = (bt.replay(GENES[seed], bt.market_of(each)) for each in (closes, other))
    assert first.weights[: day + 1].tolist() == second.weights[: day + 1].tolist()
    assert first.equity[: day + 1].tolist() == second.equity[: day + 1].tolist()
    assert first.weights[day + 1 :].tolist() != second.weights[day + 1 :].tolist()


def test_the_search_never_sees_the_later_part():
    crashed = PRICES.closes * np.where(np.arange(301) > 210, 0.5, 1)[:, None]
    first = bt.study(PRICES, **QUICK)
    with pytest.warns(wgfuse.WgfuseWarning, match="-5.% in one step, on 2001-10-23.*of 4 such"):
        second = bt.study(dataclasses.replace(PRICES, closes=crashed), **QUICK)
    assert first.result.to_json() == second.result.to_json()
    assert first.train.to_json() == second.train.to_json()
    assert second.test.buy_and_hold.equity[-1] == pytest.approx(
        first.test.buy_and_hold.equity[-1] / 2
    )


def test_the_figures_are_pandas():
    table = pd.DataFrame(PRICES.closes, pd.date_range("2020-01-01", periods=301, freq="7D"))
    report = bt.study(table, split="2023", fee=0.003, **QUICK)
    later = table["2023-12-27":]
    assert report.test.span == ["2023-12-27", str(later.index[-1].date())]
    assert report.train.score == pytest.approx(report.result.fun, abs=1e-4)

    held = (later / later.iloc[0]).mean(axis=1) * 0.997
    held.iloc[0] = 1
    returns, years = held.pct_change(), (len(later) - 1) * 7 / 365.2425
    assert report.test.buy_and_hold.figures == pytest.approx(
        {
            "return": held.iloc[-1] - 1,
            "annual_return": held.iloc[-1] ** (1 / years) - 1,
            "sharpe": returns.mean() / returns.std() * (365.2425 / 7) ** 0.5,
            "drawdown": 1 - (held / held.cummax()).min(),
            "turnover": 1 / years,
        }
    )
    lines = report.plot(ax=Figure().add_subplot()).lines
    np.testing.assert_allclose(lines[1].get_ydata(), held)
    assert wgfuse.Result.from_json(report.to_json()).x.tolist() == report.result.x.tolist()


def test_the_report_says_where_prices_stop():
    table = pd.DataFrame(PRICES.closes, pd.date_range("2020-01-01", periods=301), list("ABCD"))
    table.loc["2020-09-16":, "A"] = table.loc["2020-02-01":"2020-03-31", "B"] = np.nan
    table.loc["2020-10-25":, "C"] = table.loc[table.index.day % 20 != 1, "D"] = np.nan
    words = "Prices stop: A after 2020-09-15, B after 2020-01-31 until 2020-04-01. What is held"
    with pytest.warns(wgfuse.WgfuseWarning, match=words):
        report = bt.study(table, split="2020-08-01", **QUICK)
    assert report.to_json()["stops"] == [
        {"asset": "A", "last": "2020-09-15", "resumes": None},
        {"asset": "B", "last": "2020-01-31", "resumes": "2020-04-01"},
    ]


@pytest.mark.parametrize(("step", "lacking"), [("min", 100), ("B", 10), ("ME", 1)])
def test_prices_stop_at_any_time_scale(step, lacking):
    table = pd.DataFrame(PRICES.closes, pd.date_range("2000-01-03", periods=301, freq=step))
    assert stops_in(from_table(table)) == []
    table.iloc[-lacking:, 2] = np.nan
    ((asset, last, resumes),) = stops_in(from_table(table))
    assert (asset, pd.Timestamp(last), resumes) == ("2", table.index[-lacking - 1], None)


def test_buy_and_hold_waits_for_an_asset_whose_market_is_shut():
    table = pd.DataFrame(PRICES.closes, pd.date_range("2020-01-01", periods=301), list("ABCD"))
    table.loc["2020-08-01":"2020-08-02", "A"] = table.loc[:"2020-09-01", "B"] = np.nan
    with pytest.warns(wgfuse.WgfuseWarning, match="buy-and-hold leaves out B, for lack of a price"):
        report = bt.study(table[::-1], split="2020-08-01", fee=0, **QUICK)
    later = table.loc["2020-08-01":, ["A", "C", "D"]].bfill()
    np.testing.assert_allclose(
        report.test.buy_and_hold.equity, (later / later.iloc[0]).mean(axis=1)
    )


def test_an_account_that_loses_everything_has_no_finite_score(device):
    market = bt.market_of(PRICES.closes[:, 0])
    market.returns[100] = -1e3
    assert not np.isfinite(bt.backtest.map(GENES, market, device=device)).all()


def test_one_series_is_one_asset():
    assert bt.from_table(pd.Series(1.0, DAYS, name="A")).assets == ("A",)


def test_a_market_is_made_of_one_series_too():
    closes = bt.synthetic(steps=30, assets=1).closes
    np.testing.assert_equal(bt.market_of(pd.Series(closes[:, 0])), bt.market_of(closes))


def test_prices_that_never_move_have_no_sharpe_ratio():
    flat = dataclasses.replace(PRICES, closes=np.full((301, 4), 7.0))
    figures = bt.study(flat, fee=0, **QUICK).test.buy_and_hold.figures
    assert (figures["return"], figures["sharpe"]) == (0, None)


def test_files_are_joined_by_date(tmp_path):
    texts = {
        "a": "date,A\n2024-01-02,1\n2024-01-03,2\n",
        "b": "date,B,C\n2024-01-04,5,6\n2024-01-03,3,4\n",
        "later": "date,A\n2024-01-03,2\n2024-01-04,3\n",
        "other": "date,A\n2024-01-03,7\n2024-01-04,8\n",
        "c": "date,A\n1999-01-04,1\n1999-01-05,2\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    prices = bt.from_files([tmp_path / "b", tmp_path / "a"])
    assert prices.assets == ("B", "C", "A")
    np.testing.assert_equal(prices.closes, [[np.nan, np.nan, 1], [3, 4, 2], [5, 6, np.nan]])
    prices = bt.from_files([tmp_path / name for name in ("a", "later", "other", "a")])
    assert prices.assets == ("A", "A (other)")
    np.testing.assert_equal(prices.closes, [[1, np.nan], [2, 7], [3, 8]])
    with pytest.raises(ValueError, match="c shares no date with the other files"):
        bt.from_files([tmp_path / name for name in "cab"])


DAYS = pd.date_range("2024-01-01", periods=9)


@pytest.mark.parametrize(
    ("prices", "options", "message"),
    [
        (PRICES, {"split": 1.5}, "a share between 0 and 1, or a date"),
        (PRICES, {"split": "1999-01-01"}, "too little on one side.*from 2001-01-01"),
        (PRICES, {"fee": 0.5}, "The fee is a share"),
        (pd.DataFrame({"A": 1.0}, DAYS[:4]), {}, "needs 5 dates or more, not 4"),
        (pd.DataFrame({"A": 1.0}, DAYS.repeat(2)), {}, "2024-01-01 00:00:00 repeats"),
        (pd.DataFrame(1.0, DAYS, ["Open", "High", "Low", "Close"]), {}, "holds bars"),
        (pd.DataFrame({"A": range(9)}, DAYS), {}, "A on 2024-01-01 .* must be positive"),
        (np.ones((9, 2)), {}, "a pandas DataFrame with a date index"),
    ],
)
def test_bad_requests(prices, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bt.study(prices, **options)
