// The physics of wgfuse.workloads.tracks, by hand. tracks_cuda.py puts the constants ahead of this.
//
// It uses what a CUDA programmer would, and WGSL cannot: a warp votes on when to stop its elastic
// collisions, a thread takes a new row when it ends one, and tallies are atomic floats.

struct Random {  // xoshiro128+.
    unsigned a, b, c, d;

    __device__ void seed(unsigned long long x) {  // By SplitMix64.
        unsigned long long words[2];
        for (int i = 0; i < 2; i++) {
            unsigned long long z = (2 * x + i + 1) * 0x9e3779b97f4a7c15ull;
            z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
            z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
            words[i] = z ^ (z >> 31);
        }
        a = words[0], b = words[0] >> 32, c = words[1], d = words[1] >> 32;
    }

    __device__ float unit() {
        unsigned word = a + d, shifted = b << 9;
        c ^= a, d ^= b, b ^= c, a ^= d, c ^= shifted, d = __funnelshift_l(d, d, 11);
        return (word >> 8) * 0x1p-24f;
    }

    __device__ float azimuth() { return 6.2831853f * (unit() - 0.5f); }
};

struct Electron {
    float3 at, along;
    float energy;
    bool primary;
};

__device__ float3 turned(float3 d, float cosine, float angle) {
    float sine = sqrtf(fmaxf(1 - cosine * cosine, 0)), pole = copysignf(1, d.z);
    float x = sine * cosf(angle), y = sine * sinf(angle), z = -pole * cosine, n = d.z + pole;
    float k = (d.x * x + d.y * y + n * z) / fabsf(n);
    return make_float3(x - d.x * k, y - d.y * k, z - n * k);
}

__device__ float recoil(float energy, float share) {
    return sqrtf(share * (energy + 2 * MASS) / (energy * (share + 2 * MASS)));
}

__device__ float ejected_energy(float energy, float binding, Random &rng) {
    float t = energy / binding, ln = logf(t), close = 1 - 1 / t, distant = 1 - 1 / (t * t);
    while (true) {
        bool near = rng.unit() * (close + ln * distant / 2) < close;
        float r = rng.unit(), x = near ? 1 / (1 - close * r) : rsqrtf(1 - distant * r), y = t + 1 - x;
        if (rng.unit() * x * y * ((1 + ln / x) / (x * x) + (1 + ln / y) / (y * y)) >= 1)
            return binding * fmaxf(fminf(x, y) - 1, 0);
    }
}

// A site as one integer, with its strand in the lowest bit and its pair above. Or -1.
__device__ long long site_at(float x, float y, float z) {
    float row = rintf(y / SPACING), column = rintf(z / SPACING);
    y -= SPACING * row, z -= SPACING * column;
    if (y * y + z * z > (RADIUS + REACH) * (RADIUS + REACH)) return -1;
    for (int first = floorf(x / RISE), pair = first; pair < first + 2; pair++) {
        float s, c;
        sincospif(2 * fmodf(pair, PAIRS_A_TURN) / PAIRS_A_TURN, &s, &c);
        float outward = y * c + z * s, sideways = z * c - y * s;
        float ahead = x - RISE * pair, off = fabsf(outward) - RADIUS;
        if (ahead * ahead + off * off + sideways * sideways <= REACH * REACH) {
            long long helix = ((int)row + 512) * 1024 + (int)column + 512;
            return ((helix << 24) + pair + (1 << 23)) * 2 + (outward < 0);
        }
    }
    return -1;
}

__device__ __noinline__ int2 breaks(long long *sites, const float *energies, int hits, Random rng) {
    int broken = 0, doubles = 0;
    for (int i = 0; i < hits; i++) {
        if (energies[i] <= NEVER + (ALWAYS - NEVER) * rng.unit()) continue;
        long long site = sites[i];
        int at = broken++;
        for (; at > 0 && sites[at - 1] > site; at--) sites[at] = sites[at - 1];
        sites[at] = site;
    }
    for (int last = broken - 1; last > 0; last--) {
        for (int i = last - 1; i >= 0 && sites[last] >= 0; i--) {
            if (sites[i] >= 0 && sites[last] / 2 - sites[i] / 2 <= NEAR && (sites[last] ^ sites[i]) & 1)
                sites[i] = sites[last] = -1, doubles++;
        }
    }
    return make_int2(broken - 2 * doubles, doubles);
}

