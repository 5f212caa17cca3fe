"""Ready-made problems, written in plain Python on the public API. They double as examples."""
