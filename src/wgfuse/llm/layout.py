"""Repacks GGUF's blocks, without loss, into the layout that kernels/shared/matrix.wgsl reads.

Blocks are not aligned to words, and they mix scales with codes. Here each gets planes of its own.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from wgfuse.core.program import Words
from wgfuse.llm.tensor import Bytes, Type

GROUP = 32  # Columns.
BAND = 4  # Rows.

_SIGN = np.uint8(0x80)  # To flip it adds 128 to a signed byte.

# Takes blocks as (rows, blocks, bytes). Gives the bytes of each row's codes, group by group, and of
# each of its tables of scales.
Unpack = Callable[[Bytes], tuple[Bytes, ...]]


class BufferLayout(NamedTuple):
    bits: int
    unpack: Unpack
    scale_bits: tuple[int, ...] = ()  # For each group, in each table.


def groups_in(columns: int) -> int:
    return -(-columns // GROUP)


def bands_in(rows: int) -> int:
    return -(-rows // BAND)


def row_words(kind: Type, columns: int) -> int:
    layout, groups = LAYOUTS[kind], groups_in(columns)
    return sum(-(-groups * bits // 32) for bits in (GROUP * layout.bits, *layout.scale_bits))


def pack(data: Bytes, kind: Type, columns: int) -> Words:
    """Whole bands, from rows of blocks. Zeros fill out the last band and the last group."""
    layout, groups, rows = LAYOUTS[kind], groups_in(columns), len(data)
    codes, *tables = layout.unpack(data.reshape(rows, -1, gguf.GGML_QUANT_SIZES[kind][1]))
    planes = _as_words(codes, groups * layout.bits).reshape(rows, groups, -1).swapaxes(1, 2)
    scales = [_as_words(table, -(-table[0].size // 4)) for table in tables]
    bands = np.zeros((bands_in(rows), row_words(kind, columns), BAND), np.uint32)
    for row in range(min(BAND, rows)):
        parts = [part[row::BAND].reshape(-1, part[0].size) for part in (planes, *scales)]
        bands[: len(parts[0]), :, row] = np.concatenate(parts, axis=1)
    return bands.reshape(-1)


def _as_words(data: Bytes, words: int) -> Words:
    flat = data.reshape(len(data), -1)
    if spare := 4 * words - flat.shape[1]:
        flat = np.pad(flat, ((0, 0), (0, spare)))
    return np.ascontiguousarray(flat).view("<u4")


def _planes(codes: NDArray[Any], bits: int) -> Bytes:
    """From a byte for each weight: the low nibbles, and then a word for each further bit."""
    quads = np.ascontiguousarray(codes).view("<u4").reshape(len(codes), -1, 8)
    nibbles = quads & 0x0F0F0F0F
    planes = [nibbles[..., :4] | nibbles[..., 4:] << 4]
    for bit in range(4, bits):
        spread = (quads >> bit & 0x01010101) << np.arange(8, dtype=np.uint32)
        planes.append(np.bitwise_or.reduce(spread, axis=2, keepdims=True))
    return np.concatenate(planes, axis=2).view(np.uint8)


def _fields(data: Bytes, run: int, bits: int) -> Bytes:
    """GGUF's way of packing: a run of bytes holds that many codes in its low bits, then as many
    again in the bits above, and so on. This gives a byte for each code."""
    runs = data.reshape(*data.shape[:2], -1, 1, run)
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    fields: NDArray[Any] = runs >> shifts & (1 << bits) - 1
    return fields.reshape(*data.shape[:2], -1)


def _floats(blocks: Bytes) -> tuple[Bytes, ...]:
    return (blocks,)


def _q4(blocks: Bytes) -> tuple[Bytes, ...]:
    return blocks[..., -16:], blocks[..., :-16]


def _q5(blocks: Bytes) -> tuple[Bytes, ...]:
    fifth = np.unpackbits(blocks[..., -20:-16], axis=2, bitorder="little")
    return _planes(_fields(blocks[..., -16:], 16, 4) | fifth << 4, 5), blocks[..., :-20]


def _q8(blocks: Bytes) -> tuple[Bytes, ...]:
    return blocks[..., 2:] ^ _SIGN, blocks[..., :2]


def _k_scales(blocks: Bytes) -> tuple[Bytes, Bytes]:
    """Twelve bytes hold a 6-bit scale and minimum for each of eight groups."""
    scales, minima, rest = blocks[..., 4:8], blocks[..., 8:12], blocks[..., 12:16]
    both = (
        np.concatenate([scales & 63, rest & 15 | scales >> 6 << 4], axis=2),
        np.concatenate([minima & 63, rest >> 4 | minima >> 6 << 4], axis=2),
    )
    return np.stack(both, axis=3), blocks[..., :4]


def _q4_k(blocks: Bytes) -> tuple[Bytes, ...]:
    return _planes(_fields(blocks[..., 16:], 32, 4), 4), *_k_scales(blocks)


def _q5_k(blocks: Bytes) -> tuple[Bytes, ...]:
    codes = _fields(blocks[..., 48:], 32, 4) | _fields(blocks[..., 16:48], 32, 1) << 4
    return _planes(codes, 5), *_k_scales(blocks)


def _q6_k(blocks: Bytes) -> tuple[Bytes, ...]:
    codes = _fields(blocks[..., :128], 64, 4) | _fields(blocks[..., 128:192], 32, 2) << 4
    super_scales = np.pad(blocks[..., 208:], ((0, 0), (0, 0), (0, 2)))
    return _planes(codes, 6), blocks[..., 192:208] ^ _SIGN, super_scales


LAYOUTS = {
    Type.F32: BufferLayout(32, _floats),
    Type.F16: BufferLayout(16, _floats),
    Type.BF16: BufferLayout(16, _floats),
    Type.Q4_0: BufferLayout(4, _q4, (16,)),
    Type.Q4_1: BufferLayout(4, _q4, (32,)),
    Type.Q5_0: BufferLayout(5, _q5, (16,)),
    Type.Q5_1: BufferLayout(5, _q5, (32,)),
    Type.Q8_0: BufferLayout(8, _q8, (16,)),
    Type.Q4_K: BufferLayout(4, _q4_k, (16, 4)),
    Type.Q5_K: BufferLayout(5, _q5_k, (16, 4)),
    Type.Q6_K: BufferLayout(6, _q6_k, (16, 4)),
}
