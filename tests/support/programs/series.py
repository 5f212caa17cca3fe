"""pandas, with pandas itself as the oracle."""

import numpy as np
import pandas as pd

from support.programs.cases import FLOATS, SERIES, VECTORS, case

COUNTED = pd.Series(SERIES)
DATED = pd.Series(SERIES, pd.date_range("2024-01-01", periods=40))
GAPPY = DATED.mask(np.arange(40) % 7 == 0)
LEVEL = pd.Series([0.1] * 12 + [np.inf, 0.3, 0.7, 0.7, 0.7, 0.7, np.nan, 1])
FRAME = pd.DataFrame({"close": SERIES, "volume": np.arange(40), "name": "x"}, DATED.index)
ASSETS = pd.DataFrame({"b": DATED, "a": GAPPY + 1, "c": np.arange(1, 41)})


@case(range(1, 6), COUNTED, DATED, COUNTED.iloc[10:])
def series_as_arrays(n, counted, dated, later):
    looped = sum(value * i for i, value in enumerate(dated))
    places = counted[n], dated.iloc[-n], later[10 + n], counted[n:][n + 1], DATED.iloc[n]
    windows = (
        counted[n : 3 * n].mean(),
        dated.iloc[: n + 1].std(),
        np.std(dated),
        dated.std(axis=0) - np.var(dated, 0),
        dated.values.std(),
    )
    return looped, places, windows, len(later), np.diff(counted), np.asarray(dated) * n, dated + n


@case(FLOATS, GAPPY)
def series_skip_what_is_missing(x, s):
    totals = s.sum(), np.mean(s), s.var(), s.min(), np.max(s), s.median(), s.count(), np.argmax(s)
    running = s.cumsum(), s.cummax(), (s / 2).cumprod(), s.ffill(), s.fillna(x), s.clip(x, 3)
    return totals, running, s[s > x].sum(), len(s.dropna()), np.where(s > x, 1, 0), np.log(s)


@case([1, 2, 5], COUNTED, GAPPY)
def series_in_windows(n, s, gappy):
    rolling = s.rolling(n).mean(), s.rolling(n + 1).std(), gappy.rolling(4, min_periods=1).max()
    weighted = s.ewm(span=n + 1).mean(), gappy.ewm(alpha=0.3, adjust=False).mean()
    return rolling, weighted, s.shift(n), s.shift(-n), s.diff(), s.pct_change(), s.expanding().sum()


@case([2, 3], DATED, FRAME)
def series_line_up_by_label(n, prices, frame):
    returns = prices.pct_change().dropna()
    signal = (prices > prices.rolling(n).mean()).astype(int).shift(1)
    own = pd.Series(np.zeros(len(frame)), index=frame.index)
    own.iloc[n] = 1.0
    own += frame["close"] * frame.volume + np.log(frame[["close"]]).close
    return (signal * returns).sum(), (prices.iloc[n:] - prices.iloc[:-n]).count(), own


@case(FLOATS, FRAME, GAPPY)
def frames_by_row_and_by_column(x, frame, gappy):
    total = sum(day.close * x + day.volume for day in frame.itertuples())
    both = frame[["close", "volume"]]
    products = [a * b for a, b in both.itertuples(index=False)]
    peaks = np.maximum.accumulate(frame.close).std()
    return total, products, both.values, gappy.corr(frame.volume.map(lambda v: v * v)), peaks


@case(VECTORS[:2, :3], ASSETS, ASSETS.fillna(2) / 3)
def frames_compute_as_in_pandas(w, gappy, full):
    logs = np.log(gappy)
    centred = logs - logs.mean()
    centred[centred < 0] = 0
    products = (np.log(full) @ w).std(), full.T @ full @ w, w * -logs[1:], logs.shape
    reduced = logs.std(), logs.max(axis=1), np.var(gappy), (logs > w).sum(axis=1)
    return centred, products, reduced, logs.cumsum(axis=0), np.maximum(gappy, full).sum()


@case([1, 2, 3], COUNTED, DATED, pd.DataFrame({"length": [1.0, 2, 3], "named": [4, 5, 6]}))
def an_index_has_a_length_and_may_count(n, s, dated, frame):
    lengths = len(dated.index), dated.index[n:].size, len(frame)
    counted = sum(s[i] for i in s.index[n:]), s.index[n], n in s.index[2:], s.index == n
    filled = pd.Series(n, index=dated.index[1:]) * dated
    return lengths, counted, filled.sum(), frame.length * frame.named, s[[0, n]]


@case([1, 2, 3], COUNTED, FRAME)
def a_part_of_a_series_is_a_copy(n, given, frame):
    s = given.copy()
    early, head, total = s.iloc[:5], s.head(4), 0.0
    s[n], head.iloc[0] = 9.0, 7.0
    last = s.iloc[:3]
    for i in range(5, len(s)):
        s.iloc[i - 1] = 1.0
        total += last.sum()
        last = s.iloc[i - n : i + 1]
    return s, early, head, total, frame.close


@case([2, 5], LEVEL)
def windows_tie_on_level_prices_and_skip_infinity(n, s):
    average = s.rolling(n).mean()
    ties = s > average, s < average, s.rolling(3).std() == 0
    return ties, s.rolling(3, 1).sum(), s.ewm(span=3).mean(), s.expanding(n).std()


@case([1, 3], COUNTED, GAPPY)
def series_keep_pandas_rules_at_the_edges(n, s, gappy):
    whole = pd.Series(np.arange(6) * n)
    whole *= 0.5
    bounded = s.clip(s.shift(1)), s.clip(np.nan, 2), gappy.clip(3, 2)
    return whole, bounded, s[s > 2 * n].max(), np.around(gappy * n).std()