extern "C" __global__ void tracks(
    float start, float extent, int voxels, unsigned seed, int rows, int fewest,
    int *next_row, double *cube, double *shells, float *totals
) {
    __shared__ double own_shells[SHELLS];
    for (int i = threadIdx.x; i < SHELLS; i += blockDim.x) own_shells[i] = 0;
    __syncthreads();

    Random rng;
    Electron e, stack[STACK + 2];
    long long sites[HITS];
    float energies[HITS], cumulative[10], total, free_path, n, pick, path, deposited;
    float3 offset;
    int row = -1, depth = 0, hits, ionisations, excitations, elastic;
    bool flying = false;
    while (__any_sync(~0u, row < rows)) {
        if (!flying && depth == 0 && row < rows) {
            if (row >= 0) {
                int2 found = hits ? breaks(sites, energies, hits, rng) : make_int2(0, 0);
                float *out = totals + 7ll * row;
                out[0] = path, out[1] = deposited, out[2] = ionisations, out[3] = excitations;
                out[4] = elastic, out[5] = found.x, out[6] = found.y;
            }
            row = atomicAdd(next_row, 1);
            rng.seed((unsigned long long)seed << 32 | row);
            offset.x = PERIOD[0] * rng.unit(), offset.y = PERIOD[1] * rng.unit();
            offset.z = PERIOD[2] * rng.unit();
            path = deposited = hits = ionisations = excitations = elastic = 0;
            stack[depth++] = {make_float3(0, 0, 0), make_float3(0, 0, 1), start, true};
        }
        if (!flying && row < rows) {
            e = stack[--depth];
            flying = e.energy > CUTOFF;
            float energy = e.energy, ln = logf(energy), tau = energy / MASS, sum = 0;
#pragma unroll
            for (int i = 0; i < 5; i++) {
                float t = energy / BINDING[i], l = ln - LOG_B[i], inverse = BINDING[i] / energy;
                float shape = l * (1 - inverse * inverse) / 2 + 1 - inverse - l / (t + 1);
                cumulative[i] = sum += t > 1 ? fmaxf(S[i] / (t + U[i] + 1) * shape, 0) : 0;
            }
#pragma unroll
            for (int i = 0; i < 5; i++) {
                float onset = powf((energy - LEVELS[i]) / energy, P[i]);
                float sigma = A[i] * LEVELS[i] / energy * (ln + LOG_C[i]) * onset;
                cumulative[5 + i] = sum += energy > LEVELS[i] ? sigma : 0;
            }
            n = SCREENING * (1.64f - 0.0825f * ln) / (tau * (tau + 2));
            float length = COULOMB * (energy + MASS) / (energy * (energy + 2 * MASS));
            total = sum + RUTHERFORD * length * length / (n * (n + 1));
            free_path = 1 / (MOLECULES * total);
        }

        int idle = __popc(__ballot_sync(~0u, row >= rows));
        do {
            if (flying) {
                float step = -free_path * logf(1 - rng.unit());
                e.at.x += step * e.along.x, e.at.y += step * e.along.y, e.at.z += step * e.along.z;
                path += e.primary ? step : 0;
                pick = total * rng.unit();
                flying = pick >= cumulative[9];
                float r = rng.unit();
                if (flying) e.along = turned(e.along, 1 - 2 * n * r / (1 + n - r), rng.azimuth());
                elastic += flying;
            }
        } while (32 * __popc(__ballot_sync(~0u, flying)) > fewest * (32 - idle));
        if (flying || row >= rows) continue;

        float deposit = e.energy;
        int channel = 0;
#pragma unroll
        for (int i = 0; i < 9; i++) channel += cumulative[i] <= pick;
        if (e.energy > CUTOFF && channel >= 5) {
            deposit = LEVELS[channel - 5], excitations++;
            stack[depth++] = {e.at, e.along, e.energy - deposit, e.primary};
        } else if (e.energy > CUTOFF) {
            deposit = BINDING[channel], ionisations++;
            float ejected = ejected_energy(e.energy, deposit, rng), angle = rng.azimuth();
            float3 onward = turned(e.along, recoil(e.energy, e.energy - ejected), angle);
            stack[depth++] = {e.at, onward, e.energy - deposit - ejected, e.primary};
            if (channel == 4) {
                float cosine = 2 * rng.unit() - 1;
                stack[depth++] = {e.at, turned(e.along, cosine, rng.azimuth()), AUGER, false};
                deposit -= AUGER;
            }
            float cosine = ejected < ISOTROPIC ? 2 * rng.unit() - 1 : recoil(e.energy, ejected);
            stack[depth++] = {e.at, turned(e.along, cosine, angle + 3.1415927f), ejected, false};
        }
        if (depth > STACK || hits == HITS) __trap();

        deposited += deposit;
        float x = e.at.x / extent, y = e.at.y / extent, z = e.at.z / extent, half = voxels / 2.0f;
        int i = floorf((x + 1) * half), j = floorf((y + 1) * half), k = floorf((z + 1) * half);
        if (min(i, min(j, k)) >= 0 && max(i, max(j, k)) < voxels)
            atomicAdd(cube + (i * voxels + j) * voxels + k, (double)deposit);
        int shell = SHELLS * sqrtf(x * x + y * y + z * z);
        if (shell < SHELLS) atomicAdd(own_shells + shell, (double)deposit);
        long long site = site_at(e.at.x + offset.x, e.at.y + offset.y, e.at.z + offset.z);
        if (site >= 0) {
            int at = 0;
            while (at < hits && sites[at] != site) at++;
            if (at == hits) sites[hits] = site, energies[hits++] = 0;
            energies[at] += deposit;
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < SHELLS; i += blockDim.x) atomicAdd(shells + i, own_shells[i]);
}
