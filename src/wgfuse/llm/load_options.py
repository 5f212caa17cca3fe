"""`LoadOptions`: the options of a load that need no device, and what they do to a model."""

from __future__ import annotations

from wgfuse.core import checks
from wgfuse.core.errors import DeviceError, warn
from wgfuse.llm import convert
from wgfuse.llm.cache import CACHE_TYPES, Cache
from wgfuse.llm.config import Config
from wgfuse.llm.weights import Weights


class LoadOptions:
    def __init__(self, quantize: str | None, cache: str, context: int | None) -> None:
        if quantize is not None:
            checks.choice("quantize", quantize, convert.QUANTISATIONS)
        checks.choice("cache", cache, CACHE_TYPES)
        self._asked = None if context is None else checks.integer("context", context, least=2)
        self._quantize, self._int8 = quantize, cache == "int8"

    def cache(self, config: Config) -> Cache:
        return Cache(config, self._int8)

    def context(self, config: Config, fits: int, where: str, hint: str = "") -> int:
        """The most tokens in a sequence, if the cache has room for so many, `where` it will be."""
        if self._asked is None:
            return min(config.context, fits)
        if self._asked > config.context:
            raise ValueError(
                f"`context` is {self._asked:,}, but the model was made for {config.context:,} "
                "tokens."
            )
        if self._asked > fits:
            hint = hint or ("" if self._int8 else ' cache="int8" holds more.')
            raise DeviceError(
                f"`context` is {self._asked:,}, but {where} this model's cache can hold only "
                f"{fits:,} tokens.{hint}"
            )
        return self._asked

    def weights(self, config: Config, weights: Weights) -> Weights:
        """As the kernels take them."""
        weights = convert.paired(weights, config)
        if self._quantize:
            weights = convert.quantised(weights, convert.QUANTISATIONS[self._quantize])
        if not all(norm.floats().any() for norm in weights.norms):
            warn("A norm of this model is all zeros, as in a file that was only partly copied.")
        return weights
