// Fields. Two copies of each take turns, so that a step needs one barrier.

// A thread's items, in a loop that unrolls. `k` counts them, and can index its registers.
#define SHARE(n) (((n) + TEAM - 1) / TEAM)
#define OWN(k, i, n) \
    UNROLLED for (int k = 0, i = LANE; k < SHARE(n); k++, i += TEAM) if ((n) % TEAM == 0 || i < (n))

#ifdef HEAT
MEMORY(real u[2][CELLS])
KERNEL(real, 2, IN(real, diffusivities), IN(real, start)) {
    Memory& m = memory();
    const real diffusivity = diffusivities[ROW];
    real own[SHARE(CELLS)], peak = -HUGE_REAL, sum = 0;
    OWN(k, i, CELLS) own[k] = start[i];
#pragma unroll 2
    for (int step = 0; step < STEPS; step++) {
        real* u = m.u[step % 2];
        OWN(k, i, CELLS) u[i] = own[k];
        sync_team();
        OWN(k, i, CELLS)
            if (i > 0 && i < CELLS - 1) own[k] += diffusivity * (u[i + 1] - 2 * own[k] + u[i - 1]);
    }
    OWN(k, i, CELLS) peak = max(peak, own[k]), sum += own[k];
    peak = total<Max>(peak), sum = total(sum);
    if (LANE == 0) out[2 * ROW] = peak, out[2 * ROW + 1] = sum / CELLS;
}
#endif

#ifdef WAVE
MEMORY(real u[2][CELLS])
KERNEL(real, CELLS, IN(real, courants), IN(real, start)) {
    Memory& m = memory();
    const real square = courants[ROW] * courants[ROW];
    real old[SHARE(CELLS)], own[SHARE(CELLS)];
    OWN(k, i, CELLS) old[k] = own[k] = start[i];
#pragma unroll 2
    for (int step = 0; step < STEPS; step++) {
        real* u = m.u[step % 2];
        OWN(k, i, CELLS) u[i] = own[k];
        sync_team();
        OWN(k, i, CELLS) if (i > 0 && i < CELLS - 1) {
            const real next = 2 * own[k] - old[k] + square * (u[i + 1] - 2 * own[k] + u[i - 1]);
            old[k] = own[k], own[k] = next;
        }
    }
    OWN(k, i, CELLS) out[ROW * CELLS + i] = own[k];
}
#endif

#ifdef REACTION
constexpr int N = SIDE * SIDE;
MEMORY(real u[2][N], v[2][N])
KERNEL(real, 2, IN(real2, rates), IN(real, start)) {
    Memory& m = memory();
    const real feed = rates[ROW].x, kill = rates[ROW].y;
    real u[SHARE(N)], v[SHARE(N)], mean = 0, variance = 0;
    OWN(k, i, N) u[k] = 1 - 2 * start[i], v[k] = start[i];
#pragma unroll 2
    for (int step = 0; step < STEPS; step++) {
        real *all_u = m.u[step % 2], *all_v = m.v[step % 2];
        OWN(k, i, N) all_u[i] = u[k], all_v[i] = v[k];
        sync_team();
        OWN(k, i, N) {
            const real growth = u[k] * v[k] * v[k], loss = (feed + kill) * v[k];
            u[k] += R(0.16) * (neighbours<SIDE>(all_u, i) - 4 * u[k]) - growth + feed * (1 - u[k]);
            v[k] += R(0.08) * (neighbours<SIDE>(all_v, i) - 4 * v[k]) + growth - loss;
        }
    }
    OWN(k, i, N) mean += v[k];
    mean = total(mean) / N;
    OWN(k, i, N) variance += (v[k] - mean) * (v[k] - mean);
    variance = total(variance) / N;
    if (LANE == 0) out[2 * ROW] = mean, out[2 * ROW + 1] = sqrt(variance);
}
#endif

