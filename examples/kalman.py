"""Finds a Kalman filter's two noise levels from position fixes alone, by their likelihood."""

import numpy as np

import wgfuse

TRUTH = (0.5, 2.0)  # Standard deviations of the acceleration (m/s^2) and of a fix (m).
DT = 0.5

# The state is (x, y, vx, vy). F moves it on, G adds an acceleration, and H reads the position.
F = np.eye(4) + DT * np.eye(4, k=2)
G = np.vstack([DT**2 / 2 * np.eye(2), DT * np.eye(2)])
H = np.eye(2, 4)


def kalman_filter(noise, fixes):
    """The filtered positions, and the log-likelihood of the fixes."""
    acceleration, fix_error = noise
    Q = acceleration**2 * G @ G.T
    R = fix_error**2 * np.eye(2)
    x, P = np.zeros(4), 10 * np.eye(4)
    positions, log_likelihood = [], 0.0
    for fix in fixes:
        x = F @ x
        P = F @ P @ F.T + Q

        surprise = fix - H @ x
        S = H @ P @ H.T + R
        K = P @ H.T @ np.linalg.inv(S)
        x = x + K @ surprise
        # Joseph's form keeps P symmetric and positive in single precision.
        A = np.eye(4) - K @ H
        P = A @ P @ A.T + K @ R @ K.T

        distance = surprise @ np.linalg.solve(S, surprise)
        log_likelihood -= 0.5 * (distance + np.log(np.linalg.det(2 * np.pi * S)))
        positions.append(x[:2])
    return np.array(positions), log_likelihood


@wgfuse.fuse
def log_likelihood(noise, fixes):
    return kalman_filter(noise, fixes)[1]


def voyage(steps=300):
    """A boat's true positions, and noisy fixes of them."""
    rng = np.random.default_rng(0)
    x, path = np.zeros(4), np.empty((steps, 2))
    for t in range(steps):
        x = F @ x + G @ rng.normal(0, TRUTH[0], 2)
        path[t] = H @ x
    return path, path + rng.normal(0, TRUTH[1], path.shape)


def main():
    path, fixes = voyage()
    grid = np.array([(a, r) for a in np.geomspace(0.1, 2, 24) for r in np.geomspace(0.5, 8, 24)])
    best = grid[log_likelihood.map(grid, fixes).argmax()]

    filtered, _ = kalman_filter(best, fixes)
    before, after = (np.linalg.norm(p - path, axis=1).mean() for p in (fixes, filtered))
    print(f"The likeliest of {len(grid)} filters:")
    print(f"  acceleration noise {best[0]:.2f} m/s^2 (truly {TRUTH[0]})")
    print(f"  fix noise {best[1]:.2f} m (truly {TRUTH[1]})")
    print(f"It cuts the mean position error from {before:.2f} m to {after:.2f} m")
    return best, before, after


if __name__ == "__main__":
    main()
