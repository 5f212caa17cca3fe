"""A search in progress, on one device or on the workers of a cluster."""
