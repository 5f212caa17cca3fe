// The lanes of a row share its network and its assets. See lanes.cuh.

constexpr int ASSETS = 16, OWN = ASSETS / LANES;
constexpr float FEE = 0.001f, PENALTY = 1.f, WIDEST_BAND = 0.5f, EVEN = 1.f / ASSETS;
constexpr float DRAWDOWN_SCALE = 5.f, RETURN_SCALE = 50.f;

// Aligned, so that a lane reads its part in few, wide loads.
struct alignas(OWN < 4 ? 4 * OWN : 16) Part { float of[OWN]; };
struct alignas(16) Signals { float volatility, short_trend, long_trend; };
struct Bar { Part equal[LANES], momentum[LANES], returns[LANES]; Signals signals; };

extern "C" __global__ void __launch_bounds__(BLOCK)
backtest(const float* __restrict__ genes, const Bar* __restrict__ bars, float* scores, int rows,
         int steps) {
    const int row = own_row(rows), lane = threadIdx.x % LANES;
    const Network<8, 16, 6> policy(genes, row, lane);

    float weights[OWN] = {}, out[6] = {};
    float held = 0, growth = 0, peak = 0, drawdown = 0, deepest = 0, last = 0;
    Signals signals = bars[0].signals;
    for (int step = 0; step < steps; step++) {
        const Bar& bar = bars[step];
        const Part equal = bar.equal[lane], momentum = bar.momentum[lane];
        const Part returns = bar.returns[lane];
        const float in[8] = {signals.volatility, signals.short_trend, signals.long_trend,
                             DRAWDOWN_SCALE * drawdown, held, RETURN_SCALE * last, out[4], out[5]};
        signals = bars[min(step + 1, steps - 1)].signals;  // A step early, to hide the wait.
        policy(in, out);
#pragma unroll
        for (int k = 0; k < 6; k++) out[k] = tanhf(out[k]);
        const float exposure = 0.5f + 0.5f * out[0], cap = 0.5f + 0.5f * out[1];
        const float band = 0.5f + 0.5f * out[2], tilt = 0.5f + 0.5f * out[3];

        float halted = 0, distance = 0, gain = 0, invested = 0, gaps[OWN];
#pragma unroll
        for (int i = 0; i < OWN; i++) halted += equal.of[i] == 0 ? weights[i] : 0.f;
        const float budget = exposure * (1 - sum_over_lanes(halted));
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const float wanted = budget * (equal.of[i] + tilt * (momentum.of[i] - equal.of[i]));
            gaps[i] = equal.of[i] == 0 ? 0.f : fminf(wanted, EVEN + (1 - EVEN) * cap) - weights[i];
            distance += fabsf(gaps[i]);
        }
        distance = sum_over_lanes(distance);
        const float turnover = fmaxf(distance - WIDEST_BAND * band, 0.f);
        const float traded = turnover / fmaxf(distance, 1e-9f), cost = FEE * turnover;
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            weights[i] += gaps[i] * traded;
            gain += weights[i] * returns.of[i];
            weights[i] += weights[i] * returns.of[i];
            invested += weights[i];
        }
        gain = sum_over_lanes(gain);
        const float dilution = 1 / (1 + gain);
        held = sum_over_lanes(invested) * dilution;
#pragma unroll
        for (int i = 0; i < OWN; i++) weights[i] *= dilution;

        last = gain - cost - gain * cost;
        growth += log1pf(last);
        peak = fmaxf(peak, growth);
        drawdown = 1 - expf(growth - peak);
        deepest = fmaxf(deepest, drawdown);
    }
    if (lane == 0) scores[row] = growth - PENALTY * deepest;
}
