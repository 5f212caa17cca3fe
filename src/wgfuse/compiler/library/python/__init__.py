"""Python's built-ins, its containers, and the modules of its standard library that work on them."""
