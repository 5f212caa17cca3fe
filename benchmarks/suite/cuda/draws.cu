// Programs that draw random numbers.

#ifdef EPIDEMIC
NO_MEMORY
KERNEL(real, 2, IN(real, r0)) {
    Stream stream;
    const real contact = r0[ROW] / POPULATION;
    int susceptible = POPULATION - 5, infected = 5;
    real time = 0;
    while (infected > 0) {
        const real infection = contact * susceptible * infected, rate = infection + infected;
        time += stream.exponential() / rate;
        const bool caught = stream.uniform() * rate < infection;
        susceptible -= caught, infected += caught ? 1 : -1;
    }
    out[2 * ROW] = POPULATION - susceptible, out[2 * ROW + 1] = time;
}
#endif

#if defined PRICE_PATH || defined ASIAN_OPTION
// Follows a price from 1 for some steps.
struct Path { real price = 1, sum = 0; };
INLINE Path follow(real volatility, int steps, Stream& stream) {
    const real drift = (R(0.05) - volatility * volatility / 2) / STEPS;
    const real shock = volatility / sqrt(R(STEPS));
    Path path;
#pragma unroll 4
    for (int step = 0; step < steps; step++)
        path.sum += path.price *= exp(drift + shock * stream.normal());
    return path;
}
NO_MEMORY
#endif

#ifdef PRICE_PATH
// In a team, each thread follows a part of the path, and a scan finds the price at its start.
KERNEL(real, 1, IN(real, volatilities)) {
    Stream stream;
    const Path part = follow(volatilities[ROW], (STEPS + LANE) / TEAM, stream);
    const real sum = TEAM > 1 ? total(exp(before(log(part.price))) * part.sum) : part.sum;
    if (LANE == 0) out[ROW] = 100 * sum / STEPS;
}
#endif

#ifdef ASIAN_OPTION
KERNEL(real, 1, IN(real, volatilities)) {
    Stream stream;
    real payoff = 0;
    EACH(path, PATHS) payoff += max(follow(volatilities[ROW], STEPS, stream).sum / STEPS - 1, R(0));
    payoff = total(payoff);
    if (LANE == 0) out[ROW] = 100 * exp(R(-0.05)) * payoff / PATHS;
}
#endif

#ifdef BOOTSTRAP
// A thread makes a whole resample. The team is a block or more.
MEMORY(real estimates[RESAMPLES])
KERNEL(real, 1, IN(real, samples)) {
    __shared__ real sample[SIZE];
    for (int i = threadIdx.x; i < SIZE; i += BLOCK) sample[i] = samples[ROW * SIZE + i];
    __syncthreads();
    Memory& m = memory();
    Stream stream;
    real mean = 0, variance = 0;
    EACH(i, RESAMPLES) {
        real sum = 0, squares = 0;
#pragma unroll 4
        for (int n = 0; n < SIZE; n++) {
            const real x = sample[__umulhi(stream.word(), SIZE)];
            sum += x, squares += x * x;
        }
        mean += m.estimates[i] = sqrt(SIZE * squares - sum * sum) / sum;
    }
    mean = total(mean) / RESAMPLES;
    EACH(i, RESAMPLES) variance += (m.estimates[i] - mean) * (m.estimates[i] - mean);
    variance = total(variance) / RESAMPLES;
    if (LANE == 0) out[ROW] = sqrt(variance);
}
#endif

#ifdef PARTICLE_FILTER
MEMORY(real x[PARTICLES], moved[PARTICLES], edges[PARTICLES], offset, sum)
KERNEL(real, 1, IN(real, persistences), IN(real, returns)) {
    Memory& m = memory();
    Stream stream;
    const real persistence = persistences[ROW];
    real likelihood = 0;
    EACH(i, PARTICLES) m.x[i] = stream.normal();
    for (int step = 0; step < STEPS; step++) {
        const real square = returns[step] * returns[step];
        sync_team();
        real own = 0;
        EACH_IN_RUN(i, PARTICLES) {
            const real x = m.moved[i] = persistence * m.x[i] + R(0.3) * stream.normal();
            m.edges[i] = own += exp(-(x + square * exp(-x)) / 2);
        }
        const real earlier = before(own);
        EACH_IN_RUN(i, PARTICLES) m.edges[i] += earlier;
        if (LANE == TEAM - 1) m.offset = stream.uniform(), m.sum = earlier + own;
        sync_team();
        const real spacing = m.sum / PARTICLES, offset = m.offset;
        likelihood += log(spacing);
        EACH(i, PARTICLES) {
            const real point = (i + offset) * spacing;
            int low = 0;
            UNROLLED for (int count = PARTICLES; count > 1; count -= count / 2)
                if (m.edges[low + count / 2 - 1] < point) low += count / 2;
            m.x[i] = m.moved[low];
        }
    }
    if (LANE == 0) out[ROW] = likelihood;
}
#endif

#ifdef ISING
// Only the cells of the colour whose turn it is are visited, and only two costs are positive.
MEMORY(signed char spins[SIDE * SIDE])
KERNEL(real, 2, IN(real, temperatures)) {
    signed char* spins = memory().spins;
    Stream stream;
    const real chance4 = exp(-4 / temperatures[ROW]), chance8 = chance4 * chance4;
    EACH(cell, SIDE * SIDE) spins[cell] = 1;
    sync_team();
    for (int turn = 0; turn < 2 * SWEEPS; turn++) {
        EACH(pair, SIDE * SIDE / 2) {
            const int cell = 2 * pair + (2 * pair / SIDE + turn) % 2;
            const int cost = 2 * spins[cell] * neighbours<SIDE>(spins, cell);
            const real draw = stream.uniform();
            if (cost <= 0 || draw < (cost == 4 ? chance4 : chance8)) spins[cell] = -spins[cell];
        }
        sync_team();
    }
    real sums[2] = {};
    EACH(cell, SIDE * SIDE) {
        sums[0] += spins[cell];
        sums[1] += spins[cell] * neighbours<SIDE>(spins, cell);
    }
    reduce<Sum>(sums);
    if (LANE == 0) {
        out[2 * ROW] = abs(sums[0]) / (SIDE * SIDE);
        out[2 * ROW + 1] = -sums[1] / (2 * SIDE * SIDE);
    }
}
#endif
