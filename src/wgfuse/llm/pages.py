"""Which page of the cache holds which tokens. It is bookkeeping only, and touches no device."""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import numpy as np

PAGE = 16  # Tokens.


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE)


class Pages:
    """One sequence is current. The full pages of earlier ones are kept until their room is needed,
    each under a digest of all the tokens up to its end, which is all that its contents depend on.
    """

    def __init__(self) -> None:
        self.table: list[int] = []  # The current sequence's.
        self.size = 0  # All the pages that there are.
        self._free: list[int] = []
        self._kept: OrderedDict[bytes, int] = OrderedDict()  # The first is the next to go.
        self._namespace = b""

    def release(self, cached: Sequence[int]) -> None:
        """Ends the current sequence, of whose tokens `cached` have been written to its pages."""
        table, self.table = self.table, []
        full = list(zip(self._digests(cached), table, strict=False))
        self._free += table[len(full) :]
        for digest, page in reversed(full):  # A page is of no use without those before it.
            if digest in self._kept:
                self._free.append(self._kept.pop(digest))
            self._kept[digest] = page

    def start(self, tokens: Sequence[int], namespace: bytes) -> int:
        """Starts a sequence, and says how many of `tokens` it finds in the cache already.

        Only sequences of one `namespace` share pages.
        """
        self._namespace = namespace
        for digest in self._digests(tokens):
            if digest not in self._kept:
                break
            self.table.append(self._kept.pop(digest))
        return PAGE * len(self.table)

    def add(self, size: int) -> None:
        """Notes that the cache has grown to `size` pages."""
        self._free += reversed(range(self.size, size))
        self.size = size

    def extend(self, tokens: int) -> None:
        """Gives the current sequence room for so many tokens. There must be that many pages."""
        while len(self.table) < pages_for(tokens):
            self.table.append(self._free.pop() if self._free else self._kept.popitem(last=False)[1])

    def _digests(self, tokens: Sequence[int]) -> Iterator[bytes]:
        so_far = hashlib.blake2b(self._namespace + b":", digest_size=16)
        whole = np.array(tokens[: len(tokens) // PAGE * PAGE], np.uint32)
        for page in whole.reshape(-1, PAGE):
            so_far.update(page.tobytes())
            yield so_far.digest()
