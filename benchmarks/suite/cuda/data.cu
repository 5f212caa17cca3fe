// Tables of data, sorting, and series of prices.

#ifdef LIKELIHOOD
NO_MEMORY
KERNEL(real, 1, IN(real4, betas), IN(real4, features), IN(real, outcomes)) {
    const real4 beta = betas[ROW];
    real sum = 0;
#pragma unroll 4
    EACH(i, RECORDS) {
        const real4 x = features[i];
        const real z = beta.x * x.x + beta.y * x.y + beta.z * x.z + beta.w * x.w;
        sum += outcomes[i] * z - log1p(exp(z));
    }
    sum = total(sum);
    if (LANE == 0) out[ROW] = sum;
}
#endif

#ifdef K_MEANS
constexpr int K = 8;
#define CLUSTERS UNROLLED for (int k = 0; k < K; k++)
INLINE real apart(real2 a, real2 b) {
    return (a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y);
}
INLINE int nearest(real2 point, const real2 (&centres)[K]) {
    real least = HUGE_REAL;
    int label = 0;
    CLUSTERS if (const real square = apart(point, centres[k]); square < least)
        least = square, label = k;
    return label;
}
NO_MEMORY
KERNEL(real, 1, IN(real2, starts), IN(real2, points)) {
    real2 centres[K], previous[K];
    CLUSTERS centres[k] = starts[ROW * K + k];
    for (int step = 0; step < STEPS; step++) {
        real sums[3 * K] = {};
        EACH(i, COUNT) {
            const real2 point = points[i];
            const int label = nearest(point, centres);
            CLUSTERS if (label == k)
                sums[k] += 1, sums[K + k] += point.x, sums[2 * K + k] += point.y;
        }
        reduce<Sum>(sums);
        CLUSTERS {
            previous[k] = centres[k];
            if (sums[k] > 0) centres[k] = {sums[K + k] / sums[k], sums[2 * K + k] / sums[k]};
        }
    }
    real sum = 0;
    EACH(i, COUNT) {
        const int label = nearest(points[i], previous);
        CLUSTERS if (label == k) sum += apart(points[i], centres[k]);
    }
    sum = total(sum);
    if (LANE == 0) out[ROW] = sum;
}
#endif

