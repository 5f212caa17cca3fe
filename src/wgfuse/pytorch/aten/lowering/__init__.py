"""The core of ATen, each operation as nodes of a `Graph`. Importing a module fills the table."""

from wgfuse.pytorch.aten.lowering import (  # noqa: F401
    elementwise,
    indexing,
    products,
    reductions,
    views,
    windows,
)
from wgfuse.pytorch.aten.lowering.table import LOWERINGS, LoweringContext

__all__ = ["LOWERINGS", "LoweringContext"]
