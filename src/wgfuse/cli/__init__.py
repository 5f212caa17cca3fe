"""The command line. Each command has a file, and only presents what the library does."""
