"""Fits Holt-Winters smoothing, written with plain lists, and forecasts a year of monthly sales."""

import numpy as np

import wgfuse

PERIOD = 12


def holt_winters(smoothing, sales):
    """The forecast of each month from those before it, and the forecast of the next year."""
    alpha, beta, gamma = smoothing
    level = sum(sales[:PERIOD]) / PERIOD
    trend = (sum(sales[PERIOD : 2 * PERIOD]) / PERIOD - level) / PERIOD
    seasons = [sold / level for sold in sales[:PERIOD]]
    fitted = []
    for sold in sales:
        season, expected = seasons[-PERIOD], level + trend
        fitted.append(expected * season)
        level = alpha * sold / season + (1 - alpha) * expected
        trend += beta * (level - expected)
        seasons.append(gamma * sold / level + (1 - gamma) * season)
    next_year = [(level + (k + 1) * trend) * season for k, season in enumerate(seasons[-PERIOD:])]
    return fitted, next_year


def percent_error(forecasts, sales):
    errors = [abs(forecast / sold - 1) for forecast, sold in zip(forecasts, sales, strict=True)]
    return 100 * sum(errors) / len(errors)


@wgfuse.fuse
def one_step_error(smoothing, sales):
    fitted, _ = holt_winters(smoothing, sales)
    # The first year set the seasons, so it is no test of them.
    return percent_error(fitted[PERIOD:], sales[PERIOD:])


def monthly_sales(years=13):
    """Uneven growth, with a peak each summer."""
    rng = np.random.default_rng(0)
    months = np.arange(years * PERIOD)
    level = 200 * np.exp(np.cumsum(rng.normal(0.008, 0.008, len(months))))
    season = 1 - 0.25 * np.cos(2 * np.pi * months / PERIOD)
    return (level * season * rng.normal(1, 0.015, len(months))).tolist()


def main():
    sales = monthly_sales()
    past, held_out = sales[:-PERIOD], sales[-PERIOD:]
    best = wgfuse.minimize(
        one_step_error, bounds=[(0, 1)] * 3, args=(past,), population=128, generations=40, seed=0
    )

    _, forecast = holt_winters(best.x, past)
    error = percent_error(forecast, held_out)
    naive_error = percent_error(past[-PERIOD:], held_out)
    print("Fitted alpha {:.2f}, beta {:.2f}, gamma {:.2f}".format(*best.x))
    print(f"Error a month ahead, over {len(past)} months: {best.fun:.1f}%")
    print(f"Error on a held-out year: {error:.1f}% (repeating the last year: {naive_error:.1f}%)")
    return error, naive_error


if __name__ == "__main__":
    main()
