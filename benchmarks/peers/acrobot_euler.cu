// The lanes of a row share its network, and each repeats the dynamics. See lanes.cuh.

constexpr real DT = 0.05, PI = 3.141592653589793;

__device__ real wrap(real angle) {
    return angle - 2 * PI * floor((angle + PI) * (real(0.5) / PI));
}

extern "C" __global__ void __launch_bounds__(BLOCK)
acrobot_euler(const real* __restrict__ genes, real* scores, int rows, int steps) {
    const int row = own_row(rows), lane = threadIdx.x % LANES;
    const Network<6, 16, 3> policy(genes, row, lane);

    real a = 0.05, b = -0.03, p = 0, q = 0, total = 0;
    for (int step = 0; step < steps; step++) {
        real sin_a, cos_a, sin_b, cos_b, out[3];
        sincos(a, &sin_a, &cos_a);
        sincos(b, &sin_b, &cos_b);
        const real observation[6] = {cos_a, sin_a, cos_b, sin_b, p, q};
        policy(observation, out);
        const real torque = out[2] > fmax(out[0], out[1]) ? 1 : out[1] > out[0] ? 0 : -1;

        const real d1 = real(3.5) + cos_b, d2 = real(1.25) + real(0.5) * cos_b;
        const real f2 = real(4.9) * sin(a + b);
        const real f1 = -real(0.5) * q * q * sin_b - p * q * sin_b + real(14.7) * sin_a + f2;
        const real dq = (torque + f1 * d2 / d1 - real(0.5) * p * p * sin_b - f2)
            / (real(1.25) - d2 * d2 / d1);
        const real dp = -(d2 * dq + f1) / d1;
        p = fmin(fmax(p + DT * dp, -4 * PI), 4 * PI);
        q = fmin(fmax(q + DT * dq, -9 * PI), 9 * PI);
        a = wrap(a + DT * p);
        b = wrap(b + DT * q);
        total += -cos(a) - cos(a + b);
    }
    if (lane == 0) scores[row] = total / steps;
}