#ifdef PLATE
constexpr int N = SIDE * SIDE;
MEMORY(real u[2][N])
KERNEL(real, SIDE, IN(real, edges), IN(real, source)) {
    Memory& m = memory();
    real heating[SHARE(N)], next[SHARE(N)];
    OWN(k, i, N) m.u[0][i] = m.u[1][i] = i < SIDE ? edges[ROW] : 0, heating[k] = source[i];
    sync_team();
    const auto inside = [](unsigned i) {
        return i / SIDE - 1 < SIDE - 2 && i % SIDE - 1 < SIDE - 2;
    };
#pragma unroll 2
    for (int step = 0; step < STEPS; step++) {
        const real* u = m.u[step % 2];
        OWN(k, i, N) if (inside(i))
            next[k] = (u[i + SIDE] + u[i - SIDE] + u[i + 1] + u[i - 1] + heating[k]) / 4;
        OWN(k, i, N) if (inside(i)) m.u[1 - step % 2][i] = next[k];
        sync_team();
    }
    EACH(column, SIDE) {
        real sum = 0;
#pragma unroll 32
        for (int line = 0; line < SIDE; line++) sum += m.u[STEPS % 2][line * SIDE + column];
        out[ROW * SIDE + column] = sum / SIDE;
    }
}
#endif

#ifdef CONJUGATE_GRADIENTS
constexpr int N = SIDE * SIDE;
MEMORY(real p[N])
KERNEL(real, 1, IN(real, screenings), IN(real, charge)) {
    Memory& m = memory();
    const real diagonal = 4 + screenings[ROW];
    real x[SHARE(N)], r[SHARE(N)], p[SHARE(N)], product[SHARE(N)], norm = 0, energy = 0;
    OWN(k, i, N) x[k] = 0, r[k] = p[k] = charge[i], norm += r[k] * r[k];
    norm = total(norm);
    for (int step = 0; step < STEPS; step++) {
        if (TEAM == 32) sync_team();  // A larger team has met in `total`.
        OWN(k, i, N) m.p[i] = p[k];
        sync_team();
        real curvature = 0, next = 0;
        OWN(k, i, N) curvature += p[k] * (product[k] = diagonal * p[k] - neighbours<SIDE>(m.p, i));
        const real alpha = norm / total(curvature);
        OWN(k, i, N) x[k] += alpha * p[k], r[k] -= alpha * product[k], next += r[k] * r[k];
        next = total(next);
        const real beta = next / norm;
        OWN(k, i, N) p[k] = r[k] + beta * p[k];
        norm = next;
    }
    OWN(k, i, N) energy += x[k] * charge[i];
    energy = total(energy);
    if (LANE == 0) out[ROW] = energy / 2;
}
#endif

#ifdef BINOMIAL_TREE
constexpr int N = STEPS + 1;
MEMORY(real values[2][N])
KERNEL(real, 1, IN(real, strikes)) {
    Memory& m = memory();
    const double jump = 0.3 / sqrt(double(STEPS)), growth = exp(0.05 / STEPS);
    const double chance = (growth - exp(-jump)) / (exp(jump) - exp(-jump));
    const real strike = strikes[ROW], up = exp(jump);
    const real high = chance / growth, low = (1 - chance) / growth;
    real price[SHARE(N)], value[SHARE(N)];
    OWN(k, i, N) price[k] = 100 * exp(R(jump) * (2 * i - STEPS));
    OWN(k, i, N) value[k] = max(strike - price[k], R(0));
#pragma unroll 2
    for (int step = 0; step < STEPS; step++) {
        real* values = m.values[step % 2];
        OWN(k, i, N) if (i <= STEPS - step) values[i] = value[k];
        sync_team();
        OWN(k, i, N) if (i < STEPS - step) {
            price[k] *= up;
            value[k] = max(high * values[i + 1] + low * value[k], strike - price[k]);
        }
    }
    if (LANE == 0) out[ROW] = value[0];
}
#endif
