"""The IR's elementary operations in float64, which no GPU's driver provides.

They are written in the subset, on `np.float64` scalars, so they also run as plain Python. They
never raise, and their special values are NumPy's.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wgfuse.compiler.library.libm import angles, exponentials, roots
from wgfuse.compiler.library.libm.extended import root


def box_muller(x: Any, angle: Any) -> Any:
    """A normal draw need not be right to its last bit, and its operands are tame."""
    return root(2 * abs(exponentials.short_log(x))) * angles.short_cos(angle)


ROUTINES: dict[str, Callable[..., Any]] = {
    "exp": exponentials.exp,
    "log": exponentials.log,
    "log_positive": exponentials.log_positive,
    "box_muller": box_muller,
    "log2": exponentials.log2,
    "log10": exponentials.log10,
    "pow": exponentials.power,
    "root_cubed": roots.root_cubed,
    "inverse_root_cubed": roots.inverse_root_cubed,
    "tanh": exponentials.tanh,
    "atan2": angles.atan2,
    "sincos": angles.sincos,
    "sincos_small": angles.sincos_small,
}
