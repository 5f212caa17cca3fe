"""pandas: `Series`, `DataFrame` and their methods."""
