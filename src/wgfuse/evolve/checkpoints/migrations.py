"""Brings a checkpoint of an earlier format up to the present one, a version at a time.

To change the format, add a step to `_STEPS`, and add files of the new version to
`tests/evolve/checkpoints`. No other code needs to know about earlier versions.
"""

from __future__ import annotations

from typing import Any

from wgfuse.evolve.methods.base import Arrays

Header = dict[str, Any]


def _add_islands(header: Header, _: Arrays) -> None:
    """Version 1 had a single population."""
    header["problem"]["islands"] = 1


def _add_precision(header: Header, _: Arrays) -> None:
    """Up to version 2, every search was in float32."""
    header["dtype"] = "float32"


def _add_writer(header: Header, _: Arrays) -> None:
    """Version 3 did not say what wrote it, and made its digests of the objective in another way.

    A toolchain that matches no real one leaves it to the scores to tell whether the problem is
    the same.
    """
    header.update(toolchain={"wgfuse": "unknown"}, device="unknown")


def _rename_arrays(_: Header, arrays: Arrays) -> None:
    """Up to version 4, these arrays had other names."""
    renamed = {
        "champion": "incumbent",
        "record": "stats",
        "island_champion": "island_incumbent",
        "island_record": "island_stats",
        "finals": "selections",
    }
    arrays.update({new: arrays.pop(old) for old, new in renamed.items() if old in arrays})


# The first step takes version 1 to version 2, and so on.
_STEPS = _add_islands, _add_precision, _add_writer, _rename_arrays

VERSION = len(_STEPS) + 1


def migrate(header: Header, arrays: Arrays) -> None:
    """Changes both in place. The header's version must be from 1 to `VERSION`."""
    for step in _STEPS[header["version"] - 1 :]:
        step(header, arrays)
    header["version"] = VERSION
