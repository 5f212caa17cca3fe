"""What Python's operators, indexing, attributes and iteration mean for each kind of value."""
