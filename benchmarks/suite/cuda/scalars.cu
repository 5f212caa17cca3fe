// Programs with a few numbers to a row. Each row has one thread.

#ifdef OPTION
NO_MEMORY
KERNEL(real, 1, IN(real, spots), real strike, real rate, real volatility, real years) {
    const real spot = spots[ROW], spread = volatility * sqrt(years);
    const real d1 = (log(spot / strike) + (rate + volatility * volatility / 2) * years) / spread;
    const auto cdf = [](real x) { return erfc(x * R(-0.7071067811865476)) / 2; };
    out[ROW] = spot * cdf(d1) - strike * exp(-rate * years) * cdf(d1 - spread);
}
#endif

#ifdef LORENZ
struct Vector {
    real x, y, z;
    INLINE Vector plus(real h, Vector k) const { return {x + h * k.x, y + h * k.y, z + h * k.z}; }
};
NO_MEMORY
KERNEL(real, 1, IN(real, rhos)) {
    const real rho = rhos[ROW], dt = 1.0 / STEPS;
    const auto rate = [=](Vector s) {
        return Vector{10 * (s.y - s.x), s.x * (rho - s.z) - s.y, s.x * s.y - R(8.0 / 3) * s.z};
    };
    Vector s = {1, 0, 0};
    for (int step = 0; step < STEPS; step++) {
        const Vector k1 = rate(s), k2 = rate(s.plus(dt / 2, k1));
        const Vector k3 = rate(s.plus(dt / 2, k2)), k4 = rate(s.plus(dt, k3));
        s = s.plus(dt / 6, k1.plus(2, k2).plus(2, k3).plus(1, k4));
    }
    out[ROW] = sqrt(s.x * s.x + s.y * s.y + s.z * s.z);
}
#endif

#ifdef MANDELBROT
NO_MEMORY
KERNEL(int, 1, IN(real2, points)) {
    const real2 c = points[ROW];
    real2 z = {0, 0};
    int n = 0;
    for (; n < LIMIT; n++) {
        z = {z.x * z.x - z.y * z.y + c.x, 2 * z.x * z.y + c.y};
        if (z.x * z.x + z.y * z.y > 4) break;
    }
    out[ROW] = n;
}
#endif

#ifdef KALMAN
// The products leave out the zeros of F and H.
#define FOR(i, n) UNROLLED for (int i = 0; i < n; i++)
NO_MEMORY
KERNEL(real, 1, IN(real2, noises), IN(real2, track)) {
    const real2 noise = noises[ROW];
    real x[4] = {}, P[4][4] = {}, sum = 0;
    FOR(i, 4) P[i][i] = 1;
    for (int step = 0; step < STEPS; step++) {
        FOR(i, 2) x[i] += R(0.1) * x[i + 2];
        FOR(i, 2) FOR(j, 4) P[i][j] += R(0.1) * P[i + 2][j];
        FOR(i, 4) FOR(j, 2) P[i][j] += R(0.1) * P[i][j + 2];
        FOR(i, 4) P[i][i] += noise.x;
        const real r[] = {track[step].x - x[0], track[step].y - x[1]};
        const real a = P[0][0] + noise.y, b = P[0][1], c = P[1][0], d = P[1][1] + noise.y;
        const real det = a * d - b * c, scale = 1 / det;
        const real inverse[2][2] = {{d * scale, -b * scale}, {-c * scale, a * scale}};
        real K[4][2], HP[2][4];
        FOR(i, 4) FOR(j, 2) K[i][j] = P[i][0] * inverse[0][j] + P[i][1] * inverse[1][j];
        FOR(i, 2) FOR(j, 4) HP[i][j] = P[i][j];
        FOR(i, 4) x[i] += K[i][0] * r[0] + K[i][1] * r[1];
        FOR(i, 4) FOR(j, 4) P[i][j] -= K[i][0] * HP[0][j] + K[i][1] * HP[1][j];
        real square = 0;
        FOR(i, 2) square += r[i] * (inverse[i][0] * r[0] + inverse[i][1] * r[1]);
        sum -= (square + log(det)) / 2;
    }
    out[ROW] = sum;
}
#endif
