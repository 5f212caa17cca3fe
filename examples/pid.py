"""Tunes a PID controller for a heater with dead time, and compares it with Ziegler-Nichols."""

import numpy as np

import wgfuse

GAIN = 2.0  # Degrees of warming for each percent of power, once settled.
LAG = 20.0  # The heater's time constant, in seconds.
DEAD_TIME = 4.0  # Seconds before a change of power has any effect.
DT = 0.2


class PID:
    """A controller whose output is a power, from 0 to 100 percent."""

    def __init__(self, kp, ki, kd):
        self.kp, self.ki, self.kd = kp, ki, kd
        self.integral = 0.0
        self.previous = None

    def step(self, setpoint, measured):
        error = setpoint - measured
        # The slope of the measurement, as that of the error would kick when the setpoint jumps.
        slope = 0.0 if self.previous is None else (measured - self.previous) / DT
        self.previous = measured
        self.integral += error * DT
        power = self.kp * error + self.ki * self.integral - self.kd * slope
        return min(max(power, 0.0), 100.0)


def step_response(gains, setpoint):
    """The time-weighted absolute error and the overshoot, both relative to the setpoint."""
    controller = PID(*gains)
    in_transit = [0.0] * round(DEAD_TIME / DT)
    warming = peak = weighted_error = 0.0
    for k in range(500):
        in_transit.append(controller.step(setpoint, warming))
        warming += DT * (GAIN * in_transit.pop(0) - warming) / LAG
        weighted_error += k * DT * abs(setpoint - warming) * DT
        peak = max(peak, warming)
    return weighted_error / setpoint, max(peak / setpoint - 1, 0.0)


@wgfuse.fuse
def cost(gains, setpoint):
    weighted_error, overshoot = step_response(gains, setpoint)
    return weighted_error + 200 * overshoot


def main():
    setpoint = 25.0
    kp = 1.2 * LAG / (GAIN * DEAD_TIME)
    by_rule = np.array([kp, kp / (2 * DEAD_TIME), kp * DEAD_TIME / 2])
    bounds = [(0, 4), (0, 0.4), (0, 6)]
    best = wgfuse.minimize(
        cost, bounds=bounds, args=(setpoint,), population=128, generations=40, seed=0
    )

    for name, gains in [("Ziegler-Nichols", by_rule), ("Evolved", best.x)]:
        error, overshoot = step_response(gains, setpoint)
        settings = "kp {:.2f}, ki {:.3f}, kd {:.2f}".format(*gains)
        print(f"{name:16} {settings}: error {error:5.1f}, overshoot {overshoot:.0%}")
    return by_rule, best.x


if __name__ == "__main__":
    main()
