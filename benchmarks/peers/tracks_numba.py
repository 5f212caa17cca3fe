"""The physics of `wgfuse.workloads.tracks`, written by hand for Numba, on all cores.

It does the same work: the dose grid, the shells and the strand breaks. It is also made to suit a
CPU. Its generator is xoshiro256+, an azimuth needs no sine, what depends on the energy alone is
computed once for all the elastic collisions at that energy, each thread has tallies of its own, and
threads take rows in small batches as they come free.
"""

import math

import numba
import numpy as np
from numba import uint64

from wgfuse.workloads.tracks import dna, scoring, transport, water

jit = numba.njit(fastmath=True, error_model="numpy")
inlined = numba.njit(fastmath=True, error_model="numpy", inline="always")

BINDING, LEVELS, MASS = water.BINDING, water.LEVELS, water.REST_ENERGY
U = water.KINETIC / BINDING
S = 8 * math.pi * water.BOHR**2 * (water.RYDBERG / BINDING) ** 2
A = water.STRENGTH / (2 * math.pi * water.BOHR * water.MOLECULES)
LOG_B, LOG_C, P = np.log(BINDING), np.log(water.BETHE / 13.6), water.ONSET
PERIOD = dna.PERIOD
HITS = 64  # The sites that one track may hit.
FIELDS = tuple(vars(scoring.Totals()))


@inlined
def seeded(state, seed, row):
    """By SplitMix64."""
    x = (uint64(seed) << uint64(32)) + uint64(row) * uint64(4)
    for i in range(4):
        z = (x + uint64(i + 1)) * uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
        state[i] = z ^ (z >> uint64(31))


@inlined
def unit(state):
    a, b, c, d = state[0], state[1], state[2], state[3]
    word, c, d = a + d, c ^ a, d ^ b
    state[0], state[1], state[2] = a ^ d, b ^ c, c ^ (b << uint64(17))
    state[3] = (d << uint64(45)) | (d >> uint64(19))
    return np.int64(word >> uint64(11)) * 2.0**-53


@inlined
def azimuth(state):
    """Its cosine and sine, by von Neumann's method."""
    while True:
        a, b = 2 * unit(state) - 1, unit(state)
        r = a * a + b * b
        if 0 < r < 1:
            return (a * a - b * b) / r, 2 * a * b / r


@inlined
def turned(u, v, w, cosine, c, s):
    sine, pole = math.sqrt(max(1 - cosine * cosine, 0.0)), math.copysign(1.0, w)
    x, y, z, n = sine * c, sine * s, -pole * cosine, w + pole
    k = (u * x + v * y + n * z) / abs(n)
    return x - u * k, y - v * k, z - n * k


@inlined
def recoil(energy, share):
    return math.sqrt(share * (energy + 2 * MASS) / (energy * (share + 2 * MASS)))


@inlined
def cross_sections(energy, log_energy, cumulative):
    total = 0.0
    for i in range(5):
        if energy > BINDING[i]:
            t, log, inverse = energy / BINDING[i], log_energy - LOG_B[i], BINDING[i] / energy
            shape = log * (1 - inverse * inverse) / 2 + 1 - inverse - log / (t + 1)
            total += S[i] / (t + U[i] + 1) * shape
        cumulative[i] = total
    for i in range(5):
        if energy > LEVELS[i]:
            share = LEVELS[i] / energy
            total += A[i] * share * (log_energy + LOG_C[i]) * math.exp(P[i] * math.log(1 - share))
        cumulative[5 + i] = total
    return total


@inlined
def ejected_energy(energy, binding, state):
    t = energy / binding
    log, close, distant = math.log(t), 1 - 1 / t, 1 - 1 / (t * t)
    while True:
        if unit(state) * (close + log * distant / 2) < close:
            x = 1 / (1 - close * unit(state))
        else:
            x = 1 / math.sqrt(1 - distant * unit(state))
        y = t + 1 - x
        if unit(state) * x * y * ((1 + log / x) / (x * x) + (1 + log / y) / (y * y)) >= 1:
            return binding * max(min(x, y) - 1, 0.0)


@inlined
def site_at(x, y, z):
    """A site as one integer, with its strand in the lowest bit and its pair above. Or -1."""
    row, column = np.rint(y / dna.SPACING), np.rint(z / dna.SPACING)
    y, z = y - dna.SPACING * row, z - dna.SPACING * column
    if y * y + z * z > (dna.RADIUS + dna.REACH) ** 2:
        return -1
    for pair in range(math.floor(x / dna.RISE), math.floor(x / dna.RISE) + 2):
        angle = math.tau * pair / dna.PAIRS_A_TURN
        c, s = math.cos(angle), math.sin(angle)
        outward, sideways = y * c + z * s, z * c - y * s
        off = (x - dna.RISE * pair) ** 2 + (abs(outward) - dna.RADIUS) ** 2 + sideways**2
        if off <= dna.REACH**2:
            helix = (int(row) + 512) * 1024 + int(column) + 512
            return ((helix << 24) + pair + 2**23) * 2 + int(outward < 0)
    return -1


@jit
def breaks(sites, energies, state):
    broken = [sites[i] for i in range(len(sites)) if energies[i] > 5 + 32.5 * unit(state)]
    broken.sort()
    count, doubles = len(broken), 0
    while broken:
        last = broken.pop()
        for i in range(len(broken) - 1, -1, -1):
            if last // 2 - broken[i] // 2 <= dna.NEAR and (last ^ broken[i]) & 1:
                broken.pop(i)
                doubles += 1
                break
    return count - 2 * doubles, doubles


