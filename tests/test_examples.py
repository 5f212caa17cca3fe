"""Each example's model agrees with CPython, and its `main` finds what it sets out to find."""

import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from support.oracle import assert_same, in_cpython

import wgfuse

EXAMPLES = Path(__file__).parent.parent / "examples"


def load(name):
    spec = importlib.util.spec_from_file_location(f"example_{name}", EXAMPLES / f"{name}.py")
    # Registered, because `inspect` finds a class's source through its module.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


backtest = load("backtest")
garch = load("garch")
holt_winters = load("holt_winters")
inventory = load("inventory")
kalman = load("kalman")
options = load("options")
pid = load("pid")
seir = load("seir")

# The model, a few rows, and the shared arguments.
CASES = {
    "backtest": (
        backtest.backtest,
        [(4, 30, 0.02), (10, 60, 0.05), (20, 100, 0.1)],
        (backtest.daily_prices()[:1000],),
    ),
    "garch": (
        garch.negative_log_likelihood,
        [garch.TRUTH, (0.5, 0.6, 0.4), (2.5, 0.99, 0.05)],
        (garch.daily_returns(),),
    ),
    "holt_winters": (
        holt_winters.one_step_error,
        [(0.1, 0.0, 0.9), (0.4, 0.1, 0.3), (0.9, 0.5, 0.0)],
        (holt_winters.monthly_sales(),),
    ),
    "inventory": (
        inventory.simulate,
        [(10, 30), (50, 140), (85, 245)],
        (inventory.COSTS, wgfuse.Random(seed=1)),
    ),
    "kalman": (kalman.log_likelihood, [kalman.TRUTH, (0.1, 8), (2, 0.5)], (kalman.voyage()[1],)),
    "options": (options.quote, [(80, 0.8), (100, 0.4), (110, 0.3)], (options.Market(),)),
    "pid": (pid.cost, [(0.5, 0.02, 0), (1.5, 0.1, 2), (3, 0.375, 6)], (25.0,)),
    "seir": (
        seir.misfit,
        [seir.TRUTH, (1.5, 0.1), (3.5, 0.8)],
        (seir.Outbreak(), seir.reported_cases(seir.Outbreak())),
    ),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(("dtype", "rtol"), [(None, 1e-9), ("float32", 1e-3)])
def test_model_matches_cpython(name, dtype, rtol, device):
    model, rows, shared = CASES[name]
    batch = np.array(rows)
    actual = model.map(batch, *shared, device=device, dtype=dtype)
    assert_same(actual, in_cpython(model, batch, *shared), rtol=rtol, dtype=dtype)


def test_backtest_beats_holding_on_unseen_prices():
    gain, holding = backtest.main()
    assert gain > max(holding, 0)


def test_garch_recovers_the_true_coefficients():
    fitted, returns = garch.main(), garch.daily_returns()
    # Six years of returns leave a sampling error of a few hundredths.
    assert garch.coefficients(fitted) == pytest.approx(garch.coefficients(garch.TRUTH), abs=0.08)
    score = garch.negative_log_likelihood
    assert score(fitted, returns) < score(garch.TRUTH, returns)


def test_holt_winters_beats_repeating_last_year():
    error, naive_error = holt_winters.main()
    assert error < naive_error / 2


def test_inventory_orders_about_the_economic_quantity():
    fill_rate, order_size, textbook = inventory.main()
    assert fill_rate > 0.97
    assert order_size == pytest.approx(textbook, rel=0.25)


def test_kalman_recovers_the_noise_levels():
    noise, error_before, error_after = kalman.main()
    assert noise == pytest.approx(kalman.TRUTH, rel=0.2)
    assert error_after < 0.7 * error_before


def test_heston_tends_to_black_scholes():
    smiles = options.main()
    gaps = np.abs(smiles - np.sqrt(options.Market().variance)).max(axis=1)
    assert np.all(np.diff(gaps) < 0)
    assert gaps[-1] < 0.01
    assert np.all(np.diff(smiles[1]) < 0), "A negative correlation skews the smile downwards."


def test_pid_beats_ziegler_nichols():
    by_rule, evolved = (pid.step_response(gains, 25.0) for gains in pid.main())
    assert evolved[0] < by_rule[0] / 2
    assert evolved[1] < 0.05 < by_rule[1]


def test_seir_recovers_the_true_parameters():
    assert seir.main() == pytest.approx(seir.TRUTH, rel=0.05)
