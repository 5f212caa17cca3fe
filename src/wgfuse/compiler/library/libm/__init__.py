"""The elementary functions in float64, which a C library would provide and no GPU driver does."""
