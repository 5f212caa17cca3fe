// LANES neighbouring threads share a row, which helps when there are too few rows to fill the GPU.
// The host defines it and BLOCK, and may define REAL as double.

#ifndef REAL
#define REAL float
#endif
using real = REAL;

// Threads past the end repeat the last row, so that a whole warp takes part in every shuffle.
__device__ int own_row(int rows) {
    return min((int)(blockIdx.x * BLOCK + threadIdx.x) / LANES, rows - 1);
}

__device__ real sum_over_lanes(real value) {
#pragma unroll
    for (int mask = 1; mask < LANES; mask *= 2) value += __shfl_xor_sync(~0u, value, mask);
    return value;
}

// A network with one hidden layer. Each lane keeps its share of the hidden units in registers.
template <int INPUTS, int HIDDEN, int OUTPUTS>
struct Network {
    static constexpr int UNITS = HIDDEN / LANES;
    static constexpr int B1 = HIDDEN * INPUTS, W2 = B1 + HIDDEN, B2 = W2 + OUTPUTS * HIDDEN;
    real w1[UNITS][INPUTS], b1[UNITS], w2[UNITS][OUTPUTS], b2[OUTPUTS];

    __device__ Network(const real* __restrict__ all_genes, int row, int lane) {
        const real* genes = all_genes + (size_t)row * (B2 + OUTPUTS);
#pragma unroll
        for (int i = 0; i < UNITS; i++) {
            const int unit = lane * UNITS + i;
            b1[i] = genes[B1 + unit];
#pragma unroll
            for (int j = 0; j < INPUTS; j++) w1[i][j] = genes[unit * INPUTS + j];
#pragma unroll
            for (int k = 0; k < OUTPUTS; k++) w2[i][k] = genes[W2 + k * HIDDEN + unit];
        }
#pragma unroll
        for (int k = 0; k < OUTPUTS; k++) b2[k] = lane == 0 ? genes[B2 + k] : 0;
    }

    __device__ void operator()(const real (&in)[INPUTS], real (&out)[OUTPUTS]) const {
#pragma unroll
        for (int k = 0; k < OUTPUTS; k++) out[k] = b2[k];
#pragma unroll
        for (int i = 0; i < UNITS; i++) {
            real hidden = b1[i];
#pragma unroll
            for (int j = 0; j < INPUTS; j++) hidden += w1[i][j] * in[j];
            hidden = tanh(hidden);
#pragma unroll
            for (int k = 0; k < OUTPUTS; k++) out[k] += w2[i][k] * hidden;
        }
#pragma unroll
        for (int k = 0; k < OUTPUTS; k++) out[k] = sum_over_lanes(out[k]);
    }
};
