// Matrices, tables of dynamic programming, and sums over all pairs.

#ifdef EDIT_DISTANCE
// A thread keeps its part of one line in registers. In a warp, each lags the one before.
constexpr int COLUMNS = (LETTERS + TEAM - 1) / TEAM;
NO_MEMORY
KERNEL(int, 1, IN(int, words), IN(int, target)) {
    const int first = LANE * COLUMNS;
    int line[COLUMNS], letters[COLUMNS], corner = first;
    UNROLLED for (int j = 0; j < COLUMNS; j++)
        line[j] = first + j + 1, letters[j] = target[min(first + j, LETTERS - 1)];
    for (int time = 0; time < LETTERS + TEAM - 1; time++) {
        const int i = time - LANE;
        int left = TEAM > 1 ? __shfl_up_sync(ALL, line[COLUMNS - 1], 1) : 0;
        if (LANE == 0) left = i + 1;
        if (i < 0 || i >= LETTERS) continue;
        const int letter = words[ROW * LETTERS + i];
        int diagonal = corner;
        corner = left;
        UNROLLED for (int j = 0; j < COLUMNS; j++) {
            left = min(min(line[j], left) + 1, diagonal + (letter != letters[j]));
            diagonal = line[j], line[j] = left;
        }
    }
    if (LANE == (LETTERS - 1) / COLUMNS) out[ROW] = line[(LETTERS - 1) % COLUMNS];
}
#endif

#ifdef MATRIX_EXPONENTIAL
constexpr int N = STATES, TILE = N % 4 ? 1 : 4, TILES = N / TILE;
typedef real Matrix[N][N + 4];  // The padding avoids bank conflicts.
MEMORY(Matrix scaled, sum, term[2])

// A thread computes a tile of the product in registers, and hands each element to `store`.
template <class Store> INLINE void multiply(const Matrix& a, const Matrix& b, Store store) {
    EACH(tile, TILES * TILES) {
        const int top = tile / TILES, left = tile % TILES * TILE;
        real c[TILE][TILE] = {};
#pragma unroll 16
        for (int k = 0; k < N; k++)
            UNROLLED for (int i = 0; i < TILE; i++)
                UNROLLED for (int j = 0; j < TILE; j++)
                    c[i][j] += a[top + i * TILES][k] * b[k][left + j];
        UNROLLED for (int i = 0; i < TILE; i++)
            UNROLLED for (int j = 0; j < TILE; j++) store(top + i * TILES, left + j, c[i][j]);
    }
    sync_team();
}

KERNEL(real, N, IN(real, times), IN(real, rates)) {
    Memory& m = memory();
    EACH(cell, N * N) {
        const int i = cell / N, j = cell % N;
        m.scaled[i][j] = rates[cell] * times[ROW] / 16;
        m.term[0][i][j] = m.sum[i][j] = i == j;
    }
    sync_team();
    for (int k = 1; k < 7; k++)
        multiply(m.term[1 - k % 2], m.scaled, [&, scale = R(1) / k](int i, int j, real x) {
            m.sum[i][j] += m.term[k % 2][i][j] = x * scale;
        });
    for (int twice = 0; twice < 2; twice++) {
        multiply(m.sum, m.sum, [&](int i, int j, real x) { m.scaled[i][j] = x; });
        multiply(m.scaled, m.scaled, [&](int i, int j, real x) { m.sum[i][j] = x; });
    }
    EACH(j, N) out[ROW * N + j] = m.sum[0][j];
}
#endif

#ifdef GAUSSIAN_PROCESS
// Crout's order, on a packed triangle. Its extra last line starts as y, and so ends as z. The
// diagonal keeps its squares. A GROUP of threads shares each dot product.
constexpr int N = POINTS, GROUP = TEAM >= 4 * N ? 4 : 1;
MEMORY(real triangle[(N + 1) * (N + 2) / 2])
KERNEL(real, 1, IN(real2, scales), IN(real, x), IN(real, y)) {
    const auto L = [](int i) { return memory().triangle + i * (i + 1) / 2; };
    const real sharpness = 1 / scales[ROW].x, noise = scales[ROW].y;
    for (int j = 0; j < N; j++) {
        for (int first = j; first <= N; first += TEAM / GROUP) {
            const int i = first + LANE / GROUP;
            real dot = 0;
            if (i <= N)
#pragma unroll 8
                for (int k = LANE % GROUP; k < j; k += GROUP) dot += L(i)[k] * L(j)[k];
            dot = over_lanes<Sum, GROUP>(dot);
            if (i > N || LANE % GROUP) continue;
            const real distance = (x[min(i, N - 1)] - x[j]) * sharpness;
            L(i)[j] = (i == N ? y[j] : exp(-distance * distance / 2) + noise * (i == j)) - dot;
        }
        sync_team();
        const real scale = rsqrt(L(j)[j]);
        EACH(below, N - j) L(j + 1 + below)[j] *= scale;
        sync_team();
    }
    real sum = 0;
    EACH(j, N) sum += L(N)[j] * L(N)[j] + log(L(j)[j]);
    sum = total(sum);
    if (LANE == 0) out[ROW] = -sum / 2;
}
#endif

