// One thread runs one row, with its 163 weights in registers.

constexpr int GENES = 163, STEPS = 500;
constexpr float DT = 0.05f, PI = 3.14159265358979f;

__device__ float wrap(float angle) {
    return angle - 2 * PI * floorf((angle + PI) * (0.5f / PI));
}

extern "C" __global__ void acrobot_euler(const float* __restrict__ genes, float* scores, int rows) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float w[GENES];
#pragma unroll
    for (int i = 0; i < GENES; i++) w[i] = genes[(size_t)row * GENES + i];

    float a = 0.05f, b = -0.03f, p = 0, q = 0, total = 0;
    for (int step = 0; step < STEPS; step++) {
        float sin_a, cos_a, sin_b, cos_b;
        sincosf(a, &sin_a, &cos_a);
        sincosf(b, &sin_b, &cos_b);
        const float observation[6] = {cos_a, sin_a, cos_b, sin_b, p, q};
        float out[3] = {w[160], w[161], w[162]};
#pragma unroll
        for (int i = 0; i < 16; i++) {
            float hidden = w[96 + i];
#pragma unroll
            for (int j = 0; j < 6; j++) hidden += w[6 * i + j] * observation[j];
            hidden = tanhf(hidden);
#pragma unroll
            for (int k = 0; k < 3; k++) out[k] += w[112 + 16 * k + i] * hidden;
        }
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
    scores[row] = total / STEPS;
}
