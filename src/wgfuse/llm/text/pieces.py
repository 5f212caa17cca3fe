"""`Pieces`: the bytes that each token adds to a text.

A tokenizer decodes whole sequences, and cannot say whether a U+FFFD at the end is half a
character or a real one. With the bytes in hand, an incremental UTF-8 decoder can.
"""

from __future__ import annotations

import re
from collections.abc import Collection

import tokenizers

BYTE_TOKEN = re.compile(r"<0x([89A-Fa-f][0-9A-Fa-f])>")  # Those that are no character alone.

# Byte-level vocabularies write a visible byte as itself, and the rest from U+0100 on.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_INVISIBLE = sorted(set(range(256)) - set(_VISIBLE))
BYTES = {chr(byte): byte for byte in _VISIBLE}
BYTES |= {chr(0x100 + at): byte for at, byte in enumerate(_INVISIBLE)}


class Pieces:
    def __init__(self, backend: tokenizers.Tokenizer, unused: Collection[int] = ()) -> None:
        self._backend = backend
        self._added = backend.get_added_tokens_decoder()
        self.specials = {id: token.content for id, token in self._added.items() if token.special}
        self.hidden = {*self.specials, *unused}
        # Decoders nest, so it is simpler to try one than to take it apart.
        self._decode = backend.decoder.decode if backend.decoder else " ".join
        self._byte_level = self._decode(["Ã©"]) == "é"
        self._byte_fallback = self._decode(["<0xC3>", "<0xA9>"]) == "é"

    def spell(self, id: int, first: bool) -> bytes | None:
        """None for a token that is not text. A text's first token may lose its space."""
        if id in self.hidden or not 0 <= id < 2**32:
            return None
        added = self._added.get(id)
        token: str | None = added.content if added else self._backend.id_to_token(id)
        if token is None:
            return None
        if self._byte_level:
            if added or not all(character in BYTES for character in token):
                return token.encode()
            return bytes(BYTES[character] for character in token)
        if self._byte_fallback and (byte := BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(byte[1])
        text: str = self._decode([token]) if first else self._decode(["a", token])[1:]
        return text.encode()
