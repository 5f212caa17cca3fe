"""Fits an SEIR epidemic, integrated by Runge-Kutta, to daily counts of new cases."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import wgfuse

TRUTH = (2.5, 0.55)  # The reproduction number, and the share of contacts that a lockdown removes.


class State(NamedTuple):
    """Shares of the population. The rest have recovered."""

    susceptible: float
    exposed: float
    infectious: float

    def moved(self, rate: "State", days: float) -> "State":
        return State(*(x + days * dx for x, dx in zip(self, rate, strict=True)))


@dataclass(frozen=True)
class Outbreak:
    population: int = 200_000
    first_cases: int = 40
    incubation_days: float = 4.0
    infectious_days: float = 5.0
    lockdown_day: int = 40
    days: int = 120

    def rates(self, y: State, reproduction: float) -> State:
        infected = reproduction / self.infectious_days * y.susceptible * y.infectious
        fell_ill = y.exposed / self.incubation_days
        recovered = y.infectious / self.infectious_days
        return State(-infected, infected - fell_ill, fell_ill - recovered)

    def next_day(self, y: State, reproduction: float) -> State:
        """One step of the classical Runge-Kutta method."""
        k1 = self.rates(y, reproduction)
        k2 = self.rates(y.moved(k1, 0.5), reproduction)
        k3 = self.rates(y.moved(k2, 0.5), reproduction)
        k4 = self.rates(y.moved(k3, 1.0), reproduction)
        return y.moved(k1, 1 / 6).moved(k2, 1 / 3).moved(k3, 1 / 3).moved(k4, 1 / 6)


def expected_cases(params, outbreak):
    r0, reduction = params
    first = outbreak.first_cases / outbreak.population
    y = State(1 - first, first, 0.0)
    cases = np.zeros(outbreak.days)
    for day in range(outbreak.days):
        y = outbreak.next_day(y, r0 if day < outbreak.lockdown_day else r0 * (1 - reduction))
        cases[day] = outbreak.population * y.exposed / outbreak.incubation_days
    return cases


@wgfuse.fuse
def misfit(params, outbreak, reported):
    """About 1 at the truth, since the square root of a Poisson count has a variance of 1/4."""
    return 4 * np.mean((np.sqrt(expected_cases(params, outbreak)) - np.sqrt(reported)) ** 2)


def reported_cases(outbreak):
    return np.random.default_rng(0).poisson(expected_cases(TRUTH, outbreak))


def main():
    outbreak = Outbreak()
    reported = reported_cases(outbreak)
    bounds = [(1.2, 4), (0, 0.9)]
    best = wgfuse.minimize(
        misfit, bounds=bounds, args=(outbreak, reported), population=256, generations=60, seed=0
    )

    r0, reduction = best.x
    prevented = expected_cases((r0, 0.0), outbreak).sum() - expected_cases(best.x, outbreak).sum()
    print(f"Fitted {reported.sum():,} cases over {outbreak.days} days, with misfit {best.fun:.2f}")
    print(f"R0 is {r0:.2f} (truly {TRUTH[0]})")
    print(f"The lockdown removed {reduction:.0%} of contacts (truly {TRUTH[1]:.0%})")
    print(f"Without it there would have been {prevented:,.0f} more cases")
    return best.x


if __name__ == "__main__":
    main()
