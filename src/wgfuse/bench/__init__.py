"""A benchmark that runs the same programs from Python and in a browser."""
