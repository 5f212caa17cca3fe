"""How often one address may ask. An address is kept only in memory, and only as a keyed hash."""

from __future__ import annotations

import hashlib
import ipaddress
import math
import secrets
import time
from collections import OrderedDict
from collections.abc import Callable

# Requests a minute, and submissions an hour. They are high, as a lecture hall may share an address.
REQUESTS, SUBMISSIONS = 3000, 600
MAX_CLIENTS = 100_000  # Past that, the one that has been quiet the longest is forgotten.
IPV6_PREFIX = 64  # A household has all the addresses under one.


class RateLimiter:
    """A token bucket of `capacity` tokens for each client, which fills again in `seconds`."""

    def __init__(
        self, capacity: int, seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.capacity, self._seconds, self._clock = capacity, seconds, clock
        self._key = secrets.token_bytes(16)
        self._buckets: OrderedDict[bytes, tuple[float, float]] = OrderedDict()

    def take(self, address: str, tokens: float = 1) -> int:
        """Takes the tokens and returns zero, or else returns the seconds to wait for them."""
        client = hashlib.blake2s(
            network_of(address).encode(errors="replace"), key=self._key
        ).digest()
        now, tokens = self._clock(), min(tokens, self.capacity)
        held, then = self._buckets.pop(client, (self.capacity, now))
        held = min(held + (now - then) * self.capacity / self._seconds, self.capacity)
        self._buckets[client] = held - tokens if held >= tokens else held, now
        while (
            len(self._buckets) > MAX_CLIENTS
            or now - next(iter(self._buckets.values()))[1] > self._seconds
        ):
            self._buckets.popitem(last=False)
        return max(math.ceil((tokens - held) * self._seconds / self.capacity), 0)


def network_of(address: str) -> str:
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> (128 - IPV6_PREFIX))
