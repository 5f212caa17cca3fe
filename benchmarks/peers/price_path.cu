// The mean price along a path of geometric Brownian motion, with a thread for each row. It makes
// the very draws that wgfuse does with the seed 0, so that rows can be compared. See lanes.cuh.

constexpr bool DOUBLE = sizeof(real) == 8;
constexpr unsigned LOW_BITS = 1u << 30;  // The counter of the words that follow, in a double.

// Philox4x32-10, with a key of zero.
__device__ uint4 philox(uint4 s) {
#pragma unroll
    for (unsigned round = 0; round < 10; round++) {
        const unsigned long long p = 0xd2511f53ull * s.x, q = 0xcd9e8d57ull * s.z;
        const unsigned x = unsigned(q >> 32) ^ s.y ^ (round * 0x9e3779b9u);
        const unsigned z = unsigned(p >> 32) ^ s.w ^ (round * 0xbb67ae85u);
        s = {x, unsigned(q), z, unsigned(p)};
    }
    return s;
}

// Box and Muller's transform of two words, and of the two that follow them in a double.
__device__ real normal(unsigned first, unsigned second, unsigned first_low, unsigned second_low) {
    real fine = real(DOUBLE ? first : first | 1) * real(0x1p-32);
    real half_turns = real(second >> 8) * real(0x1p-23);
    if (DOUBLE) {
        fine += real(first_low | 1) * real(0x1p-64);
        half_turns += real(second_low >> 3) * real(0x1p-52);
    }
    return sqrt(-2 * log(fine)) * (DOUBLE ? real(cospi(double(half_turns))) : cospif(half_turns));
}

// A block of four words serves two steps, so their number must be even.
extern "C" __global__ void __launch_bounds__(BLOCK)
price_path(const real* __restrict__ volatilities, real* means, int rows, int steps) {
    const unsigned row = own_row(rows);
    const real volatility = volatilities[row], shock = volatility / sqrt(real(steps));
    const real drift = (real(0.05) - volatility * volatility / 2) / steps;
    real price = 100, total = 0;
    for (unsigned block = 0; block < steps / 2; block++) {
        const uint4 high = philox({block, row, 0, 0}), low = philox({block, row, 0, LOW_BITS});
        total += price *= exp(drift + shock * normal(high.x, high.y, low.x, low.y));
        total += price *= exp(drift + shock * normal(high.z, high.w, low.z, low.w));
    }
    means[row] = total / steps;
}
