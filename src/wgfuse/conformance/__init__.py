"""The conformance suite, with which any device can show that it gives right answers."""
