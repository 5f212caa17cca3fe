"""What the benchmarks of language models share."""
