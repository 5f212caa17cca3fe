"""Arrays whose shape differs by row, masks, and complex numbers."""

import cmath

import numpy as np

from support.programs.cases import FLOATS, INTS, SERIES, VECTORS, case

ROOT = 0.5 + 0.25j


@case([2, 3, 7, 20], SERIES)
def arithmetic_on_windows(n, prices):
    total = 0.0
    for i in range(n, len(prices)):
        window = prices[i - n : i]
        weights = np.arange(1, n + 1)
        total += ((window - window.mean()) ** 2).sum() + window @ weights / weights.sum()
        total += np.abs(np.diff(window)).max() + prices[max(i - 5, 0) : i].std()
    return total


@case(range(1, 8))
def sizes_from_the_row(n):
    grid, line = np.ones((n, 3)), np.zeros(min(n, 4))
    grid[1:] += np.arange(n - 1)[:, None]
    line[:] = grid[: len(line), 0]
    square = grid @ grid.T + np.ones(1)
    return grid.sum(axis=0), line.sum(), square.sum(), square.shape


@case(FLOATS)
def an_array_that_shrinks_and_one_that_grows(x):
    values = np.maximum(np.linspace(-10, 10, 301) + x, 0)
    for _ in range(300):
        values = 0.5 * (values[:-1] + values[1:])
    grown = np.zeros(0)
    for i in range(150):
        grown = np.append(grown, x * i)
    return values[0], values.size, grown.mean()


@case(VECTORS)
def masks(x):
    y, grid = x.copy(), np.outer(x, x)
    y[y < 0] = 0
    y[x > 0.5] *= 2
    y[x < -1] = x[x < -1]
    grid[grid > 1] = 1
    (places,) = np.where(x > 0)
    counts = len(x[x > 9]), places.sum(), np.flatnonzero(x < 0).sum(), np.nonzero(grid > 0)[1].sum()
    return y, x[x < 0].sum(), grid[x > 0].sum(axis=0), grid[:, x < 0].sum(axis=1), counts


@case(INTS)
def arrays_of_indices(n):
    cube, order = np.arange(24).reshape(2, 3, 4), np.array([n % 3, 0, -1])
    line = np.arange(3)
    line[line[::-1]] = order
    cube[0, order, [0, 1, 2]] += 100
    apart = cube[[0, 1], :, [n % 4, 0]], cube[1, :, order], cube[..., order[:, None]]
    return line, cube[:, order], cube[[1, 0]][0, 0], apart


@case(FLOATS, 1 - 2j)
def complex_arithmetic(x, c):
    z, total = complex(x, 0.5), 0
    for k in range(4):
        total += z**k / (c + k) - 1j * k
    picked = 0 if x > 0 else z
    parts = z.real, z.imag, z.conjugate(), abs(z), z == x + 0.5j, z != c
    return total, picked + ROOT, parts, 2 / z, 2**z, z**0.5, z**-2, (z * 1e30) / (c * 1e30)


@case([0.5 + 1j, -2 + 0.5j, -1.5 - 1j, 3 + 0j, -4 + 0j, 0.01j])
def complex_functions(z):
    waves = cmath.sin(z), cmath.cos(z), cmath.tan(z), np.sinh(z), np.cosh(z), np.tanh(z * 60)
    return waves, cmath.exp(z), np.log(z), cmath.sqrt(z), cmath.polar(z), cmath.rect(2, z.real)


@case(FLOATS, np.exp(1j * np.arange(4)))
def complex_arrays(x, phasors):
    s = 1j * np.linspace(0.5, 2, 4)
    response = 1 / (s**2 + x * s + 0.3)
    held = np.zeros(4, dtype=complex)
    alias = held
    held[1:] = response[:-1]
    held += phasors
    held[0] *= 1j
    matrix = np.array([[1, 1j * x], [0, 2]])
    listed = np.array([z * x for z in phasors])
    sums = np.mean(alias), np.dot(listed, phasors), np.polyval([1, x, 2], s), matrix @ held[:2]
    power = np.zeros_like(held, dtype=float)
    assert isinstance(held, np.ndarray) and not isinstance(power[0], complex)
    options = np.linalg.norm(held, 1), np.diff(held, prepend=1), np.sum(held, initial=2)
    return np.abs(response), np.angle(held), np.real(np.sqrt(held)), alias, sums, options


@case(VECTORS)
def what_would_fault_has_no_elements(x):
    whole = x.astype(int)
    empty = (whole[:0] // 0).sum(), (whole[: int(abs(x[0]) > 9)] % 0).size, [] * whole[0]
    return empty, x // np.arange(6), np.r_[0, x[:2], [1, 2]], np.c_[x, whole]


@case([0.5, 2.0])
def the_sign_of_a_zero_picks_the_side_of_a_branch_cut(x):
    z, w = complex(x, 0.0), complex(-x, -0.0)
    roots = [np.sqrt(v) for v in (-1 * z, 1 - (z + 2), z / -2, w + 0, -z, w * 1)]
    return np.append(np.array(roots), z)
