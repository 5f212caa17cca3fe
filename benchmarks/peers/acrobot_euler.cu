// The lanes of a row share its network, and each repeats the dynamics. See lanes.cuh.

constexpr float DT = 0.05f, PI = 3.14159265358979f;

__device__ float wrap(float angle) {
    return angle - 2 * PI * floorf((angle + PI) * (0.5f / PI));
}

extern "C" __global__ void __launch_bounds__(BLOCK)
acrobot_euler(const float* __restrict__ genes, float* scores, int rows, int steps) {
    const int row = own_row(rows), lane = threadIdx.x % LANES;
    const Network<6, 16, 3> policy(genes, row, lane);

    float a = 0.05f, b = -0.03f, p = 0, q = 0, total = 0;
    for (int step = 0; step < steps; step++) {
        float sin_a, cos_a, sin_b, cos_b, out[3];
        sincosf(a, &sin_a, &cos_a);
        sincosf(b, &sin_b, &cos_b);
        const float observation[6] = {cos_a, sin_a, cos_b, sin_b, p, q};
        policy(observation, out);
        const float torque = out[2] > fmaxf(out[0], out[1]) ? 1.f : out[1] > out[0] ? 0.f : -1.f;

        const float d1 = 3.5f + cos_b, d2 = 1.25f + 0.5f * cos_b, f2 = 4.9f * sinf(a + b);
        const float f1 = -0.5f * q * q * sin_b - p * q * sin_b + 14.7f * sin_a + f2;
        const float dq = (torque + f1 * d2 / d1 - 0.5f * p * p * sin_b - f2) / (1.25f - d2 * d2 / d1);
        const float dp = -(d2 * dq + f1) / d1;
        p = fminf(fmaxf(p + DT * dp, -4 * PI), 4 * PI);
        q = fminf(fmaxf(q + DT * dq, -9 * PI), 9 * PI);
        a = wrap(a + DT * p);
        b = wrap(b + DT * q);
        total += -cosf(a) - cosf(a + b);
    }
    if (lane == 0) scores[row] = total / steps;
}