#ifdef INPUT_OUTPUT
// Gaussian elimination with partial pivoting. A thread keeps to one line of the augmented matrix.
constexpr int N = SECTORS, PARTS = TEAM > N ? TEAM / N : 1;
MEMORY(real a[N][N + 1])
KERNEL(real, N, IN(real, scales), IN(real, coefficients), IN(real, demand)) {
    auto& a = memory().a;
    EACH(cell, N * N)
        a[cell / N][cell % N] = (cell / N == cell % N) - scales[ROW] * coefficients[cell];
    EACH(i, N) a[i][N] = demand[i];
    sync_team();
    for (int k = 0; k < N; k++) {
        real largest = -1;
        int pivot = k;
        for (int i = k + LANE % 32; i < N; i += 32)
            if (abs(a[i][k]) > largest) largest = abs(a[i][k]), pivot = i;
        const unsigned best = __ballot_sync(ALL, largest == over_lanes<Max>(largest));
        pivot = __shfl_sync(ALL, pivot, __ffs(best) - 1);
        if (pivot != k) {
            sync_team();
            EACH(j, N + 1) {
                const real kept = a[k][j];
                a[k][j] = a[pivot][j], a[pivot][j] = kept;
            }
            sync_team();
        }
        EACH(item, N * PARTS) if (const int i = item % N; i > k) {
            const real factor = a[i][k] / a[k][k];
#pragma unroll 4
            for (int j = k + 1 + item / N; j <= N; j += PARTS) a[i][j] -= factor * a[k][j];
        }
        sync_team();
    }
    for (int k = N - 1; k >= 0; k--) {
        const real x = a[k][N] / a[k][k];
        EACH(i, k) a[i][N] -= x * a[i][k];
        if (LANE == 0) out[ROW * N + k] = x;
        sync_team();
    }
}
#endif

#ifdef GRAVITY
// A GROUP of threads shares each star, whose mass is kept beside its position.
constexpr int GROUP = TEAM >= 32 * STARS ? 32 : TEAM >= 8 * STARS ? 8 : 1;
MEMORY(real4 stars[2][STARS], velocities[STARS])
KERNEL(real, 1, IN(real, softenings), IN(real, start), IN(real, masses)) {
    Memory& m = memory();
    const real softening = softenings[ROW] * softenings[ROW], dt = 0.01;
    EACH(i, STARS) {
        m.stars[0][i] = {start[3 * i], start[3 * i + 1], start[3 * i + 2], masses[i]};
        m.velocities[i] = {};
    }
    sync_team();
    for (int step = 0; step < STEPS; step++) {
        const real4* stars = m.stars[step % 2];
        for (int first = 0; first < STARS; first += TEAM / GROUP) {
            const int i = first + LANE / GROUP;
            const real4 own = stars[min(i, STARS - 1)];
            real x = 0, y = 0, z = 0;
#pragma unroll 8
            for (int j = LANE % GROUP; j < STARS; j += GROUP) {
                const real4 other = stars[j];
                const real dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
                const real inverse = rsqrt(softening + dx * dx + dy * dy + dz * dz);
                const real pull = other.w * inverse * inverse * inverse;
                x += pull * dx, y += pull * dy, z += pull * dz;
            }
            x = over_lanes<Sum, GROUP>(x), y = over_lanes<Sum, GROUP>(y);
            z = over_lanes<Sum, GROUP>(z);
            if (i >= STARS || LANE % GROUP) continue;
            real4& v = m.velocities[i];
            v = {v.x + dt * x, v.y + dt * y, v.z + dt * z};
            real4& next = m.stars[1 - step % 2][i];
            next = {own.x + dt * v.x, own.y + dt * v.y, own.z + dt * v.z, own.w};
        }
        sync_team();
    }
    real energy = 0;
    EACH(i, STARS) {
        const real4 v = m.velocities[i];
        energy += masses[i] * (v.x * v.x + v.y * v.y + v.z * v.z);
    }
    energy = total(energy);
    if (LANE == 0) out[ROW] = energy / 2;
}
#endif

#ifdef LENNARD_JONES
// A large team divides each atom's partners into PARTS.
constexpr int N = SIDE * SIDE * SIDE, PARTS = TEAM > N ? TEAM / N : 1;
MEMORY(real4 atoms[N])
KERNEL(real, 1, IN(real, rows)) {
    real4* atoms = memory().atoms;
    const real* given = rows + ROW * N * 3;
    EACH(i, N) atoms[i] = {given[3 * i], given[3 * i + 1], given[3 * i + 2]};
    sync_team();
    real energy = 0;
    EACH(item, N * PARTS) {
        const int i = item % N;
        const real4 own = atoms[i];
#pragma unroll 4
        for (int j = item / N; j < i; j += PARTS) {
            const real4 other = atoms[j];
            const real dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z;
            const real square = dx * dx + dy * dy + dz * dz, sixth = 1 / (square * square * square);
            energy += sixth * sixth - sixth;
        }
    }
    energy = total(energy);
    if (LANE == 0) out[ROW] = 4 * energy;
}
#endif
