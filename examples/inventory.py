"""Finds the cheapest (s, S) stock policy under random demand and a delivery delay."""

from collections import deque
from typing import NamedTuple

import numpy as np

import wgfuse

DAYS = 365
LEAD_TIME = 4  # Days from order to delivery.
MAX_DEMAND = 20  # A day's demand is equally likely to be anything from 0 to this.
COSTS = {"order": 40.0, "unit_held": 0.1, "lost_sale": 5.0}


class Year(NamedTuple):
    daily_cost: float
    fill_rate: float  # The share of demand that was met.
    orders: int


@wgfuse.fuse
def simulate(policy, costs, rng):
    """Whenever stock, counting what is on its way, falls to s, orders enough to reach S."""
    reorder_at, order_up_to = policy
    stock = order_up_to
    on_order = deque([0] * LEAD_TIME)
    demanded = lost = held = orders = 0
    for _ in range(DAYS):
        stock += on_order.popleft()
        demand = rng.integers(0, MAX_DEMAND + 1)
        sold = min(demand, stock)
        stock -= sold
        demanded += demand
        lost += demand - sold
        held += stock

        position = stock + sum(on_order)
        if position <= reorder_at:
            on_order.append(order_up_to - position)
            orders += 1
        else:
            on_order.append(0)
    cost = costs["order"] * orders + costs["unit_held"] * held + costs["lost_sale"] * lost
    return Year(cost / DAYS, 1 - lost / demanded, orders)


def main():
    policies = np.array([(s, s + gap) for s in range(10, 90, 5) for gap in range(20, 170, 10)])
    # Each row draws its own demand, so repeating a policy simulates it over many different years.
    repeats = 32
    years = simulate.map(np.repeat(policies, repeats, axis=0), COSTS, wgfuse.Random(seed=0))
    cost, fill_rate, orders = (column.reshape(-1, repeats).mean(axis=1) for column in years)

    best = cost.argmin()
    reorder_at, order_up_to = policies[best]
    mean_demand = MAX_DEMAND / 2
    order_size = mean_demand * DAYS * fill_rate[best] / orders[best]
    textbook = np.sqrt(2 * mean_demand * COSTS["order"] / COSTS["unit_held"])
    print(f"Best of {len(policies)} policies: at {reorder_at} units, order up to {order_up_to}")
    print(f"It costs {cost[best]:.2f} a day and meets {fill_rate[best]:.1%} of demand")
    print(f"It orders about {order_size:.0f} at a time (economic order quantity: {textbook:.0f})")
    return fill_rate[best], order_size, textbook


if __name__ == "__main__":
    main()