@inlined
def push(stack, depth, x, y, z, direction, energy, primary):
    if depth >= transport.STACK:
        raise OverflowError("the stack is full")
    top = stack[depth]
    top[0], top[1], top[2], top[6], top[7] = x, y, z, energy, primary
    top[3], top[4], top[5] = direction
    return depth + 1


@jit
def track(start, extent, seed, row, cube, shells, totals):
    state, stack, cumulative = np.empty(4, np.uint64), np.empty((transport.STACK, 8)), np.empty(10)
    sites, energies, hits = np.empty(HITS, np.int64), np.empty(HITS), 0
    seeded(state, seed, row)
    ox, oy, oz = PERIOD[0] * unit(state), PERIOD[1] * unit(state), PERIOD[2] * unit(state)
    path = deposited = 0.0
    ionisations = excitations = elastic = 0
    voxels = len(cube)
    depth = push(stack, 0, 0.0, 0.0, 0.0, (0.0, 0.0, 1.0), start, 1.0)
    while depth:
        depth -= 1
        top = stack[depth]
        x, y, z, u, v, w = top[0], top[1], top[2], top[3], top[4], top[5]
        energy, primary = top[6], top[7]
        deposit = energy
        if energy > transport.CUTOFF:
            log_energy, tau = math.log(energy), energy / MASS
            inelastic = cross_sections(energy, log_energy, cumulative)
            n = 1.7e-5 * water.Z ** (2 / 3) * (1.64 - 0.0825 * log_energy) / (tau * (tau + 2))
            length = water.COULOMB * (energy + MASS) / (energy * (energy + 2 * MASS))
            total = inelastic + math.pi * water.Z * (water.Z + 1) * length**2 / (n * (n + 1))
            free_path, flown = 1 / (water.MOLECULES * total), 0.0
            while True:
                step = -free_path * math.log(1 - unit(state))
                x, y, z, flown = x + step * u, y + step * v, z + step * w, flown + step
                pick = total * unit(state)
                if pick < inelastic:
                    break
                r = unit(state)
                c, s = azimuth(state)
                u, v, w = turned(u, v, w, 1 - 2 * n * r / (1 + n - r), c, s)
                elastic += 1
            path += flown * primary
            channel = 0
            while cumulative[channel] <= pick:
                channel += 1
            if channel >= 5:
                deposit, excitations = LEVELS[channel - 5], excitations + 1
                depth = push(stack, depth, x, y, z, (u, v, w), energy - deposit, primary)
            else:
                deposit, ionisations = BINDING[channel], ionisations + 1
                ejected = ejected_energy(energy, deposit, state)
                c, s = azimuth(state)
                onward = turned(u, v, w, recoil(energy, energy - ejected), c, s)
                depth = push(stack, depth, x, y, z, onward, energy - deposit - ejected, primary)
                if channel == water.CORE:
                    c2, s2 = azimuth(state)
                    anywhere = turned(u, v, w, 2 * unit(state) - 1, c2, s2)
                    depth = push(stack, depth, x, y, z, anywhere, water.AUGER, 0.0)
                    deposit -= water.AUGER
                slow = ejected < transport.ISOTROPIC
                cosine = 2 * unit(state) - 1 if slow else recoil(energy, ejected)
                depth = push(stack, depth, x, y, z, turned(u, v, w, cosine, -c, -s), ejected, 0.0)

        deposited += deposit
        if max(abs(x), abs(y), abs(z)) < extent:
            half = voxels / 2
            i, j, k = (x / extent + 1) * half, (y / extent + 1) * half, (z / extent + 1) * half
            cube[int(i), int(j), int(k)] += deposit
            shell = scoring.SHELLS / extent * math.sqrt(x * x + y * y + z * z)
            if shell < scoring.SHELLS:
                shells[int(shell)] += deposit
        site = site_at(x + ox, y + oy, z + oz)
        if site >= 0:
            at = 0
            while at < hits and sites[at] != site:
                at += 1
            if at == HITS:
                raise OverflowError("too many sites were hit")
            if at == hits:
                sites[at], energies[at], hits = site, 0.0, hits + 1
            energies[at] += deposit

    totals[0], totals[1], totals[2] = path, deposited, ionisations
    totals[3], totals[4] = excitations, elastic
    totals[5], totals[6] = breaks(sites[:hits], energies[:hits], state) if hits else (0, 0)


@numba.njit(parallel=True)
def _all(energy, extent, seed, cubes, shells, totals):
    for row in numba.prange(len(totals)):
        thread = numba.get_thread_id()
        track(energy, extent, seed, row, cubes[thread], shells[thread], totals[row])


def simulate(energy, primaries, seed, voxels, extent):
    """The totals of each primary, and the energy in each voxel and in each shell."""
    threads = numba.get_num_threads()
    cubes = np.zeros((threads, voxels, voxels, voxels))
    shells = np.zeros((threads, scoring.SHELLS + 16))  # Padded, to share no line of the cache.
    totals = np.zeros((primaries, len(FIELDS)))
    with numba.parallel_chunksize(16):
        _all(energy, extent, seed, cubes, shells, totals)
    return scoring.Totals(*totals.T), cubes.sum(0), shells.sum(0)[: scoring.SHELLS]
