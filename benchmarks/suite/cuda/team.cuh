// What the kernels share: a team of threads for each row, its memory, and random numbers.
//
// The host defines the program's name and sizes, REAL, and the launch. A TEAM is one thread, a
// warp, a block of BLOCK threads, or BLOCKS blocks. The host launches no more blocks for a row than
// the GPU has multiprocessors, so they can all run at once and wait for each other.

typedef REAL real;
constexpr bool DOUBLE = sizeof(real) == 8;
constexpr int BLOCKS = TEAM > BLOCK ? TEAM / BLOCK : 1;
constexpr int ROWS_IN_BLOCK = TEAM < BLOCK ? BLOCK / TEAM : 1;
constexpr unsigned ALL = 0xffffffff;

#define R(x) real(x)
#define INLINE __device__ __forceinline__
#define UNROLLED _Pragma("unroll")
#define THREAD (blockIdx.x * BLOCK + threadIdx.x)
#define ROW int(THREAD / TEAM)
#define LANE int(THREAD % TEAM)
#define IN(type, name) const type* __restrict__ name

// The team shares a loop, either by turns or in runs. An odd length of run avoids bank conflicts.
#define EACH(i, n) for (int i = LANE; i < (n); i += TEAM)
#define RUN(n) (((n) + TEAM - 1) / TEAM | 1)
#define EACH_IN_RUN(i, n) for (int i = LANE * RUN(n); i < min((LANE + 1) * RUN(n), n); i++)

// A row gives `width` numbers of a type. The host reads `result` to learn which.
#define KERNEL(type, width, ...)                                              \
    extern "C" { __device__ int result[2] = {width, type(0.5) == 0}; }        \
    extern "C" __global__ void __launch_bounds__(BLOCK) program(type* __restrict__ out, __VA_ARGS__)

// A row's arrays, which are in shared memory if they fit. The host reads `shared_bytes`.
extern __shared__ __align__(32) char shared[];
#define MEMORY(...)                                                                       \
    struct alignas(32) Memory { __VA_ARGS__; };                                           \
    constexpr bool NEAR = BLOCKS == 1 && sizeof(Memory) * ROWS_IN_BLOCK <= SHARED_LIMIT;  \
    extern "C" { __device__ int shared_bytes = NEAR * sizeof(Memory) * ROWS_IN_BLOCK; }   \
    __device__ Memory far[NEAR ? 1 : ROWS];                                               \
    INLINE Memory& memory() { return NEAR ? ((Memory*)shared)[threadIdx.x / TEAM] : far[ROW]; }
#define NO_MEMORY extern "C" { __device__ int shared_bytes = 0; }

struct alignas(2 * sizeof(real)) real2 { real x, y; };
struct alignas(16) real4 { real x, y, z, w; };
constexpr real HUGE_REAL = 1e30;

__device__ unsigned arrivals[BLOCKS > 1 ? ROWS : 1][32];  // Each row's has a cache line to itself.

// One thread of each block waits here for the row's other blocks.
INLINE void meet() {
    __threadfence();
    const unsigned goal = (atomicAdd(arrivals[ROW], 1) / BLOCKS + 1) * BLOCKS;
    for (int polls = 0; int(*(volatile unsigned*)arrivals[ROW] - goal) < 0; polls++)
        if (polls == 1 << 24) __trap();  // A GPU that cannot hold the blocks must not hang.
    __threadfence();
}

INLINE void sync_team() {
    if (TEAM == 32) __syncwarp();
    if (TEAM > 32) __syncthreads();
    if (BLOCKS > 1) {
        if (threadIdx.x == 0) meet();
        __syncthreads();
    }
}

struct Sum {
    static constexpr real NOTHING = 0;
    static INLINE real of(real a, real b) { return a + b; }
};
struct Max {
    static constexpr real NOTHING = -HUGE_REAL;
    static INLINE real of(real a, real b) { return max(a, b); }
};

template <class Op, int WIDTH = 32> INLINE real over_lanes(real x) {
    UNROLLED for (int step = WIDTH / 2; step; step /= 2)
        x = Op::of(x, __shfl_xor_sync(ALL, x, step));
    return x;
}

