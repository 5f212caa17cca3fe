"""The public site: live demos, the benchmark in a browser, and everyone's results."""
