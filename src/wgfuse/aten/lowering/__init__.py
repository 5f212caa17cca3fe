"""The core of ATen, each operation as nodes of a `Graph`. Importing a module fills the table."""

from wgfuse.aten.lowering import (  # noqa: F401
    elementwise,
    indexing,
    products,
    reductions,
    views,
    windows,
)
from wgfuse.aten.lowering.table import LOWERINGS, Context

__all__ = ["LOWERINGS", "Context"]