// The first warp of each block offers N numbers, and gets the totals of the first `count` blocks.
// Two sets of slots take turns, so that a quick block cannot overwrite what a slow one is reading.
constexpr int MOST_TOTALS = 24;
__device__ real offers[BLOCKS > 1 ? ROWS : 1][2][MOST_TOTALS][BLOCKS];
template <class Op, int N> INLINE void over_blocks(real (&x)[N], int count) {
    const int turn = __shfl_sync(ALL, *(volatile unsigned*)arrivals[ROW], 0) / BLOCKS % 2;
    if (threadIdx.x == 0) {
        UNROLLED for (int n = 0; n < N; n++) offers[ROW][turn][n][blockIdx.x % BLOCKS] = x[n];
        meet();
    }
    __syncwarp();
    UNROLLED for (int n = 0; n < N; n++) {
        x[n] = Op::NOTHING;
        for (int b = threadIdx.x; b < count; b += 32) x[n] = Op::of(x[n], offers[ROW][turn][n][b]);
    }
    UNROLLED for (int n = 0; n < N; n++) x[n] = over_lanes<Op>(x[n]);
}

// Every thread gets the team's totals.
template <class Op, int N> INLINE void reduce(real (&x)[N]) {
    UNROLLED for (int n = 0; n < N; n++) x[n] = over_lanes<Op, (TEAM < 32 ? TEAM : 32)>(x[n]);
    if (TEAM <= 32) return;
    __shared__ real warps[N][32], totals[N];
    if (threadIdx.x % 32 == 0)
        UNROLLED for (int n = 0; n < N; n++) warps[n][threadIdx.x / 32] = x[n];
    __syncthreads();
    if (threadIdx.x < 32) {
        UNROLLED for (int n = 0; n < N; n++)
            x[n] = over_lanes<Op>(threadIdx.x < BLOCK / 32 ? warps[n][threadIdx.x] : Op::NOTHING);
        if (BLOCKS > 1) over_blocks<Op>(x, BLOCKS);
        if (threadIdx.x == 0) UNROLLED for (int n = 0; n < N; n++) totals[n] = x[n];
    }
    __syncthreads();
    UNROLLED for (int n = 0; n < N; n++) x[n] = totals[n];
}

template <class Op = Sum> INLINE real total(real x) {
    real all[] = {x};
    reduce<Op>(all);
    return all[0];
}

// The total over the threads before this one, in a team of a warp or more.
template <class Op = Sum> INLINE real before(real x) {
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    UNROLLED for (int step = 1; step < 32; step *= 2) {
        const real other = __shfl_up_sync(ALL, x, step);
        if (lane >= step) x = Op::of(x, other);
    }
    real found = __shfl_up_sync(ALL, x, 1);
    if (lane == 0) found = Op::NOTHING;
    if (TEAM == 32) return found;
    __shared__ real warps[32], blocks;
    if (lane == 31) warps[warp] = x;
    __syncthreads();
    found = Op::of(found, over_lanes<Op>(lane < warp ? warps[lane] : Op::NOTHING));
    if (BLOCKS > 1 && warp == 0) {
        real own[] = {over_lanes<Op>(lane < BLOCK / 32 ? warps[lane] : Op::NOTHING)};
        over_blocks<Op>(own, blockIdx.x % BLOCKS);
        if (lane == 0) blocks = own[0];
    }
    __syncthreads();
    return BLOCKS > 1 ? Op::of(found, blocks) : found;
}

// The sum of a cell's four neighbours, on a square grid that wraps around.
template <unsigned N, class T> INLINE auto neighbours(const T* z, unsigned cell) {
    const unsigned line = cell - cell % N;
    return z[(cell + N * N - N) % (N * N)] + z[(cell + N) % (N * N)] +
           z[line + (cell + N - 1) % N] + z[line + (cell + 1) % N];
}

// A thread's own stream of Philox4x32-10. It wastes no word, nor half of Box and Muller's pair.
struct Stream {
    uint4 words;
    unsigned counter = 0, left = 0;
    real spare;
    bool has_spare = false;

    INLINE unsigned word() {
        if (left == 0) {
            words = {counter++, THREAD, 0, 0}, left = 4;
            UNROLLED for (unsigned round = 0; round < 10; round++) {
                const unsigned long long p = 0xd2511f53ull * words.x, q = 0xcd9e8d57ull * words.z;
                words = {unsigned(q >> 32) ^ words.y ^ (round * 0x9e3779b9u), unsigned(q),
                         unsigned(p >> 32) ^ words.w ^ (round * 0xbb67ae85u), unsigned(p)};
            }
        }
        const unsigned first = words.x;
        words = {words.y, words.z, words.w, 0}, left--;
        return first;
    }

    INLINE real uniform() {
        const real high = (word() >> 8) * R(0x1p-24);
        return DOUBLE ? high + (word() >> 3) * R(0x1p-53) : high;
    }

    INLINE real exponential() { return -log(1 - uniform()); }

    INLINE real normal() {
        has_spare = !has_spare;
        if (!has_spare) return spare;
        const real radius = sqrt(2 * exponential());
        real sine, cosine;
        sincospi(2 * uniform(), &sine, &cosine);
        spare = radius * sine;
        return radius * cosine;
    }
};
