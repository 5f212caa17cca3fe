"""pandas, with pandas itself as the oracle."""

import numpy as np
import pandas as pd

from support.programs.cases import FLOATS, SERIES, case

COUNTED = pd.Series(SERIES)
DATED = pd.Series(SERIES, pd.date_range("2024-01-01", periods=40))
GAPPY = DATED.mask(np.arange(40) % 7 == 0)
FRAME = pd.DataFrame({"close": SERIES, "volume": np.arange(40), "name": "x"}, DATED.index)


@case(range(1, 6), COUNTED, DATED, COUNTED.iloc[10:])
def series_as_arrays(n, counted, dated, later):
    looped = sum(value * i for i, value in enumerate(dated))
    places = counted[n], dated.iloc[-n], later[10 + n], counted[n:][n + 1], DATED.iloc[n]
    windows = (
        counted[n : 3 * n].mean(),
        dated.iloc[: n + 1].std(),
        np.std(dated),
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
    own += frame["close"] * frame.volume
    return (signal * returns).sum(), (prices.iloc[n:] - prices.iloc[:-n]).count(), own


@case(FLOATS, FRAME, GAPPY)
def frames_by_row_and_by_column(x, frame, gappy):
    total = sum(day.close * x + day.volume for day in frame.itertuples())
    both = frame[["close", "volume"]]
    products = [a * b for a, b in both.itertuples(index=False)]
    peaks = np.maximum.accumulate(frame.close).std()
    return total, products, both.values, gappy.corr(frame.volume.map(lambda v: v * v)), peaks
