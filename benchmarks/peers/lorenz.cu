// Lorenz's system by the classical Runge-Kutta method, with a thread for each row. See lanes.cuh.

constexpr real DT = 0.001, SIGMA = 10, BETA = 8.0 / 3;

struct State {
    real x, y, z;
};

__device__ State rate(State s, real rho) {
    return {SIGMA * (s.y - s.x), s.x * (rho - s.z) - s.y, s.x * s.y - BETA * s.z};
}

__device__ State moved(State s, real time, State k) {
    return {s.x + time * k.x, s.y + time * k.y, s.z + time * k.z};
}

extern "C" __global__ void __launch_bounds__(BLOCK)
lorenz(const real* __restrict__ rhos, real* distances, int rows, int steps) {
    const int row = own_row(rows);
    const real rho = rhos[row];
    State s = {1, 0, 0};
    for (int step = 0; step < steps; step++) {
        const State k1 = rate(s, rho);
        const State k2 = rate(moved(s, DT / 2, k1), rho);
        const State k3 = rate(moved(s, DT / 2, k2), rho);
        const State k4 = rate(moved(s, DT, k3), rho);
        s = moved(s, DT / 6, moved(moved(moved(k1, 2, k2), 2, k3), 1, k4));
    }
    distances[row] = sqrt(s.x * s.x + s.y * s.y + s.z * s.z);
}
