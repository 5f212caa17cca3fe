"""Counter-based random numbers: the same draws in CPython and in every kernel.

`Stream` is written in the subset of Python that the compiler takes, so a kernel and a replay
run the very same code.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NoReturn, SupportsInt

import numpy as np

from wgfuse.core import checks, sampling
from wgfuse.core.philox import WORDS, below, low_bits, philox, rounded, runs_out, word_at
from wgfuse.core.precision import all_floats_are_single, precision_of

Size = int | tuple[int, ...] | None
# What spawned siblings share: a key, two words of the counter, and whether they draw float32.
Family = tuple[tuple[np.uint32, np.uint32], np.uint32, np.uint32, bool]

_LOW_BITS = 2**30  # Added to a purpose, it gives the counter of the last bits of float64 draws.
_SPAWNING = 2**29  # And this gives the counter from which spawned streams get their keys.
_SINGLE_SLACK = 1e-5  # How far from 1 probabilities may add up to, if every float is a float32.


class Purpose(IntEnum):
    """The last word of the counter, which keeps apart the uses of one seed."""

    MAP = 0
    OBJECTIVE = 1
    SELECTION = 2
    BREEDING = 3


class Random:
    """Random numbers for a batch: as an argument of `map`, it gives each row its own `Stream`.

    A row's draws depend only on the seed and on the row's number. So they are the same on each call
    and on each device, to rounding, and `stream` replays them in plain Python. For fresh draws,
    pass another seed.

    ```python
    walk = wgfuse.fuse(lambda start, rng: start + rng.normal(size=100).sum())
    rng = wgfuse.Random(42)
    ends = walk.map(np.zeros(1000), rng)
    again = walk(0.0, rng.stream(7))  # This replays row 7.
    ```

    Args:
        seed: An integer from 0 to `2**64 - 1`. By default, one is drawn from the operating system.

    Attributes:
        seed: The seed, which repeats the run even if it was drawn.
        seeded: Whether a seed was given.
    """

    def __init__(self, seed: int | None = None) -> None:
        self.seed = checks.seed(seed)
        self.seeded = seed is not None

    def __repr__(self) -> str:
        return f"Random(seed={self.seed})"

    if not TYPE_CHECKING:  # Or a type checker would allow any name.

        def __getattr__(self, name: str) -> NoReturn:
            advice = " It holds every row's stream: in plain Python, pass `rng.stream(0)`."
            draws = not name.startswith("_") and hasattr(Stream, name)
            raise AttributeError(f"A `Random` has no attribute {name!r}.{advice * draws}")

    @property
    def key(self) -> tuple[np.uint32, np.uint32]:
        """The seed as the two 32-bit words that key the Philox generator, the low one first."""
        return np.uint32(self.seed & 0xFFFFFFFF), np.uint32(self.seed >> 32)

    def stream(self, row: int, dtype: Any = None) -> Stream:
        """Returns the stream that `map` gives to one row, for use in plain Python.

        Args:
            row: The row's position in the batch, from 0.
            dtype: The `dtype` of the call to replay, as float32 draws have fewer bits.

        Returns:
            A new `Stream`, at its first draw.
        """
        row = checks.integer("row", row, 0, 2**31 - 1)
        return Stream(self.key, row, 0, Purpose.MAP, precision_of(dtype) == "float32")


class Stream:
    """One row's random numbers, with the methods of NumPy's `Generator`.

    A fused function receives one in place of a `Random`, and `Random.stream` makes one for plain
    Python. The methods have NumPy's names, arguments and distributions, but not its sequence of
    numbers, as the generator is Philox4x32-10.

    As in NumPy, `size` is the shape of the array to return. Without it, a method returns one
    number, or one for each element of parameters that are arrays. A parameter that is out of range
    raises `ValueError`.

    A float64 draw starts with the bits of the float32 one, and takes the rest from another counter.
    So a seed gives the same run in both precisions, to rounding.
    """

    def __init__(
        self,
        key: tuple[SupportsInt, SupportsInt],
        row: int,
        generation: SupportsInt,
        purpose: SupportsInt,
        single: bool = False,
    ) -> None:
        head, tail = (low_bits(row), low_bits(generation)), (low_bits(key[0]), low_bits(key[1]))
        self._identity = (*head, low_bits(purpose), *tail)
        self._low_identity = (*head, low_bits(purpose) | _LOW_BITS, *tail)
        self._single = single or all_floats_are_single()
        # A word is a function of its position, so the passes of a loop that each take the same
        # number of words do not depend on each other.
        self._position = 0  # The number of single words that have been taken.
        self._skipped = 0  # The number of whole blocks that samplers have taken.
        self._first = self._earlier = np.uint32(0)  # As `word_at` explains them.
        self._spawns = 0

    def spawn(self, n_children: int) -> list[Stream]:
        """Returns a list of new streams, which are independent of each other and of this one.

        Each call gives different ones, and none takes any of this stream's draws. If each pass of a
        loop has a stream of its own, the passes can run side by side however many draws they make.
        """
        count = operator.index(n_children)
        if count < 0 or count >= 2**31:
            raise ValueError("n_children must be from 0 to 2**31 - 1")
        if self._spawns >= 2**32:
            raise OverflowError("a stream can spawn up to 2**32 times")
        row, generation, purpose, *key = self._identity
        words = philox(self._spawns, row, generation, purpose | _SPAWNING, *key)
        self._spawns += 1
        family = (words[0], words[1]), words[2], words[3] & (_SPAWNING - 1), self._single
        return children(family, count)

    def random(self, size: Size = None) -> Any:
        """Draws uniformly from [0, 1), in steps of `2**-53`, or of `2**-24` in float32."""
        return _fill(self._unit, size, float)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        """Draws uniformly between `low` and `high`, with the same rounding on every device."""
        unit, real = (
            self.random(_size_for(size, low, high)),
            np.float32 if self._single else np.float64,
        )
        start = real(low)
        width = rounded(real(real(high) - start))
        value = real(start + rounded(real(width * real(unit))))
        return float(value) if np.ndim(value) == 0 else value.astype(float)

    def standard_normal(self, size: Size = None) -> Any:
        """Draws from the normal distribution with mean 0 and standard deviation 1."""
        return _fill(self._gaussian, size, float)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the normal distribution with mean `loc` and standard deviation `scale`."""
        return _shifted(self._gaussian, loc, scale, size)

    def exponential(self, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the exponential distribution with mean `scale`."""
        return _shifted(self._decay, -0.0, scale, size)

    def standard_exponential(self, size: Size = None) -> Any:
        """Draws from the exponential distribution with mean 1."""
        return _fill(self._decay, size, float)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Size = None) -> Any:
        """Draws `exp(x)`, where x is normal with this `mean` and standard deviation `sigma`."""
        if np.any(np.less(sigma, 0)):
            raise ValueError("sigma < 0")
        value = np.exp(self.normal(mean, sigma, size))
        return value if np.ndim(value) else float(value)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the Laplace, or double exponential, distribution centred on `loc`."""
        return _shifted(lambda: self._decay() - self._decay(), loc, scale, size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the Gumbel distribution of maxima, whose mode is `loc`."""
        return _shifted(self._extreme, loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the logistic distribution centred on `loc`."""
        return _shifted(lambda: self._extreme() - self._extreme(), loc, scale, size)

    def rayleigh(self, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the Rayleigh distribution whose mode is `scale`."""
        return _shifted(lambda: float(np.sqrt(2 * self._decay())), -0.0, scale, size)

    def standard_cauchy(self, size: Size = None) -> Any:
        """Draws from the Cauchy distribution with median 0 and half width 1."""
        return _fill(lambda: math.tan(math.pi * (self._unit() - 0.5)), size, float)

    def triangular(self, left: Any, mode: Any, right: Any, size: Size = None) -> Any:
        """Draws from the triangular distribution from `left` to `right` that peaks at `mode`."""
        return self._sample(sampling.triangular, float, size, left, mode, right)

    def weibull(self, a: Any, size: Size = None) -> Any:
        """Draws from the Weibull distribution with shape `a` and scale 1."""
        return self._sample(sampling.weibull, float, size, a)

    def pareto(self, a: Any, size: Size = None) -> Any:
        """Draws from the Pareto II, or Lomax, distribution with shape `a`, which starts at 0."""
        return self._sample(sampling.pareto, float, size, a)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Size = None) -> Any:
        """Draws from the gamma distribution, whose mean is `shape * scale`."""
        return self._sample(sampling.gamma, float, size, shape, scale)

    def standard_gamma(self, shape: Any, size: Size = None) -> Any:
        """Draws from the gamma distribution with this `shape` and scale 1."""
        return self.gamma(shape, 1.0, size)

    def beta(self, a: Any, b: Any, size: Size = None) -> Any:
        """Draws from the beta distribution, whose mean is `a / (a + b)`."""
        return self._sample(sampling.beta, float, size, a, b)

    def chisquare(self, df: Any, size: Size = None) -> Any:
        """Draws from the chi-square distribution with `df` degrees of freedom."""
        return self._sample(sampling.chisquare, float, size, df)

    def noncentral_chisquare(self, df: Any, nonc: Any, size: Size = None) -> Any:
        """Draws from the chi-square with `df` degrees of freedom and non-centrality `nonc`."""
        return self._sample(sampling.noncentral_chisquare, float, size, df, nonc)

    def standard_t(self, df: Any, size: Size = None) -> Any:
        """Draws from Student's t distribution with `df` degrees of freedom."""
        return self._sample(sampling.standard_t, float, size, df)

    def poisson(self, lam: Any = 1.0, size: Size = None) -> Any:
        """Draws a Poisson count with mean `lam`, which may be up to 9.2e18, or 2e9 in float32."""
        return self._sample(sampling.poisson, int, size, lam)

    def binomial(self, n: Any, p: Any, size: Size = None) -> Any:
        """Draws the number of successes in `n` trials that each have probability `p`."""
        return self._sample(sampling.binomial, int, size, n, p)

    def negative_binomial(self, n: Any, p: Any, size: Size = None) -> Any:
        """Draws the number of failures before `n` successes that each have probability `p`."""
        return self._sample(sampling.negative_binomial, int, size, n, p)

    def geometric(self, p: Any, size: Size = None) -> Any:
        """Draws the number of trials up to and including the first success, of probability `p`."""
        return self._sample(sampling.geometric, int, size, p)

    def multinomial(self, n: int, pvals: Any, size: Size = None) -> Any:
        """Draws how many of `n` trials have each outcome, given their probabilities `pvals`.

        As in NumPy, the last outcome gets whatever probability the others leave.
        """
        shares = np.array(pvals, float)
        slack = _SINGLE_SLACK if self._single else 1e-12
        if not np.all(shares >= 0) or np.sum(shares[:-1]) > 1 + slack:
            raise ValueError("pvals < 0, pvals contains NaNs, or sum(pvals[:-1]) > 1.0")

        def draw(counts: Any) -> None:
            left, mass = int(n), 1.0
            for i in range(len(shares) - 1):
                share = shares[i] / mass if shares[i] < mass else 1.0
                counts[i] = sampling.binomial(self._source(), left, share)
                left, mass = left - int(counts[i]), mass - shares[i]
            counts[-1] = left

        return _fill_vectors(draw, size, len(shares), int)

    def multivariate_normal(self, mean: Any, cov: Any, size: Size = None) -> Any:
        """Draws a vector from the normal distribution with this `mean` and covariance `cov`.

        It uses the Cholesky factor, so `cov` must be positive definite.
        """
        factor = np.linalg.cholesky(cov)

        def draw(vector: Any) -> None:
            vector[:] = mean + factor @ self.standard_normal(len(factor))

        return _fill_vectors(draw, size, len(factor), float)

    def integers(
        self, low: int, high: int | None = None, size: Size = None, *, endpoint: bool = False
    ) -> Any:
        """Draws integers uniformly from [low, high), or from [0, low) if there is no `high`.

        With `endpoint=True`, the upper limit is included.
        """
        first = operator.index(0 if high is None else low)
        stop = operator.index(low if high is None else high)
        if first > stop or (first == stop and not endpoint):
            raise ValueError("low >= high")
        last = stop if endpoint else stop - 1
        if first < -(2**63) or last >= 2**63:
            raise ValueError("low or high is out of bounds for int64")
        return _fill(lambda: self._between(first, last), size, int)

    def choice(self, a: Any, size: Size = None, replace: bool = True, p: Any = None) -> Any:
        """Draws from the items of `a`, or from `range(a)` if it is a number.

        Args:
            a: An array or a list, whose first axis holds the items, or their number.
            size: The shape of the sample. By default it is one item.
            replace: Whether an item can be drawn more than once.
            p: The probability of each item. By default they are equal.
        """
        count = operator.index(a) if np.ndim(a) == 0 else len(a)
        if count <= 0:
            raise ValueError("a cannot be empty")
        if p is None and replace:
            picks = self.integers(count, size=size)
        else:
            picks = self._weighted(np.ones(count) / count if p is None else p, count, size, replace)
        if np.ndim(a) == 0:
            return picks
        return np.asarray(a)[picks] if size is None else np.take(a, picks, 0)

    def shuffle(self, x: Any) -> None:
        """Shuffles an array or a list in place along its first axis, by the Fisher-Yates method."""
        for i in range(len(x) - 1, 0, -1):
            j = self._between(0, i)
            held = x[i].copy() if isinstance(x[i], np.ndarray) else x[i]
            x[i] = x[j]
            x[j] = held

    def permutation(self, x: Any) -> Any:
        """Returns a shuffled copy of `x` as an array, or of `np.arange(x)` if it is a number."""
        items = np.arange(x) if np.ndim(x) == 0 else np.array(x)
        self.shuffle(items)
        return items

    def _weighted(self, p: Any, count: int, size: Size, replace: bool) -> Any:
        weights = np.array(p, float)
        if len(weights) != count:
            raise ValueError("a and p must have same size")
        # NumPy allows the square root of the precision that the probabilities came in.
        slack = 2.0**-11.5 if isinstance(np.asarray(p)[0], np.float32) else 2.0**-26
        slack = _SINGLE_SLACK if self._single else slack
        if not (np.all(weights >= 0) and abs(np.sum(weights) - 1) < slack):
            raise ValueError("probabilities must be non-negative and sum to 1")
        if replace and size is not None:  # To bisect is quicker than to walk, for many draws.
            # However the sums are rounded, an item of no weight must have no width.
            edges = np.maximum.accumulate(np.where(weights > 0, np.cumsum(weights), 0))
            places = _fill(self._unit, size, float) * edges[-1]
            last = np.searchsorted(edges, edges[-1])
            return np.minimum(np.searchsorted(edges, places, "right"), last)

        def draw() -> int:
            rest, pick = self._unit() * np.sum(weights), -1
            for i, weight in enumerate(weights):
                if rest >= 0 and weight > 0:
                    rest, pick = rest - weight, i
            if pick < 0:
                raise ValueError("cannot take a larger sample than the population without replace")
            if not replace:
                weights[pick] = 0
            return pick

        return _fill(draw, size, int)

    def _sample(self, sampler: Callable[..., Any], dtype: type, size: Size, *given: Any) -> Any:
        """One draw for each element of the parameters, broadcast."""
        shape, source = _size_for(size, *given), self._source()
        if shape is None:
            return sampler(source, *given)
        draws = sampling.unwritten(shape, dtype)
        columns = [np.broadcast_to(p, draws.shape).reshape(-1) if np.ndim(p) else p for p in given]
        flat = draws.reshape(-1)
        for i in range(len(flat)):
            flat[i] = sampler(source, *[c[i] if np.ndim(c) else c for c in columns])
        return draws

    def _between(self, first: int, last: int) -> int:
        (high, _), (low, _) = self._two_words()
        if first < -(2**31) or last >= 2**31:
            return self._far_between(first, last, np.uint64(high) << 32 | np.uint64(low))
        if first >= 0:
            return first + int(below(high, low, np.uint32(last - first) + 1))
        # The span may not fit an int32, so it is handled in halves.
        reach = np.uint32((last >> 1) - (first >> 1)) * 2 + (last & 1) - (first & 1)
        offset = high if reach == 0xFFFFFFFF else below(high, low, reach + 1)
        return first + int(offset >> 1) + int(offset >> 1) + int(offset & 1)

    def _far_between(self, first: int, last: int, bits: np.uint64) -> int:
        """For bounds of 64 bits: draws as many bits as the span has, until they fall within it."""
        start = np.int64(first).astype(np.uint64)
        reach = mask = np.subtract(np.int64(last).astype(np.uint64), start)
        for places in 1, 2, 4, 8, 16, 32:
            mask |= mask >> places
        while bits & mask > reach:
            words = self._source().block()
            bits = np.uint64(words[0][0]) << 32 | np.uint64(words[1][0])
        return int(np.add(start, bits & mask).astype(np.int64))

    def _require(self, words: int) -> None:
        if runs_out(self._position, self._skipped, words):
            raise OverflowError("this row has used up its stream, which has 2**34 words")

    def _source(self) -> sampling.Source:
        """For a sampler, whose blocks leave a gap in the counters of the single words.

        The rest of a block that single words have begun still comes first, once it is done.
        """
        begun = low_bits(self._position >> 2) + low_bits(self._position & 3 != 0)
        gap = low_bits(self._skipped)
        self._earlier = self._earlier if begun == self._first else gap
        self._first = begun
        return sampling.Source(self._block, self._single)

    def _block(self) -> tuple[sampling.Word, ...]:
        self._require(WORDS)
        counter = self._first + low_bits(self._skipped)
        self._skipped += 1
        rest = (None,) * WORDS if self._single else philox(counter, *self._low_identity)
        return tuple(zip(philox(counter, *self._identity), rest, strict=True))

    def _advance(self, words: int) -> int:
        """Moves on by so many single words, and returns the position of the first."""
        self._require(words)
        start = self._position
        self._position += words
        return start

    def _word_at(self, position: int) -> sampling.Word:
        gaps = self._first, self._earlier, self._skipped
        rest = None if self._single else word_at(*gaps, *self._low_identity, position)
        return word_at(*gaps, *self._identity, position), rest

    def _word(self) -> sampling.Word:
        return self._word_at(self._advance(1))

    def _two_words(self) -> tuple[sampling.Word, sampling.Word]:
        start = self._advance(2)
        return self._word_at(start), self._word_at(start + 1)

    def _unit(self) -> float:
        return sampling.unit(self._word())

    def _decay(self) -> float:
        return sampling.decay(self._word())

    def _extreme(self) -> float:
        """Gumbel's distribution. A decay may round to zero."""
        return -math.log(max(self._decay(), 2.0**-26 if self._single else 2.0**-55))

    def _gaussian(self) -> float:
        return sampling.gaussian(*self._two_words())


def child(family: Family, number: int) -> Stream:
    """Siblings differ only in the word of the counter that a row's number takes."""
    key, generation, purpose, single = family
    return Stream(key, number, generation, purpose, single)


def children(family: Family, count: int) -> list[Stream]:
    """A kernel makes each only when it is used."""
    return [child(family, number) for number in range(count)]


def _size_for(size: Size, *parameters: Any) -> Size:
    """With no size given, array parameters get one draw for each element."""
    if size is not None:
        return size
    return np.broadcast_shapes(*[np.shape(parameter) for parameter in parameters]) or None


def _real(parameter: Any) -> Any:
    """As from NumPy, one draw is a Python float and several are float64, whatever is passed."""
    return np.asarray(parameter, float) if np.ndim(parameter) else float(parameter)


def _shifted(draw: Callable[[], float], loc: Any, scale: Any, size: Size) -> Any:
    if np.any(np.less(scale, 0)):
        raise ValueError("scale < 0")
    return _real(loc) + _real(scale) * _fill(draw, _size_for(size, loc, scale), float)


def _fill(draw: Callable[[], Any], size: Size, dtype: type) -> Any:
    if size is None:
        return draw()
    draws = sampling.unwritten(size, dtype)
    flat = draws.reshape(-1)
    for i in range(len(flat)):
        flat[i] = draw()
    return draws


def _fill_vectors(draw: Callable[[Any], None], size: Any, length: int, dtype: type) -> Any:
    leading = () if size is None else tuple(size) if np.ndim(size) else (size,)
    draws: Any = np.empty((*leading, length), dtype)
    for vector in draws.reshape(-1, length):
        draw(vector)
    return draws