#ifdef HISTOGRAM
// Each block counts in shared memory. The team is a block or more.
constexpr int BINS = 64;
MEMORY(int counts[BLOCKS][BINS])
KERNEL(real, 1, IN(real, angles), IN(real, x), IN(real, y)) {
    __shared__ int own[BINS];
    const real cosine = cos(angles[ROW]), sine = sin(angles[ROW]);
    if (threadIdx.x < BINS) own[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    EACH(i, POINTS) {
        const real seen = x[i] * cosine + y[i] * sine;
        if (abs(seen) <= 4) atomicAdd(own + min(int((seen + 4) * 8), BINS - 1), 1);
    }
    __syncthreads();
    if (threadIdx.x < BINS) memory().counts[blockIdx.x % BLOCKS][threadIdx.x] = own[threadIdx.x];
    sync_team();
    if (LANE >= 32) return;
    real count = 0, weighted = 0;
    for (int bin = LANE; bin < BINS; bin += 32) {
        int n = 0;
        for (int block = 0; block < BLOCKS; block++) n += memory().counts[block][bin];
        if (n) count += n, weighted += n * log(R(n));
    }
    count = over_lanes<Sum>(count), weighted = over_lanes<Sum>(weighted);
    if (LANE == 0) out[ROW] = log(count) - weighted / count;
}
#endif

#if defined GINI || defined QUARTILES
__device__ constexpr int padded(int n) { return n > 1 ? 2 * padded((n + 1) / 2) : 1; }

// One pass of a bitonic sort, over `count` items that start at `first` among all.
INLINE void exchange(real* items, int count, int first, int size, int stride, int lane, int lanes) {
    for (int pair = lane; pair < count / 2; pair += lanes) {
        const int i = 2 * pair - (pair & (stride - 1));
        const real a = items[i], b = items[i + stride];
        if ((a > b) == !((first + i) & size)) items[i] = b, items[i + stride] = a;
    }
}

// If the items are not in shared memory, all passes with short strides are made on tiles that are.
template <int N, bool IN_SHARED> INLINE void sort(real* items) {
    constexpr int TILE = IN_SHARED ? 1 : N < 4096 ? N : 4096;
    __shared__ real tile[TILE];
    sync_team();
    for (int size = IN_SHARED ? 2 : TILE; size <= N; size *= 2) {
        for (int stride = size / 2; stride >= TILE; stride /= 2) {
            exchange(items, N, 0, size, stride, LANE, TEAM);
            sync_team();
        }
        if (IN_SHARED) continue;
        for (int first = blockIdx.x % BLOCKS * TILE; first < N; first += BLOCKS * TILE) {
            for (int i = threadIdx.x; i < TILE; i += BLOCK) tile[i] = items[first + i];
            __syncthreads();
            for (int part = size == TILE ? 2 : size; part <= size; part *= 2)
                for (int stride = min(part, TILE) / 2; stride; stride /= 2) {
                    exchange(tile, TILE, first, part, stride, threadIdx.x, BLOCK);
                    __syncthreads();
                }
            for (int i = threadIdx.x; i < TILE; i += BLOCK) items[first + i] = tile[i];
        }
        sync_team();
    }
}
#endif

#ifdef GINI
constexpr int N = HOUSEHOLDS, PADDED = padded(N);
MEMORY(real items[PADDED])
KERNEL(real, 1, IN(real, weights), IN(real, incomes)) {
    real* items = memory().items;
    const real a = weights[3 * ROW], b = weights[3 * ROW + 1], c = weights[3 * ROW + 2];
    const auto income = [=](const real* x) { return a * x[0] + b * x[1] + c * x[2]; };
    EACH(i, PADDED) items[i] = i < N ? income(incomes + 3 * i) : HUGE_REAL;
    sort<PADDED, NEAR>(items);
    real sums[2] = {};
    EACH(i, N) sums[0] += (i + 1) * items[i], sums[1] += items[i];
    reduce<Sum>(sums);
    if (LANE == 0) out[ROW] = 2 * sums[0] / (N * sums[1]) - R(N + 1) / N;
}
#endif

#ifdef QUARTILES
constexpr int PADDED = padded(SIZE);
MEMORY(real items[PADDED])
KERNEL(real, 2, IN(real, samples)) {
    real* items = memory().items;
    EACH(i, PADDED) items[i] = i < SIZE ? samples[ROW * SIZE + i] : HUGE_REAL;
    sort<PADDED, NEAR>(items);
    const auto quartile = [=](int which) {
        const int i = which * (SIZE - 1) / 4;
        return items[i] + (items[i + 1] - items[i]) * (which * (SIZE - 1) % 4) / 4;
    };
    if (LANE == 0) out[2 * ROW] = quartile(2), out[2 * ROW + 1] = quartile(3) - quartile(1);
}
#endif

#ifdef MOVING_AVERAGES
MEMORY(real logs[DAYS], sums[DAYS])
KERNEL(real, 2, IN(int, windows), IN(real, prices)) {
    Memory& m = memory();
    const int fast = windows[2 * ROW], slow = windows[2 * ROW + 1];
    EACH(day, DAYS) m.logs[day] = log(prices[day]);
    sync_team();
    real sum = 0;
    EACH_IN_RUN(day, DAYS) sum += m.logs[day];
    sum = before(sum);
    EACH_IN_RUN(day, DAYS) m.sums[day] = sum += m.logs[day];
    sync_team();
    // Each thread follows the equity through its own days, from zero. Two scans then join them.
    real equity = 0, peak = -HUGE_REAL, trough = HUGE_REAL, drawdown = 0;
    EACH_IN_RUN(day, DAYS - 1) if (day >= slow) {
        const real now = m.sums[day];
        if ((now - m.sums[day - fast]) * slow > (now - m.sums[day - slow]) * fast)
            equity += m.logs[day + 1] - m.logs[day];
        peak = max(peak, equity), trough = min(trough, equity);
        drawdown = max(drawdown, peak - equity);
    }
    const real start = before(equity);
    drawdown = total<Max>(max(drawdown, before<Max>(start + peak) - (start + trough)));
    if (LANE == TEAM - 1) out[2 * ROW] = start + equity, out[2 * ROW + 1] = drawdown;
}
#endif

#ifdef BOLLINGER
// Each thread slides the window through its own days. Prices are taken relative to its first.
NO_MEMORY
KERNEL(real, 1, IN(int, windows), IN(real, close)) {
    constexpr int N = DAYS - 1;
    const int window = windows[ROW];
    const int first = max(LANE * RUN(N), window - 1), end = min((LANE + 1) * RUN(N), N);
    real gains[2] = {};
    if (first < end) {
        const real origin = close[first], share = R(1) / window;
        real sum = 0, squares = 0;
        for (int day = first - window + 1; day < first; day++)
            sum += close[day] - origin, squares += (close[day] - origin) * (close[day] - origin);
        for (int day = first; day < end; day++) {
            const real newest = close[day] - origin, oldest = close[day - window + 1] - origin;
            sum += newest, squares += newest * newest;
            const real variance = (squares - sum * sum * share) / (window - 1);
            const real score = (newest - sum * share) * rsqrt(variance);
            const real gain = min(max(-score, R(-1)), R(1)) * (close[day + 1] / close[day] - 1);
            gains[0] += gain, gains[1] += gain * gain;
            sum -= oldest, squares -= oldest * oldest;
        }
    }
    reduce<Sum>(gains);
    const real mean = gains[0] / N;
    if (LANE == 0) out[ROW] = mean * sqrt(252 * R(N - 1) / (gains[1] - N * mean * mean));
}
#endif
